package source

import (
	"context"
	"path"
	"slices"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"

	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/source/tree"
)

// An Artifact is the content that a source serves. It holds only files and folders.
type Artifact struct {
	Files *tree.Tree

	// revision is as in the source's status. It is a stand-in if unsettled is set.
	revision  string
	unsettled bool
	// repoDir is the folder of the planned repository that the root comes from, or "".
	repoDir string
	// mounts are the parts that were copied in from other artifacts, in order.
	mounts []mount
	// fetched is set if any file may be readable only during the remote session.
	fetched bool
}

// A mount says that a path of one artifact was copied from a path of another.
type mount struct {
	to     string
	source *Artifact
	from   string
}

// RepoPath returns the path in the planned repository that a path of the artifact comes
// from, or would if it existed, or "". For a pinned source, that is a path at another commit.
func (a *Artifact) RepoPath(artifactPath string) string {
	name := tree.Clean(artifactPath)
	var guesses []string
	for _, m := range slices.Backward(a.mounts) {
		if rest, ok := tree.Within(m.to, name); ok {
			from := path.Join(m.from, rest)
			if m.source.Files.ID(from) != "" {
				return m.source.RepoPath(from)
			}
			guesses = append(guesses, m.source.RepoPath(from))
		}
	}
	switch {
	case len(guesses) > 0:
		return guesses[0]
	case a.repoDir != "":
		return path.Join(a.repoDir, name)
	}
	return ""
}

func (a *Artifact) mount(to string, source *Artifact, from string) {
	a.mounts = append(a.mounts, mount{tree.Clean(to), source, from})
	a.fetched = a.fetched || source.fetched
}

// Artifact returns what a GitRepository, OCIRepository, ExternalArtifact or mapped source serves.
func (r *Resolver) Artifact(ctx context.Context, ref flux.ID) (*Artifact, error) {
	return r.artifact(ctx, ref, &reading{done: map[flux.ID]*Artifact{}})
}

// A reading is the state of one call of Artifact, in which sources may share inputs.
type reading struct {
	open chain
	done map[flux.ID]*Artifact
}

func (r *Resolver) artifact(ctx context.Context, ref flux.ID, outer *reading) (*Artifact, error) {
	if a, ok := outer.done[ref]; ok {
		return a, nil
	}
	open, err := outer.open.enter(ref)
	if err != nil {
		return nil, about(ref, err)
	}
	a, err := r.produce(ctx, ref, &reading{open, outer.done})
	if err == nil {
		// Sources that include each other many times over multiply their size.
		err = r.Repo.Limits().Check(a.Files.Count())
	}
	if err != nil {
		return nil, about(ref, err)
	}
	outer.done[ref] = a
	return a, nil
}

func (r *Resolver) produce(ctx context.Context, ref flux.ID, state *reading) (*Artifact, error) {
	if ref.Kind == sourcev1.ExternalArtifactKind && !r.isMapped(ref) {
		return r.generated(ctx, ref, state)
	}
	object, err := r.load(ctx, ref)
	switch {
	case err != nil:
		return nil, err
	case ref.Kind == sourcev1.GitRepositoryKind:
		return r.gitArtifact(ctx, ref, object, state)
	case r.isMapped(ref) && !suspended(object.Unstructured):
		a := r.local(r.Mapped[ref.String()])
		return a, r.filter(ctx, a, rules{ignore: text(object.Unstructured, "spec", "ignore"), ignoreFiles: true})
	case ref.Kind == sourcev1.OCIRepositoryKind:
		return r.ociArtifact(ctx, ref, object, false)
	}
	return nil, unsupported(ref.Kind)
}

// local returns a folder of this side's tree, not yet filtered.
func (r *Resolver) local(dir string) *Artifact {
	dir = tree.Clean(dir)
	commit := r.Commit
	if commit == "" {
		commit = r.Tree.ID(".")
	}
	return &Artifact{Files: r.Tree.Sub(dir), repoDir: dir, revision: r.Branch + "@sha1:" + commit, unsettled: true}
}
