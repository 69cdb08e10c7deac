package source

import (
	"cmp"
	"context"
	"strings"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/source/git"
	"github.com/preflux/preflux/kube/internal/source/tree"
)

// gitRef follows the order of source-controller's code, which is not that of its API's comments.
func gitRef(ref *sourcev1.GitRepositoryRef) git.Ref {
	ref = cmp.Or(ref, &sourcev1.GitRepositoryRef{})
	switch {
	case ref.Commit != "":
		return git.Ref{Kind: git.Commit, Value: ref.Commit}
	case ref.Name != "":
		if branch, ok := strings.CutPrefix(ref.Name, "refs/heads/"); ok {
			return git.Ref{Kind: git.Branch, Value: branch}
		}
		if tag, ok := strings.CutPrefix(ref.Name, "refs/tags/"); ok {
			return git.Ref{Kind: git.Tag, Value: strings.TrimSuffix(tag, "^{}")}
		}
		return git.Ref{Kind: git.Name, Value: ref.Name}
	case ref.Tag != "":
		return git.Ref{Kind: git.Tag, Value: ref.Tag}
	case ref.SemVer != "":
		return git.Ref{Kind: git.SemVer, Value: ref.SemVer}
	}
	return git.Ref{Kind: git.Branch, Value: cmp.Or(ref.Branch, "master")}
}

func (r *Resolver) isBranch(ref git.Ref) bool { return ref.Kind == git.Branch && ref.Value == r.Branch }

func (r *Resolver) gitArtifact(ctx context.Context, ref flux.ID, object Object, state *reading) (*Artifact, error) {
	spec, err := decodeSpec[sourcev1.GitRepositorySpec](object.Unstructured)
	if err != nil {
		return nil, err
	}
	a, err := r.checkout(ctx, ref, object, spec)
	if err != nil {
		return nil, err
	}
	if a.Files, err = sparse(a.Files, spec.SparseCheckout); err != nil {
		return nil, err
	}
	for _, include := range spec.Include {
		other, err := r.artifact(ctx, sourceID(ref.Kind, ref.Namespace, include.GitRepositoryRef.Name), state)
		if err != nil {
			return nil, err
		}
		if err := a.include(other, tree.Clean(include.GetFromPath()), tree.Clean(include.GetToPath())); err != nil {
			return nil, err
		}
		if err := r.Repo.Limits().Check(a.Files.Count()); err != nil {
			return nil, err
		}
	}
	return a, r.filter(ctx, a, rules{ignore: text(object.Unstructured, "spec", "ignore"), ignoreFiles: true, submodules: spec.RecurseSubmodules})
}

// checkout returns the commit that a GitRepository selects, not yet filtered.
func (r *Resolver) checkout(ctx context.Context, ref flux.ID, object Object, spec sourcev1.GitRepositorySpec) (*Artifact, error) {
	selected, own := gitRef(spec.Reference), SameRepository(spec.URL, r.URL)
	name := selected.Value
	switch {
	case spec.Suspend:
		if commit := hashOf(text(object.Unstructured, "status", "artifact", "revision")); commit != "" {
			selected = git.Ref{Kind: git.Commit, Value: commit}
		}
	case r.isMapped(ref):
		return r.local(r.Mapped[ref.String()]), nil
	case own && r.isBranch(selected):
		return r.local("."), nil
	}

	a := &Artifact{}
	if own {
		a.repoDir = "."
		commit, err := r.Repo.Find(ctx, selected)
		if err != nil {
			return nil, err
		}
		if commit != "" {
			a.revision = name + "@sha1:" + commit
			a.Files, err = r.Repo.Tree(ctx, commit)
			return a, err
		}
	}
	access, err := r.access(ctx, ref, object)
	if err != nil {
		return nil, err
	}
	clone, err := r.Remote.Clone(ctx, spec.URL, selected, access)
	if own && fault.Is(err, fault.Unverified) {
		return nil, fault.Unverifiedf("this copy of the repository has no %s, and %v", selected, err).Fix("Fetch it, with `git fetch --tags origin`.")
	}
	a.Files, a.revision, a.fetched = clone.Files, name+"@sha1:"+clone.Commit, true
	return a, err
}

// hashOf returns the commit or digest in a revision, such as main@sha1:abc or the older main/abc.
func hashOf(revision string) string { return revision[strings.LastIndexAny(revision, ":/")+1:] }

// sparse keeps the paths that begin with one of the prefixes, as text: app selects apps/ too.
func sparse(files *tree.Tree, prefixes []string) (*tree.Tree, error) {
	if len(prefixes) == 0 {
		return files, nil
	}
	var kept *tree.Tree
	for _, prefix := range prefixes {
		if files.ID(prefix) == "" {
			return nil, fault.Failf("the sparseCheckout path %q does not exist", prefix).Fix("Add the folder, or take it off the list.")
		}
		dir, start := ".", strings.TrimPrefix(prefix, "./")
		if i := strings.LastIndex(start, "/"); i >= 0 {
			dir, start = start[:i], start[i+1:]
		}
		part := files.Sub(dir).Map(func(e tree.Entry) (tree.Entry, bool) { return e, strings.HasPrefix(e.Name, start) })
		kept = tree.Overlay(kept, placed(dir, part.AsEntry("")))
	}
	return kept, nil
}

// placed returns the tree that has only e, at a path.
func placed(name string, e tree.Entry) *tree.Tree { return tree.New(nil).With(name, e) }

// include moves a part of another artifact in. It does not merge folders.
func (a *Artifact) include(other *Artifact, from, to string) error {
	if len(to) > tree.MaxPath {
		return fault.Failf("the include's toPath is longer than a path can be").Fix("Shorten it.")
	}
	e, found := other.Files.Lookup(from)
	if !found {
		return fault.Failf("the include's fromPath %q does not exist", from).Fix("Check the path, and the ignore rules of the included source.")
	}
	if old, taken := a.Files.Lookup(to); taken && (old.Kind == tree.Folder || e.Kind == tree.Folder) {
		return fault.Failf("the include's toPath %q already exists", to).Fix("Choose a path that the repository does not have.")
	}
	a.Files = a.Files.With(to, e)
	a.mount(to, other, from)
	return nil
}
