package kustomize

import (
	"encoding/json"
	"maps"
	"regexp"
	"slices"

	"github.com/fluxcd/pkg/envsubst/parse"
	"sigs.k8s.io/kustomize/api/resource"
	"sigs.k8s.io/yaml"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/render/job"
	"github.com/preflux/preflux/kube/internal/render/kustfile"
)

// surveyLayers lists what in the kustomization files could decide on a value. It runs none of it.
func (b *build) surveyLayers() (*job.Output, error) {
	out := &job.Output{}
	if err := b.prepare(); fault.Is(err, fault.Temporary) {
		return nil, err
	} else if err != nil {
		return out, nil //nolint:nilerr // The build stops at the same place, before any reader runs.
	}
	for _, l := range b.layers {
		if l.spec == nil {
			continue
		}
		read := func(name string) []byte { return b.contentOf(l, kustfile.Ref{Target: name}) }
		readers := kustfile.Readers(l.spec, read)
		for _, ref := range kustfile.Refs(l.spec) {
			if ref.Role == kustfile.Plugin {
				readers = append(readers, b.pluginReaders(l, ref)...)
			}
		}
		for _, reader := range readers {
			reader.File = b.fileOf(l)
			out.Readers = append(out.Readers, reader)
		}
		for _, file := range b.decryptedFor(l) {
			out.Decrypted = append(out.Decrypted, job.Decrypted{File: file.path, OnlyInSecrets: b.onlyInSecrets(file)})
		}
	}
	return out, nil
}

// contentOf returns what a reference of a layer stands for, or nil for a folder.
func (b *build) contentOf(l *layer, ref kustfile.Ref) []byte {
	p, mounted := l.dir.reach(ref.Target)
	switch {
	case ref.Inline():
		return []byte(ref.Target)
	case kustfile.IsURL(ref.Target):
		data, _ := b.files.fetch(ref.Target) // The build meets the same error.
		return data
	case !mounted || b.files.check(p) != nil:
		return nil
	default:
		return b.files.entry(p).Data
	}
}

var (
	// writesOnly matches the kinds of kustomize's own plugins that take nothing from objects.
	writesOnly = regexp.MustCompile(`^(Label|Annotations|Namespace|Prefix|Suffix|PrefixSuffix|ReplicaCount)Transformer$`)
	namedFile  = regexp.MustCompile(`[\w./-]+\.\w+`)
)

// pluginReaders returns a reader for the configuration of a plugin, with the files that it names.
func (b *build) pluginReaders(l *layer, ref kustfile.Ref) []kustfile.Reader {
	data := b.contentOf(l, ref)
	configs, err := resources.SliceFromBytes(data)
	if err == nil && len(data) > 0 && !slices.ContainsFunc(configs, func(r *resource.Resource) bool { return !writesOnly.MatchString(r.GetKind()) }) {
		return nil
	}
	text := ref.Target + string(data)
	if p, _ := l.dir.reach(ref.Target); b.byDir[p] != nil {
		text += b.textOf(b.byDir[p])
	}
	for _, name := range namedFile.FindAllString(text, -1) {
		text += string(b.contentOf(l, kustfile.Ref{Target: name}))
	}
	return []kustfile.Reader{{Text: text, OfSecrets: true}}
}

// textOf returns a layer's file, and all that it includes.
func (b *build) textOf(l *layer) string {
	text := string(l.written)
	if l.spec != nil {
		for _, ref := range kustfile.Refs(l.spec) {
			if p, _ := l.dir.reach(ref.Target); b.byDir[p] != nil && ref.Field != nil {
				text += b.textOf(b.byDir[p])
			} else {
				text += string(b.contentOf(l, ref))
			}
		}
	}
	return text
}

// decryptedFor returns the files that a layer names, and that have been decrypted.
func (b *build) decryptedFor(l *layer) (files []place) {
	for _, ref := range kustfile.Refs(l.spec) {
		if p, _ := l.dir.reach(ref.Target); b.decrypted[p] {
			files = append(files, p)
		}
	}
	return files
}

// onlyInSecrets reports whether nothing but a Secret's generator names a file.
func (b *build) onlyInSecrets(file place) bool {
	for _, l := range b.layers {
		if l.spec != nil {
			others := *l.spec
			others.SecretGenerator = nil
			if slices.Contains(b.decryptedFor(&layer{dir: l.dir, spec: &others}), file) {
				return false
			}
		}
	}
	return true
}

// surveyObjects lists the operations on variables in what kustomize has built. It needs no variable's value.
func (b *build) surveyObjects(built job.Output) *job.Output {
	out := &job.Output{}
	for _, o := range built.Objects {
		if plain, err := b.decryptObject(o); err == nil {
			o.JSON = plain
		}
		if !b.substitutes(o.JSON) {
			continue
		}
		for _, operation := range operationsIn(o.JSON) {
			at := b.atObject(o, operation.Start, errInvalid)
			operation.File, operation.Line = at.File, at.Line
			out.Operations = append(out.Operations, operation)
		}
	}
	return out
}

// givesWhole lists the operators that give a variable as it is, or else a default.
var givesWhole = []string{"", "-", "+", "=", "?", ":-", ":+", ":=", ":?"}

// operationsIn returns the operations in an object's JSON, as Flux's substitution will read it.
func operationsIn(object []byte) (operations []job.Operation) {
	text, err := yaml.JSONToYAML(object)
	if err != nil {
		return nil
	}
	tree, err := parse.Parse(string(text))
	if err != nil {
		return nil // Nothing is substituted then.
	}
	eachExpression(tree.Root, func(outer *parse.FuncNode) {
		if slices.Contains(givesWhole, outer.Name) {
			return
		}
		key, _ := json.Marshal(outer) // It is plain data.
		start := "${" + outer.Param + outer.Name
		if outer.Name == "#" && len(outer.Args) == 0 {
			start = "${#" + outer.Param
		}
		eachExpression(outer, func(inner *parse.FuncNode) {
			operations = append(operations, job.Operation{Expression: string(key), Start: start, Variable: inner.Param})
		})
	})
	return operations
}

// eachExpression visits each ${…} at or within a node.
func eachExpression(node parse.Node, visit func(*parse.FuncNode)) {
	var children []parse.Node
	switch node := node.(type) {
	case *parse.ListNode:
		children = node.Nodes
	case *parse.FuncNode:
		visit(node)
		children = node.Args
	}
	for _, child := range children {
		eachExpression(child, visit)
	}
}

// variablesFor returns the variables for one object, and whether some are withheld from it.
func (b *build) variablesFor(object []byte) (vars map[string]string, withheld bool) {
	if len(b.job.Withheld) == 0 {
		return b.job.Vars, false
	}
	vars = maps.Clone(b.job.Vars)
	for _, found := range operationsIn(object) {
		if slices.ContainsFunc(b.job.Withheld, found.Is) {
			vars[found.Variable], withheld = b.job.Filler, true
		}
	}
	return vars, withheld
}
