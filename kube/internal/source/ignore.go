package source

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/fluxcd/pkg/sourceignore"
	"github.com/fluxcd/pkg/sourceignore/gitignore"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/source/tree"
)

// Each pattern is tried on each file, so their number is bounded.
const (
	maxIgnoreFile = 64 << 10
	maxPatterns   = 2000
)

// rules say what stays out of an artifact, beside symbolic links.
type rules struct {
	// ignore is spec.ignore, and ignoreFiles turns .sourceignore files on.
	ignore      string
	ignoreFiles bool
	// submodules is set if Flux would fetch them. Otherwise they are empty folders.
	submodules bool
}

// filter drops from an artifact what source-controller leaves out of its archive.
func (r *Resolver) filter(ctx context.Context, a *Artifact, rules rules) (err error) {
	last := sourceignore.ReadPatterns(strings.NewReader(rules.ignore), nil)
	custom := len(last) > 0
	if !custom && rules.ignoreFiles {
		if custom, err = r.Cache.hasPatterns(a.Files); err != nil {
			return err
		}
	}
	first := sourceignore.VCSPatterns(nil)
	if !custom { // One pattern of the user's, anywhere, turns all the defaults off.
		first = append(first, sourceignore.DefaultPatterns(nil)...)
	}
	f := sieve{resolver: r, artifact: a, rules: rules, last: last, custom: custom, byName: map[member]bool{}}
	a.Files, err = f.folder(ctx, a.Files, nil, first, fmt.Sprintf("%x", digestOf(fmt.Sprint(rules, custom))))
	return err
}

func (c *Cache) hasPatterns(folder *tree.Tree) (bool, error) {
	id := folder.ID(".")
	if has, ok := c.patterns.Get(id); ok {
		return has, nil
	}
	own, err := ownPatterns(folder, nil)
	if err != nil {
		return false, err
	}
	has := len(own) > 0
	for e := range folder.Entries() {
		if !has && e.Kind == tree.Folder {
			if has, err = c.hasPatterns(e.Tree); err != nil {
				return false, err
			}
		}
	}
	c.patterns.Add(id, has, 1)
	return has, nil
}

func ownPatterns(folder *tree.Tree, at []string) ([]gitignore.Pattern, error) {
	e, found := folder.Lookup(sourceignore.IgnoreFile)
	if !found || e.Kind != tree.File {
		return nil, nil
	}
	data, err := e.ReadUpTo(maxIgnoreFile)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", sourceignore.IgnoreFile, err)
	}
	return sourceignore.ReadPatterns(bytes.NewReader(data), at), nil
}

// A sieve filters one artifact, a folder at a time, so that unchanged folders come from the cache.
type sieve struct {
	resolver *Resolver
	artifact *Artifact
	rules    rules
	last     []gitignore.Pattern
	// custom is set if the user has any pattern.
	custom bool
	// byName remembers what the default patterns say of a name, since folders hold much the same names.
	byName map[member]bool
}

type member struct {
	name   string
	folder bool
}

func (s sieve) ignoredByName(defaults gitignore.Matcher, m member) bool {
	ignored, known := s.byName[m]
	if !known {
		ignored = defaults.Match([]string{m.name}, m.folder)
		s.byName[m] = ignored
	}
	return ignored
}

// folder filters the folder at a path. It inherits the patterns of its parents, which scope identifies.
func (s sieve) folder(ctx context.Context, t *tree.Tree, at []string, inherited []gitignore.Pattern, scope string) (*tree.Tree, error) {
	return s.resolver.derive(ctx, s.artifact, digestOf(scope, strings.Join(at, "/"), t.ID(".")), func() (_ *tree.Tree, err error) {
		if s.rules.ignoreFiles {
			own, err := ownPatterns(t, at)
			if err != nil {
				return nil, err
			}
			if len(own) > 0 {
				inherited = slices.Concat(inherited, own)
				scope += fmt.Sprint(" ", len(at), " ", t.ID(sourceignore.IgnoreFile))
			}
		}
		if len(inherited)+len(s.last) > maxPatterns {
			return nil, fault.Unverifiedf("the source's ignore rules are past preflux's limit of %d patterns", maxPatterns).
				Fix("Use fewer, wider patterns to have it checked.")
		}
		matcher := sourceignore.NewMatcher(slices.Concat(inherited, s.last))
		kept := t.Map(func(e tree.Entry) (tree.Entry, bool) {
			name := append(slices.Clip(at), e.Name)
			switch err = cmp.Or(err, context.Cause(ctx)); {
			case err != nil, e.Kind == tree.Symlink:
				return e, false
			case !s.custom && s.ignoredByName(matcher, member{e.Name, e.Kind != tree.File}):
				return e, false
			case !s.custom && e.Kind == tree.File:
				return e, true // The default patterns match single names, which is much quicker than whole paths.
			case e.Kind == tree.File:
				return e, !matcher.Match(name, false)
			case e.Kind == tree.Folder:
				// An ignored folder is entered too, since a later pattern may recover a file in it.
				e.Tree, err = s.folder(ctx, e.Tree, name, inherited, scope)
			case s.rules.submodules && !matcher.Match(name, true):
				err = fault.Unverifiedf("the source has the submodule %s, which preflux does not fetch", strings.Join(name, "/")).
					Fix("Bring it in with spec.include, or leave it out with spec.ignore.")
			}
			return e.Tree.AsEntry(e.Name), !e.Tree.Empty() || !matcher.Match(name, true)
		})
		return kept, err
	})
}
