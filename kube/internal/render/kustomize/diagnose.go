package kustomize

import (
	"bytes"
	"errors"
	"io"
	"path"
	"regexp"
	"strconv"
	"strings"

	yaml "go.yaml.in/yaml/v3"
	"sigs.k8s.io/kustomize/api/types"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/render/kustfile"
	"github.com/preflux/preflux/kube/internal/render/locate"
)

// diagnose finds the cause and the place of a failed build. Kustomize's own
// message is the last resort, since it names no line and buries the cause.
func (b *build) diagnose(failure error) error {
	for _, l := range b.layers {
		if l.spec == nil {
			continue
		}
		for _, ref := range kustfile.Refs(l.spec) {
			if err := b.diagnoseRef(l, ref); err != nil {
				return b.in(l, ref.Target, err)
			}
		}
		if err := b.diagnoseSecrets(l); err != nil {
			return err
		}
		if len(l.spec.HelmCharts)+len(l.spec.HelmChartInflationGenerator) > 0 {
			return b.in(l, "helmChart", fault.Failf("Flux does not run kustomize's Helm generator").Fix("Use a HelmRelease."))
		}
	}
	return b.condense(failure.Error())
}

func (b *build) diagnoseRef(l *layer, ref kustfile.Ref) error {
	p, mounted := l.dir.reach(ref.Target)
	if ref.Inline() || !mounted || kustfile.IsURL(ref.Target) {
		return nil
	}
	switch e, child := b.files.entry(p), b.byDir[p]; {
	case !e.Exists:
		return fault.Failf("%s does not exist in the source", p.path).Lacking(p.ownPath()).
			Fix("%s", b.suggest(p, "Add it, or remove the entry. Flux sees neither symlinks nor what .sourceignore excludes."))
	case child != nil && child.written == nil:
		if name := b.misnamedIn(p); name != "" {
			return b.at(p.member(name), 1, misnamed(p.member(name)))
		}
		return fault.Failf("the folder %s has no kustomization file", p.path).Fix("Add a kustomization.yaml to it, or list its files.")
	case child != nil && child.spec == nil:
		return b.brokenLayer(child, new(types.Kustomization).Unmarshal(child.written))
	case !e.IsFolder && ref.Role == kustfile.Resource:
		return b.diagnoseManifest(p, e.Data)
	case !e.IsFolder && ref.Role == kustfile.Setting:
		return b.diagnoseSyntax(p, e.Data, func(*yaml.Node) error { return nil })
	}
	return nil
}

// ownPath returns p's path if it is in the artifact, and otherwise "".
func (p place) ownPath() string {
	if p.tree != 0 {
		return ""
	}
	return p.path
}

// at points an error at a line of a file, if that is in the artifact.
func (b *build) at(file place, line int, err *fault.Error) *fault.Error {
	if file.tree != 0 {
		return err
	}
	return err.At(file.path, line)
}

// suggest returns a hint that names the path that a missing one probably means, or else otherwise.
func (b *build) suggest(missing place, otherwise string) string {
	first := missing
	for first.path != "." && !b.files.entry(first.parent()).Exists {
		first = first.parent()
	}
	var names []string
	for _, member := range b.files.entry(first.parent()).Members {
		names = append(names, strings.TrimSuffix(member, "/"))
	}
	near := locate.Nearest(path.Base(first.path), names)
	meant := first.parent().member(near + strings.TrimPrefix(missing.path, first.path))
	if near == "" || !b.files.entry(meant).Exists {
		return otherwise
	}
	return "Did you mean " + meant.path + "? If not: " + strings.ToLower(otherwise[:1]) + otherwise[1:]
}

func misnamed(file place) *fault.Error {
	return fault.Failf("%s is a kustomization file under a name that kustomize does not know", file.path).
		Fix("Rename it to %s.", kustfile.Names[0])
}

// brokenLayer explains why a kustomization file cannot be read.
func (b *build) brokenLayer(l *layer, cause error) error {
	if bomb, ok := errors.AsType[*fault.Error](cause); ok {
		return b.at(l.file, bomb.Line, bomb)
	}
	if err := b.diagnoseSyntax(l.file, l.written, func(*yaml.Node) error { return nil }); err != nil {
		return err
	}
	if keys := unknownKeys(l.written); l != b.top && len(keys) > 0 {
		err := fault.Failf("%s has the unknown key %q", l.file.path, keys[0].name).Fix("Remove it.")
		if keys[0].meant != "" {
			err = err.Fix("Did you mean %q?", keys[0].meant)
		}
		return b.at(l.file, keys[0].line, err)
	}
	message, line := cause.Error(), 1
	if match := wrongType.FindStringSubmatch(message); match != nil {
		message, line = match[2]+" cannot be "+article(match[1]), locate.Text(l.written, match[2]+":")
	}
	return b.at(l.file, line, fault.Failf("%s is not a valid kustomization: %s", l.file.path, message).
		Fix("Check the indentation, and quote text that looks like a number."))
}

