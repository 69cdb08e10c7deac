package kustomize

import (
	"bytes"
	"slices"

	"sigs.k8s.io/kustomize/api/types"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/render/kustfile"
	"github.com/preflux/preflux/kube/internal/render/locate"
	"github.com/preflux/preflux/kube/internal/source/tree"
)

// A layer is a folder that the build uses as a kustomization. Layers are loaded
// before kustomize runs, to hold the limits and to fetch remote bases. What is
// merely missing or broken is left for kustomize to refuse.
type layer struct {
	dir, file place
	// written is the file as its tree has it, or nil if there is none.
	written []byte
	// spec is what kustomize gets, or nil if it cannot be read.
	spec *types.Kustomization

	loaded  bool
	depth   int // of the layers beneath
	objects int // in its manifests and those beneath
}

func (b *build) newLayer(dir place) *layer {
	l := &layer{dir: dir, file: dir.member(kustfile.Names[0])}
	for _, name := range slices.Backward(kustfile.Names) {
		if e := b.files.entry(dir.member(name)); e.isFile() {
			l.file, l.written = dir.member(name), append([]byte{}, e.Data...)
		}
	}
	b.layers, b.byDir[dir] = append(b.layers, l), l
	return l
}

// load returns the layer in a folder that lies depth layers beneath the top.
func (b *build) load(dir place, depth int) (*layer, error) {
	if l := b.byDir[dir]; l != nil {
		return l, nil
	}
	l := b.newLayer(dir)
	if err := b.files.check(l.file); err != nil {
		return nil, err
	}
	if spec := new(types.Kustomization); l.written != nil && spec.Unmarshal(l.written) == nil {
		l.spec = spec
		return l, b.include(l, depth)
	}
	l.loaded = true
	return l, nil
}

// include loads what a layer refers to.
func (b *build) include(l *layer, depth int) error {
	if bomb := kustfile.CheckPatches(l.spec); bomb != nil {
		return b.in(l, "patch", bomb)
	}
	rewritten := false
	for _, ref := range kustfile.Refs(l.spec) {
		if ref.Inline() {
			continue
		}
		p, local, err := b.resolve(l, ref)
		if err == nil && local {
			err = b.includePlace(l, ref, p, depth)
		}
		if err != nil {
			return b.in(l, ref.Target, err)
		}
		rewritten = rewritten || ref.Field != nil && *ref.Field != ref.Target
	}
	l.loaded = true
	if rewritten || l == b.top {
		return b.files.writeJSON(l.file, l.spec)
	}
	return nil
}

func (b *build) includePlace(l *layer, ref kustfile.Ref, p place, depth int) error {
	e := b.files.entry(p)
	if !e.IsFolder || ref.Field == nil {
		switch {
		case p.tree != 0 && !within(l.dir, p):
			return fault.Failf("a remote kustomization refers to the file %s, outside its folder", ref.Target)
		case ref.Role == kustfile.Input:
			b.files.checked[p] = true // It is packed, never parsed.
		case ref.Role == kustfile.Resource:
			l.objects += countObjects(e.Data)
		}
		return b.limits.TooMany(l.objects)
	}

	tooDeep := fault.Failf("kustomizations include each other past the limit of %d levels", b.limits.Nesting).
		Fix("Flatten them, or raise the limit in preflux's configuration.")
	if depth >= b.limits.Nesting {
		return tooDeep
	}
	child, err := b.load(p, depth+1)
	switch {
	case err != nil:
		return err
	case !child.loaded:
		return fault.Failf("the kustomization includes itself through %s", ref.Target).Fix("Remove that entry.")
	case depth+1+child.depth > b.limits.Nesting:
		return tooDeep
	}
	l.depth = max(l.depth, child.depth+1)
	l.objects += child.objects
	return b.limits.TooMany(l.objects)
}

func within(dir, p place) bool {
	_, inside := tree.Within(dir.path, p.path)
	return inside
}

// countObjects counts the objects of a manifest in the usual layout, without parsing it.
// Kustomize's time grows with the square of their number, so the limit must act before it runs.
func countObjects(manifest []byte) int {
	count := bytes.Count(manifest, []byte("\nkind:"))
	if bytes.HasPrefix(manifest, []byte("kind:")) {
		count++
	}
	return count
}

// in points an error that has no place yet at some text of a layer's file. For a
// remote layer, it points at the entry that fetches it.
func (b *build) in(l *layer, text string, err error) *fault.Error {
	placed := fault.Of(err)
	switch {
	case placed.File != "":
		return placed
	case l.dir.tree != 0:
		base := b.baseOf(l.dir.tree)
		return b.in(base.user, base.spec, placed)
	case l.written == nil:
		return placed.At("", 0)
	}
	return placed.At(l.file.path, entryLine(l.written, text))
}

// entryLine returns the line of an entry, rather than of a longer one that holds the same text.
func entryLine(file []byte, text string) int {
	for _, whole := range []string{" " + text + "\n", " " + text + "\r\n"} {
		if bytes.Contains(file, []byte(whole)) {
			return locate.Text(file, whole)
		}
	}
	return locate.Text(file, text)
}
