package kustomize

import (
	"net/url"
	"path"
	"path/filepath"
	"strings"

	"sigs.k8s.io/kustomize/api/resource"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/render/kustfile"
	"github.com/preflux/preflux/kube/internal/source/tree"
)

// A base is a remote kustomization, mounted as a tree of its own.
type base struct {
	spec string
	dir  place
	user *layer // the first that names it
}

func (b *build) baseOf(tree int) *base {
	for _, base := range b.bases {
		if base.dir.tree == tree {
			return base
		}
	}
	return nil
}

// resolve returns the place that a reference means, unless it is a remote file.
// It fetches a remote base and points the reference at its mount, so that kustomize never runs Git.
func (b *build) resolve(l *layer, ref kustfile.Ref) (p place, local bool, err error) {
	p, inside := l.dir.join(ref.Target)
	isURL := kustfile.IsURL(ref.Target)
	isBase := ref.Field != nil && kustfile.Repository(ref.Target) != nil
	switch {
	case isURL && (!isBase || ref.Role != kustfile.Component && !looksLikeRepository(ref.Target)):
		// Like kustomize, try it as a file first.
		data, err := b.files.fetch(ref.Target)
		manifest := err == nil && (!isBase || isManifest(data))
		if manifest || !isBase || hasManifestExtension(ref.Target) || err != nil && !fault.Is(err, fault.Failed) {
			return p, false, err
		}
	case !isURL && isBase && inside && b.files.entry(p).isFile(), !isBase && inside:
		return p, true, nil
	case !isBase:
		return p, false, fault.Failf("%s lies outside the source", ref.Target).
			Fix("Refer only to files in the same repository, by relative paths.")
	}

	mounted := b.bases[ref.Target]
	if mounted == nil {
		number, folder, err := b.host.Base(ref.Target)
		if err != nil {
			return p, false, err
		}
		mounted = &base{spec: ref.Target, dir: place{number, tree.Clean(folder)}, user: l}
		b.bases[ref.Target], b.files.trees[number] = mounted, true
	}
	if !b.files.entry(mounted.dir).IsFolder {
		return p, false, fault.Failf("the remote base has no folder %s", mounted.dir.path).Fix("Correct its path or its ref.")
	}
	relative, err := filepath.Rel(l.dir.abs(), mounted.dir.abs())
	*ref.Field = filepath.ToSlash(relative)
	return mounted.dir, true, err
}

// unmountOrigin makes an object's origin annotation, if it has one, name the repository rather than its mount.
func (b *build) unmountOrigin(res *resource.Resource) error {
	if len(b.bases) == 0 {
		return nil
	}
	origin, _ := res.GetOrigin() // A patch may have replaced it with anything.
	if origin == nil {
		return nil
	}
	file := &origin.Path
	if origin.ConfiguredIn != "" {
		file = &origin.ConfiguredIn
	}
	p, _ := b.top.dir.reach(*file)
	mounted := b.baseOf(p.tree)
	if mounted == nil {
		return nil
	}
	remote := kustfile.Repository(mounted.spec)
	if inner, inside := tree.Within(mounted.dir.path, p.path); inside {
		p.path = path.Join(remote.Path, inner)
	}
	origin.Repo, origin.Ref, *file = remote.Repo, remote.Ref, p.path
	return res.SetOrigin(origin)
}

// looksLikeRepository reports whether a URL is so plainly one for Git that it is not worth fetching as a file.
func looksLikeRepository(target string) bool {
	u, err := url.Parse(target)
	return err == nil && !hasManifestExtension(target) &&
		(u.Query().Has("ref") || strings.Contains(u.Path, "//") || strings.Contains(u.Path+"/", ".git/") || strings.Contains(u.Path, "/_git/"))
}

func hasManifestExtension(target string) bool {
	location, _, _ := strings.Cut(target, "?")
	return kustfile.IsManifest(location) || path.Ext(location) == ".json"
}

func isManifest(data []byte) bool {
	_, err := resources.SliceFromBytes(data)
	return err == nil
}