var (
	wrongType     = regexp.MustCompile(`cannot unmarshal (\w+) into Go struct field \S*?(\w+) of type`)
	unknownAnchor = regexp.MustCompile(`unknown anchor '(.*)'`)
	yamlLine      = regexp.MustCompile(`line (\d+): (.*)`)
)

func article(jsonType string) string {
	return "a " + strings.NewReplacer("array", "list", "object", "map").Replace(jsonType)
}

// diagnoseSyntax returns the first error of YAML in a file, or the first that inspect finds in a document.
func (b *build) diagnoseSyntax(file place, data []byte, inspect func(document *yaml.Node) error) error {
	if err := b.files.check(file); err != nil {
		return err
	}
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var document yaml.Node
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = document.Decode(new(any)) // This finds repeated keys.
		}
		if err != nil {
			message, line := strings.TrimPrefix(err.Error(), "yaml: "), 1
			if match := yamlLine.FindStringSubmatch(message); match != nil {
				message = match[2]
				line, _ = strconv.Atoi(match[1]) // It is all digits.
			}
			invalid := fault.Failf("%s is not valid YAML: %s", file.path, message)
			if match := unknownAnchor.FindStringSubmatch(message); match != nil {
				return b.at(file, locate.Text(data, "*"+match[1]), invalid.Fix("Define the anchor above, or quote a value that starts with a star."))
			}
			return b.at(file, line, invalid.Fix("Mend the syntax at or just above this line."))
		}
		if err := inspect(document.Content[0]); err != nil {
			return err
		}
	}
}

func (b *build) diagnoseManifest(file place, data []byte) error {
	return b.diagnoseSyntax(file, data, func(document *yaml.Node) error {
		text, err := yaml.Marshal(document)
		if err != nil || document.Tag == "!!null" || isManifest(text) {
			return nil //nolint:nilerr // Another diagnosis may fit.
		}
		if isKustomization(text) {
			return b.at(file, document.Line, misnamed(file))
		}
		return b.at(file, document.Line, fault.Failf("%s holds YAML that is not a Kubernetes object", file.path).
			Fix("Give it apiVersion, kind and metadata.name, and no empty list item. If it is no manifest, move it, or list the manifests in a kustomization.yaml."))
	})
}

// The layers of wrapping in kustomize's errors, and the parts that quote whole inputs.
var (
	quotedCause = regexp.MustCompile(`(?s)accumulateDirectory: (".*")`)
	innerLayer  = regexp.MustCompile(`(?s)^.*(?:recursed accumulation of|couldn't make target for) path '([^']*)': `)
	wrapping    = []struct {
		pattern *regexp.Regexp
		keep    string
	}{
		{regexp.MustCompile(`(?s)accumulation err='.*?': recursed (merging from path)`), "$1"},
		{regexp.MustCompile(`(?s)accumulation err='(.*)': must build at directory.*`), "$1"},
		{regexp.MustCompile(`accumulating (resources|components): `), ""},
		{regexp.MustCompile("(?s)trouble configuring builtin \\w+ with config: `.*`: "), ""},
		{regexp.MustCompile(`(?s)\[patch: ".*"\]`), "an inline patch"},
		{regexp.MustCompile(`(?s)literal sources \[.*\]: `), ""},
		{regexp.MustCompile(`(?s) in object .*`), ""},
		{regexp.MustCompile(regexp.QuoteMeta(mountPrefix) + `\d+/?`), ""},
	}
)

// condense cuts an error of kustomize down to its cause, and places it in the layer that has it.
func (b *build) condense(message string) error {
	for match := quotedCause.FindStringSubmatch(message); match != nil; match = quotedCause.FindStringSubmatch(message) {
		cause, err := strconv.Unquote(match[1])
		if err != nil {
			break
		}
		message = cause
	}
	l := b.top
	if match := innerLayer.FindStringSubmatch(message); match != nil {
		if dir, _ := placeOf(match[1]); b.byDir[dir] != nil {
			l, message = b.byDir[dir], message[len(match[0]):]
		}
	}
	for _, w := range wrapping {
		message = w.pattern.ReplaceAllString(message, w.keep)
	}

	var text string
	if strings.Contains(message, "patch") || strings.Contains(message, "operation") {
		text = "patches"
	}
	if l.spec != nil {
		for _, ref := range kustfile.Refs(l.spec) {
			if p, _ := l.dir.join(ref.Target); strings.Contains(message, p.path) || strings.Contains(message, "'"+ref.Target+"'") {
				text = ref.Target
			}
		}
	}
	return b.in(l, text, fault.Failf("kustomize fails in %s: %s", l.dir.path, strings.TrimSpace(message)))
}
