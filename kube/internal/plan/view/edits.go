package view

import (
	"slices"
	"strings"
	"sync"

	"github.com/preflux/preflux/kube/internal/plan/build"
	"github.com/preflux/preflux/kube/internal/render/locate"
	"github.com/preflux/preflux/kube/internal/source"
)

// OriginOf returns an artifact as the origin of a build.
func (r *Revisions) OriginOf(artifact *source.Artifact) build.Origin {
	return build.Origin{
		Files:  artifact.Files,
		InRepo: func(name string) string { return r.IfSame(RepoPath(artifact, name), artifact.Files.ID(name)) },
		Edits:  func(name string) []locate.Edit { return r.EditsIf(RepoPath(artifact, name), artifact.Files.ID(name)) },
		LeavesOut: func(name string) bool {
			return RepoPath(artifact, name) != "" && r.Merge.ID(RepoPath(artifact, name)) != ""
		},
	}
}

// EditsIf returns the lines that the change writes in a file of the repository, if the merge has that content there.
func (r *Revisions) EditsIf(name, contentID string) []locate.Edit {
	if _, changed := slices.BinarySearch(r.Changed, name); !changed || r.Merge.ID(name) != contentID {
		return nil
	}
	edits, _ := r.edits.LoadOrStore(name, sync.OnceValue(func() []locate.Edit {
		before, _ := r.Base.ReadFile(name) // Either side may lack it.
		after, _ := r.Merge.ReadFile(name)
		return locate.Edits(before, after)
	}))
	return edits.(func() []locate.Edit)()
}

// Writes reports whether a word is on any line that the change writes.
func (r *Revisions) Writes(word string) bool {
	return slices.ContainsFunc(r.Changed, func(name string) bool {
		return slices.ContainsFunc(r.EditsIf(name, r.Merge.ID(name)), func(e locate.Edit) bool { return strings.Contains(e.Text, word) })
	})
}
