package kustomize

import (
	"crypto/sha256"
	"slices"
	"strings"

	"github.com/preflux/preflux/kube/internal/memo"

	"sigs.k8s.io/kustomize/api/resource"

	"github.com/preflux/preflux/kube/internal/render/kustfile"
)

// A declaration is an object as a manifest or a generator has it, before kustomize renames it.
type declaration struct {
	kind, namespace, name string
	file                  string
	inputs                []string
	claimed               bool
}

// trace returns the declaration that each built object most likely comes from.
// Kustomize's origin annotations would tell for certain, but they nearly double
// the time of a build, and patches and replacements can see them.
func (b *build) trace(built []*resource.Resource) []declaration {
	byKind := map[string][]*declaration{}
	for _, d := range b.declare(nil, b.top) {
		byKind[d.kind] = append(byKind[d.kind], &d)
	}
	traced := make([]declaration, len(built))
	// Objects that a patch has renamed get, in the second pass, what the others have left.
	for _, least := range []int{1, 0} {
		for i, res := range built {
			if traced[i].claimed {
				continue
			}
			var best *declaration
			bestFit, namespace, name := least-1, res.GetNamespace(), res.GetName()
			for _, d := range byKind[res.GetKind()] {
				// Kustomize keeps the order, so of equals the first is right.
				if fit := d.fit(namespace, name); !d.claimed && fit > bestFit {
					best, bestFit = d, fit
				}
			}
			if best != nil {
				best.claimed = true
				traced[i] = *best
			} else {
				traced[i].file = b.fileOf(b.top)
			}
		}
	}
	return traced
}

// fit is higher the more of a built object's name d explains. That may have gained a prefix, a suffix and a hash.
func (d *declaration) fit(namespace, name string) int {
	switch {
	case !strings.Contains(name, d.name):
		return 0
	case d.namespace == namespace || d.namespace == "":
		return 2*len(d.name) + 1
	default:
		return 2 * len(d.name)
	}
}

// declare adds the declarations of a layer, in kustomize's order.
func (b *build) declare(all []declaration, l *layer) []declaration {
	if l.spec == nil {
		return all
	}
	refs := kustfile.Refs(l.spec)
	for _, ref := range refs {
		if ref.Role == kustfile.Resource {
			all = b.declareRef(all, l, ref)
		}
	}
	for _, g := range kustfile.Generators(l.spec) {
		var inputs []string
		for _, input := range g.Inputs {
			if p, inside := l.dir.join(input); inside && p.tree == 0 && !kustfile.IsURL(input) {
				inputs = append(inputs, p.path)
			}
		}
		if !g.Amends {
			all = append(all, declaration{kind: g.Kind, name: g.Name, file: b.fileOf(l), inputs: inputs})
			continue
		}
		for i, d := range slices.Backward(all) {
			if d.kind == g.Kind && d.name == g.Name {
				all[i].inputs = append(d.inputs, inputs...)
				break
			}
		}
	}
	for _, ref := range refs {
		if ref.Role == kustfile.Component || ref.Role == kustfile.Plugin {
			all = b.declareRef(all, l, ref)
		}
	}
	return all
}

func (b *build) declareRef(all []declaration, l *layer, ref kustfile.Ref) []declaration {
	file, data, public := b.fileOf(l), b.files.fetched[ref.Target], false
	if p, mounted := l.dir.reach(ref.Target); ref.Inline() {
		data = []byte(ref.Target)
	} else if child := b.byDir[p]; mounted && child != nil {
		return b.declare(all, child)
	} else if mounted && data == nil {
		if data = b.files.entry(p).Data; p.tree == 0 {
			file, public = p.path, !b.decrypted[p]
		}
	}
	key := sha256.Sum256(data)
	declared, known := declaredIn.Get(key)
	if !known {
		if declared = declarationsIn(data); public {
			declaredIn.Add(key, declared, int64(1+len(declared)))
		}
	}
	for _, d := range declared {
		d.file = file
		all = append(all, d)
	}
	return all
}

// declaredIn remembers the declarations in the repository's files, by content. The
// two sides of a change have nearly the same, and parsing them again is a fifth of a build.
var declaredIn = memo.NewCache[[sha256.Size]byte, []declaration](10_000)

func declarationsIn(manifest []byte) (declared []declaration) {
	parsed, _ := resources.SliceFromBytes(manifest) // The build has accepted it.
	for _, res := range parsed {
		d := declaration{kind: res.GetKind(), namespace: res.GetNamespace(), name: res.GetName()}
		if res.GetApiVersion() == "builtin" {
			d.kind = strings.TrimSuffix(d.kind, "Generator")
		}
		declared = append(declared, d)
	}
	return declared
}

// fileOf returns the file in the artifact that holds or fetches a layer, if there is one.
func (b *build) fileOf(l *layer) string {
	switch {
	case l.dir.tree != 0:
		return b.fileOf(b.baseOf(l.dir.tree).user)
	case l.written == nil:
		return ""
	}
	return l.file.path
}
