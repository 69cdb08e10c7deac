package remote

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"path"
	"regexp"
	"strconv"
	"strings"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/source/git"
	"github.com/preflux/preflux/kube/internal/source/tree"
)

// Base returns the files of the repository that a kustomize remote base names, and the base's folder in them.
// Symbolic links are replaced by what they point at.
func (s *Session) Base(ctx context.Context, spec string) (_ *tree.Tree, dir string, _ error) {
	b, err := parseBase(spec)
	if err != nil {
		return nil, "", err
	}
	checkout, err := s.Clone(ctx, b.url, git.Ref{Kind: git.Name, Value: b.ref}, Access{})
	var files *tree.Tree
	if err == nil {
		files, err = s.Derive(ctx, fmt.Sprint("base ", checkout.Commit, b.submodules), func() (*tree.Tree, error) {
			return checkOut(checkout.Files, b.submodules, s.client.options.Limits)
		})
	}
	if err != nil {
		address := git.ParseAddress(b.url)
		return nil, "", fmt.Errorf("remote base %s/%s: %w", address.HostPort(), address.Path, err)
	}
	return files, b.dir, nil
}

type base struct {
	url, dir, ref string
	submodules    bool
}

// baseForms matches a URL, user@host:path, or a path on github.com. Its groups are the start, and the path.
var baseForms = regexp.MustCompile(`(?i)^(?:git::)?((?:https?|ssh)://[^/]+/|[a-z][a-z0-9-]*@[^/:]+[/:]|github\.com[/:])(.+)$`)

// scpInURL matches ssh://git@github.com:owner/, which kustomize takes although the owner is no port.
var scpInURL = regexp.MustCompile(`(?i)^((?:git::)?(?:https?|ssh)://(?:[a-z][a-z0-9-]*@)?github\.com):`)

func parseBase(spec string) (base, error) {
	spec, rawQuery, _ := strings.Cut(spec, "?")
	if strings.HasPrefix(strings.TrimPrefix(strings.ToLower(spec), "git::"), "file://") {
		return base{}, fault.Unverifiedf("a remote base names a file:// repository, which is on the controller's own disk").
			Fix("Refer to it by a relative path, or by an HTTPS address.")
	}
	malformed := fault.Failf("a remote base is not the address of a folder in a Git repository").
		Fix("Write it as https://host/owner/repository//folder?ref=tag.")
	parts := baseForms.FindStringSubmatch(scpInURL.ReplaceAllString(spec, "$1/"))
	if parts == nil {
		return base{}, malformed
	}
	start := parts[1]
	switch host := start[:len(start)-1]; {
	case strings.Contains(start, "://"):
	case strings.Contains(start, "@"):
		start = host + ":"
	default:
		start = "https://" + host + "/"
	}
	repo, dir := splitBase(parts[2])
	if dir = path.Clean(strings.TrimLeft(dir, "/")); repo == "" || dir == ".." || strings.HasPrefix(dir, "../") {
		return base{}, malformed
	}
	query, _ := url.ParseQuery(rawQuery)
	submodules, err := strconv.ParseBool(query.Get("submodules"))
	return base{start + repo, dir, cmp.Or(query.Get("ref"), query.Get("version")), submodules || err != nil}, nil
}

// splitBase finds where the repository's path ends, by the marks that kustomize knows, in its order.
func splitBase(full string) (repo, dir string) {
	if before, after, ok := strings.Cut(full, "_git/"); ok {
		name, dir, _ := strings.Cut(after, "/")
		return before + "_git/" + name, dir
	}
	if repo, dir, ok := strings.Cut(full, "//"); ok {
		return repo, dir
	}
	if repo, dir, ok := strings.Cut(full, ".git"); ok {
		return repo + ".git", dir
	}
	owner, rest, ok := strings.Cut(full, "/")
	if !ok {
		return "", ""
	}
	name, dir, _ := strings.Cut(rest, "/")
	return owner + "/" + name, dir
}

// checkOut returns what kustomize would see in a clone.
func checkOut(files *tree.Tree, submodules bool, limits git.Limits) (*tree.Tree, error) {
	count := 0
	var size int64
	return files.Rewrite(func(name string, e tree.Entry) (_ tree.Entry, keep bool, err error) {
		if e.Kind == tree.Submodule && submodules {
			return e, false, fault.Unverifiedf("the repository has submodules, which preflux does not fetch").
				Fix("Add submodules=false to the base's query if it does not need them.")
		}
		// A link to a folder brings that folder's files, but not its links, so none can loop.
		if original, _ := files.Lookup(name); original.Kind == tree.Symlink {
			if e, err = follow(files, name); err != nil {
				return e, false, err
			}
		}
		count, size = count+1, size+e.Size
		return e, e.ID != "" && (e.Kind == tree.File || e.Kind == tree.Folder), limits.Check(count, size)
	})
}

// follow returns what a link leads to, or the zero Entry if that is outside the tree.
func follow(files *tree.Tree, name string) (tree.Entry, error) {
	const maxLinks = 40
	for range maxLinks {
		e, _ := files.Lookup(name)
		if e.Kind != tree.Symlink {
			return e, nil
		}
		target, err := e.ReadUpTo(tree.MaxPath)
		if err != nil || path.IsAbs(string(target)) {
			return tree.Entry{}, err
		}
		name = path.Join(path.Dir(name), string(target))
	}
	return tree.Entry{}, nil
}
