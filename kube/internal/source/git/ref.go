package git

import (
	"cmp"
	"context"
	"regexp"
	"strings"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/source/versions"
)

const (
	branchPrefix = "refs/heads/"
	tagPrefix    = "refs/tags/"
)

var commitID = regexp.MustCompile(`^[0-9a-fA-F]{7,64}$`)

// A Ref selects a commit. Its zero value is the default branch.
type Ref struct {
	Kind  RefKind
	Value string
}

// RefKind says how a Ref's value is read.
type RefKind string

// The kinds of Ref.
const (
	Branch RefKind = "branch"
	Tag    RefKind = "tag"
	// SemVer is the highest tag in a range; among equals, the one with the latest commit.
	SemVer RefKind = "semver"
	Commit RefKind = "commit"
	// Name is whatever `git fetch` takes: a full name, a tag, a branch or a commit.
	Name RefKind = "ref"
)

func (ref Ref) String() string {
	if ref.Value == "" {
		return "default branch"
	}
	return string(ref.Kind) + " " + ref.Value
}

// match returns the names that ref may mean, out of a repository's refs. Only a range gives several.
func (ref Ref) match(refs map[string]string) ([]string, error) {
	var names []string
	switch ref.Kind {
	case Commit:
	case Branch:
		names = []string{branchPrefix + ref.Value}
	case Tag:
		names = []string{tagPrefix + ref.Value}
	case SemVer:
		return highestTags(ref.Value, refs)
	default:
		name := cmp.Or(strings.TrimSuffix(ref.Value, "^{}"), "HEAD")
		names = []string{name, "refs/" + name, tagPrefix + name, branchPrefix + name}
	}
	for _, name := range names {
		if refs[name] != "" {
			return []string{name}, nil
		}
	}
	return nil, nil
}

func (ref Ref) mayBeCommit() bool {
	return (ref.Kind == Commit || ref.Kind == Name) && commitID.MatchString(ref.Value)
}

func (ref Ref) missing() error {
	return fault.Failf("the repository has no %s", ref).Fix("Push it, or name one that exists.")
}

func highestTags(constraint string, refs map[string]string) ([]string, error) {
	var tags []string
	for name := range refs {
		if tag, ok := strings.CutPrefix(name, tagPrefix); ok {
			tags = append(tags, tag)
		}
	}
	best, err := versions.Highest(constraint, tags)
	for i, tag := range best {
		best[i] = tagPrefix + tag
	}
	return best, err
}

// parseRefs reads lines of an id, a tab and a name.
func parseRefs(listing string) map[string]string {
	refs := map[string]string{}
	for line := range strings.SplitSeq(listing, "\n") {
		if id, name, ok := strings.Cut(line, "\t"); ok {
			refs[name] = id
		}
	}
	return refs
}

// Find returns the commit that ref selects, or "" if this copy of the repository
// has none. In a clone, origin's branches come before the local ones.
func (r *Repo) Find(ctx context.Context, ref Ref) (string, error) {
	listing, err := r.git(ctx, "for-each-ref", "--format=%(objectname)%09%(refname)")
	if err != nil {
		return "", err
	}
	refs := parseRefs(listing)
	for name, id := range refs {
		if branch, ok := strings.CutPrefix(name, "refs/remotes/origin/"); ok {
			refs[branchPrefix+branch] = id
		}
	}
	names, err := ref.match(refs)
	if err != nil {
		return "", err
	}
	if len(names) == 0 && ref.mayBeCommit() {
		return r.commit(ctx, ref.Value)
	}
	for i, name := range names {
		names[i] = refs[name]
	}
	return r.latest(ctx, names)
}

// Lacks reports whether this copy of the repository has a commit, and that commit does not have another in its history.
func (r *Repo) Lacks(ctx context.Context, commit, other string) (bool, error) {
	id, err := r.commit(ctx, commit)
	if id == "" {
		return false, err
	}
	missing, err := r.git(ctx, "rev-list", "--max-count=1", other, "^"+id)
	return missing != "", err
}

// latest returns the most recent of the commits that the revisions name, or "".
func (r *Repo) latest(ctx context.Context, revisions []string) (string, error) {
	if len(revisions) == 1 {
		return r.commit(ctx, revisions[0])
	}
	var best string
	var bestTime int64
	for _, revision := range revisions {
		id, err := r.commit(ctx, revision)
		if err != nil {
			return "", err
		}
		if id == "" {
			continue
		}
		made, err := r.commitTime(ctx, id)
		if err != nil {
			return "", err
		}
		if made >= bestTime {
			best, bestTime = id, made
		}
	}
	return best, nil
}
