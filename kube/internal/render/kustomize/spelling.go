package kustomize

import (
	"maps"
	"reflect"
	"slices"
	"strings"

	yaml "go.yaml.in/yaml/v3"
	"sigs.k8s.io/kustomize/api/types"

	"github.com/preflux/preflux/kube/internal/render/job"
	"github.com/preflux/preflux/kube/internal/render/kustfile"
	"github.com/preflux/preflux/kube/internal/render/locate"
)

// unknownKeys notes the keys that vanish when Flux rewrites the top kustomization file.
func (b *build) unknownKeys() []job.Note {
	var notes []job.Note
	for _, key := range unknownKeys(b.top.written) {
		if !key.anchors {
			notes = append(notes, job.Note{Kind: job.UnknownKey, File: b.top.file.path, Line: key.line, Subject: key.name, Meant: key.meant})
		}
	}
	return notes
}

type unknownKey struct {
	name, meant string
	line        int
	// anchors says that the key is probably there to define an anchor.
	anchors bool
}

func unknownKeys(kustomization []byte) []unknownKey {
	var document yaml.Node
	if yaml.Unmarshal(kustomization, &document) != nil || len(document.Content) == 0 {
		return nil
	}
	return appendUnknownKeys(nil, document.Content[0], reflect.TypeFor[types.Kustomization]())
}

func appendUnknownKeys(keys []unknownKey, node *yaml.Node, t reflect.Type) []unknownKey {
	switch {
	case t.Kind() == reflect.Pointer:
		return appendUnknownKeys(keys, node, t.Elem())
	case t.Kind() == reflect.Slice && node.Kind == yaml.SequenceNode:
		for _, item := range node.Content {
			keys = appendUnknownKeys(keys, item, t.Elem())
		}
	case t.Kind() == reflect.Struct && node.Kind == yaml.MappingNode:
		fields := map[string]reflect.Type{}
		for _, field := range reflect.VisibleFields(t) {
			if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" {
				fields[name] = field.Type
			}
		}
		names := slices.Sorted(maps.Keys(fields))
		for pair := range slices.Chunk(node.Content, 2) {
			key, value := pair[0], pair[1]
			// Kustomize reads keys as JSON does, in any case.
			if i := slices.IndexFunc(names, func(name string) bool { return strings.EqualFold(name, key.Value) }); i >= 0 {
				keys = appendUnknownKeys(keys, value, fields[names[i]])
			} else if key.Tag != "!!merge" {
				keys = append(keys, unknownKey{key.Value, locate.Nearest(key.Value, names), key.Line, value.Anchor != ""})
			}
		}
	}
	return keys
}

// misnamedFiles notes the kustomization files that Flux passed over when it searched for manifests.
func (b *build) misnamedFiles() []job.Note {
	var notes []job.Note
	for _, dir := range b.scanned {
		if name := b.misnamedIn(dir); name != "" {
			notes = append(notes, job.Note{Kind: job.MisnamedFile, File: dir.member(name).path, Line: 1, Subject: name, Meant: kustfile.Names[0]})
		}
	}
	return notes
}

// misnamedIn returns the member of a folder, if any, that nearly has the name of a kustomization file, and its content.
func (b *build) misnamedIn(dir place) string {
	for _, name := range b.files.entry(dir).Members {
		if locate.Nearest(name, kustfile.Names) == "" && !strings.HasPrefix(name, "kustomize.") {
			continue
		}
		if e := b.files.entry(dir.member(name)); e.isFile() && isKustomization(e.Data) {
			return name
		}
	}
	return ""
}

// isKustomization tells a kustomization file from a manifest, such as one of Flux's Kustomizations.
func isKustomization(data []byte) bool {
	var head struct {
		APIVersion string `yaml:"apiVersion"`
		Kind       string
		Resources  []string
	}
	return yaml.Unmarshal(data, &head) == nil &&
		(strings.HasPrefix(head.APIVersion, "kustomize.config.k8s.io/") || head.APIVersion == "" && len(head.Resources) > 0)
}
