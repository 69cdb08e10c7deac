// Package build holds what an owner renders: each object with its stand-in, and where it is written.
package build

import (
	"reflect"
	"slices"

	"github.com/preflux/preflux/kube/internal/diff"
	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/render"
	"github.com/preflux/preflux/kube/internal/render/locate"
	"github.com/preflux/preflux/kube/internal/secrecy/mask"
	"github.com/preflux/preflux/kube/internal/secrecy/redact"
	"github.com/preflux/preflux/kube/internal/source/tree"
)

// A Manifest is one object of a build, as its owner applies it. It is not modified once built.
type Manifest struct {
	mask.Object
	// File and Inputs are paths in the build's files.
	File   string
	Inputs []string
	// Step is the index of the step that applies it, for an owner that has steps.
	Step int

	// Substituted is set if variables changed it, and Undefined lists those that had no value.
	Substituted bool
	Undefined   []string
	Dropped     []flux.Unknown
	// Encrypted is set if it was still a SOPS document when the build ended.
	Encrypted bool
	// MadeUp says why some of its values are, and Unknown says where.
	MadeUp
	Unknown []diff.Path
	// Err is why it could not be decrypted or substituted.
	Err *fault.Error
}

// SameAs reports whether m, which may be nil, is built and has the content of other.
func (m *Manifest) SameAs(other *Manifest) bool {
	return m != nil && m.Err == nil && reflect.DeepEqual(m.Real.Object, other.Real.Object)
}

// A Build is what an owner renders on one side of the change. A nil Build has no objects.
type Build struct {
	Manifests []*Manifest
	// Hooks and CRDs belong to a release, outside its manifest.
	Hooks, CRDs []*Manifest
	Notes       []render.Note
	// UnknownValues are those of a release that its chart neither declares nor spells out.
	UnknownValues []render.UnknownValue
	// KeyFault is why some files were not decrypted.
	KeyFault *fault.Error
	// Unopened has an error for each file that Flux's own keys fail on.
	Unopened []*fault.Error
	// StoredSize is that of a release in Helm's storage.
	StoredSize int
	// OwnSchema is set if a kustomization names an OpenAPI schema.
	OwnSchema bool
	// Idle is set if the controller has no cause to apply it, as with a release that it does not upgrade.
	Idle bool
	// Origin is where it was built from.
	Origin Origin
	// Reads are the paths in its origin that it rests on.
	Reads []string

	// public, if a secret went into the build, returns the words that are no secret.
	public func() mask.Words
	byName map[flux.ID][]*Manifest
}

// An Origin is the files that a build is made from.
type Origin struct {
	Files *tree.Tree
	// InRepo returns where one of the files lies in the repository, or "".
	InRepo func(name string) string
	// Edits, if set, returns the lines of one of the files that the change writes.
	Edits func(name string) []locate.Edit
	// LeavesOut, if set, reports whether the repository has a path that the files lack.
	LeavesOut func(name string) bool
}

// Nowhere is the origin of a build that is made from its owner's spec alone.
var Nowhere = Origin{InRepo: func(string) string { return "" }}

// Locate returns err with its file as the repository names it.
func (o Origin) Locate(err error) *fault.Error {
	f := fault.Of(err)
	if f.File = o.InRepo(f.File); f.File == "" {
		f.Line = 0
	}
	if f.Missing != "" && o.LeavesOut != nil && o.LeavesOut(f.Missing) {
		f.Hint = "The repository has it, but the source leaves it out. Let it through in .sourceignore, or in the source's spec.ignore or spec.sparseCheckout. " +
			"A source also leaves out symlinks, and one that is pinned serves another commit."
	}
	return f
}

// Finish tells the ledger what the build has made of secrets, and prepares [Build.Find].
func (b *Build) Finish(ledger *redact.Ledger) {
	if b.public != nil {
		ledger.AddPublic(b.public)
	}
	b.byName = map[flux.ID][]*Manifest{}
	for _, m := range slices.Concat(b.Manifests, b.CRDs, b.Hooks) {
		ledger.AddDeclared(m.Object)
		id := flux.IDOf(m.Real)
		id.Namespace = ""
		b.byName[id] = append(b.byName[id], m)
	}
}

// From returns the same build as made from an origin. Both sides of a change may share one build.
func (b *Build) From(origin Origin) *Build {
	own := *b
	own.Origin = origin
	return &own
}

// Find returns an object's manifest, or nil. A cluster-scoped object is found even if kustomize gave it a namespace.
func (b *Build) Find(id flux.ID) *Manifest {
	if b == nil {
		return nil
	}
	namespace := id.Namespace
	id.Namespace = ""
	for _, m := range b.byName[id] {
		if namespace == "" || m.Real.GetNamespace() == namespace {
			return m
		}
	}
	return nil
}

// All returns the manifests.
func (b *Build) All() []*Manifest {
	if b == nil {
		return nil
	}
	return b.Manifests
}

// WrongKey reports whether Flux's own key fails to decrypt a file of the build.
func (b *Build) WrongKey() bool {
	return b != nil && b.KeyFault != nil && b.KeyFault.Class == fault.Failed
}

// SameKeys reports whether two builds lack the same key, or none, and no key is wrong.
func (b *Build) SameKeys(other *Build) bool {
	return !b.WrongKey() && reflect.DeepEqual(b.KeyFault, other.KeyFault)
}

// Touched reports whether one of the changed files of the repository, which are sorted, is one that a manifest is written in.
func (b *Build) Touched(m *Manifest, changed []string) bool {
	files := m.Inputs
	if len(files) == 0 { // Otherwise File is the kustomization with the generator.
		files = []string{m.File}
	}
	return slices.ContainsFunc(files, func(name string) bool {
		_, found := slices.BinarySearch(changed, b.Origin.InRepo(name))
		return found
	})
}

// Text returns something that the render came across outside an object's
// fields, such as a variable's name. It may be part of a decrypted password.
func (b *Build) Text(text string) redact.Text {
	if b.public != nil {
		return redact.PublicWords(text)
	}
	return redact.Reference(text)
}
