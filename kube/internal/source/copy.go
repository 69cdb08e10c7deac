package source

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"sigs.k8s.io/yaml"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/render/anchors"
	"github.com/preflux/preflux/kube/internal/source/tree"
)

const (
	strategyMerge   = "Merge"
	strategyExtract = "Extract"
)

// A copyOperation is a step of an ArtifactGenerator, which works much as cp does.
type copyOperation struct {
	From, To, Strategy string
	Exclude            []string
}

func isGlob(pattern string) bool { return strings.ContainsAny(pattern, "*?[]") }

// tooIntricate reports whether matching a pattern could take very long: each pair of braces and each ** multiplies the work.
func tooIntricate(pattern string) bool {
	const maxAlternatives, maxDoubleStars = 256, 4
	alternatives := 1
	for group := range strings.SplitSeq(pattern, "{") {
		alternatives = min(alternatives*(strings.Count(group, ",")+1), maxAlternatives+1)
	}
	return len(pattern) > tree.MaxPath || alternatives > maxAlternatives || strings.Count(pattern, "**") > maxDoubleStars
}

// copy adds to an artifact what a pattern selects in a source.
func (r *Resolver) copy(ctx context.Context, a *Artifact, op copyOperation, source *Artifact, pattern string) error {
	to, ok := strings.CutPrefix(op.To, "@artifact/")
	if !ok || len(to) > tree.MaxPath || !fs.ValidPath(path.Clean(to)) {
		return fault.Failf("the destination is outside the artifact").Fix("Write it as @artifact/path.")
	}
	for _, exclude := range op.Exclude {
		if !doublestar.ValidatePattern(exclude) {
			return fault.Failf("the exclude pattern %q is not valid", exclude).Fix("Check its brackets and braces.")
		}
	}
	if slices.ContainsFunc(op.Exclude, tooIntricate) || tooIntricate(pattern) {
		return fault.Unverifiedf("a pattern has more alternatives or wildcards than preflux tries").Fix("Split it to have it checked.")
	}
	to, pattern = path.Clean(to), path.Clean(pattern)
	a.fetched = a.fetched || source.fetched
	if op.Strategy == strategyExtract {
		return r.extract(ctx, a, op, source, pattern, to)
	}
	if isGlob(pattern) {
		return r.copyGlob(ctx, a, op, source, pattern, to)
	}

	e, found := source.Files.Lookup(pattern)
	switch {
	case !found:
		return noMatch()
	case e.Kind == tree.Folder:
		kept, err := r.exclude(ctx, op, source, e.Tree, pattern)
		if err != nil {
			return err
		}
		to, e = path.Join(to, path.Base(pattern)), kept.AsEntry("")
	case op.excludes(".", pattern):
		return nil
	default:
		if strings.HasSuffix(op.To, "/") || to == "." || a.Files.Sub(to) != nil {
			to = path.Join(to, e.Name)
		}
		var err error
		if e, err = r.combine(op, a.Files, to, e); err != nil {
			return err
		}
	}
	a.Files = tree.Overlay(a.Files, placed(to, e))
	a.mount(to, source, pattern)
	return nil
}

func noMatch() error {
	return fault.Failf("nothing in the source matches, or all of it is excluded").Fix("Check the path, and the ignore rules of the source.")
}

// copyGlob keeps the whole path of each match, unless the pattern is folder/**. Here ** is no more than *.
func (r *Resolver) copyGlob(ctx context.Context, a *Artifact, op copyOperation, source *Artifact, pattern, to string) error {
	root, segments := splitGlob(pattern)
	matches, err := r.exclude(ctx, op, source, matching(source.Files.Sub(root), segments), root)
	if err != nil {
		return err
	}
	if matches.Empty() {
		return noMatch()
	}
	if !slices.Equal(segments, []string{"**"}) {
		to = path.Join(to, root)
	}
	if op.Strategy == strategyMerge {
		// Files in a folder that matched are overwritten all the same.
		matches, err = matches.Rewrite(func(name string, e tree.Entry) (_ tree.Entry, _ bool, err error) {
			if e.Kind == tree.File && strings.Count(name, "/") < len(segments) {
				e, err = r.combine(op, a.Files, path.Join(to, name), e)
			}
			return e, true, err
		})
		if err != nil {
			return err
		}
	}
	a.Files = tree.Overlay(a.Files, placed(to, matches.AsEntry("")))
	a.mount(to, source, root)
	return nil
}

// splitGlob returns the folder that a pattern spells out, and the segments after it.
func splitGlob(pattern string) (root string, segments []string) {
	segments = strings.Split(pattern, "/")
	literal := slices.IndexFunc(segments, isGlob)
	return path.Clean(path.Join(segments[:literal]...)), segments[literal:]
}

func matching(t *tree.Tree, segments []string) *tree.Tree {
	return t.Map(func(e tree.Entry) (tree.Entry, bool) {
		if ok, _ := path.Match(segments[0], e.Name); !ok || len(segments) == 1 {
			return e, ok
		}
		below := matching(e.Tree, segments[1:])
		return below.AsEntry(e.Name), !below.Empty()
	})
}

// exclude drops what op excludes from files, which lie at root in the source.
func (r *Resolver) exclude(ctx context.Context, op copyOperation, source *Artifact, files *tree.Tree, root string) (*tree.Tree, error) {
	if len(op.Exclude) == 0 {
		return files, nil
	}
	return r.derive(ctx, source, digestOf("exclude", fmt.Sprintf("%q", op.Exclude), root, files.ID(".")), func() (*tree.Tree, error) {
		return files.Rewrite(func(name string, e tree.Entry) (tree.Entry, bool, error) {
			return e, !op.excludes(root, name), context.Cause(ctx)
		})
	})
}

// excludes tries the path from the source's root, the path from the selected folder, and the name.
func (op copyOperation) excludes(root, name string) bool {
	return slices.ContainsFunc(op.Exclude, func(pattern string) bool {
		return doublestar.MatchUnvalidated(pattern, path.Join(root, name)) ||
			doublestar.MatchUnvalidated(pattern, name) ||
			!strings.Contains(pattern, "/") && doublestar.MatchUnvalidated(pattern, path.Base(name))
	})
}

// combine returns the file to put at a path: e, or its merge with the file that is there, as Helm merges values.
func (r *Resolver) combine(op copyOperation, files *tree.Tree, name string, e tree.Entry) (tree.Entry, error) {
	old, found := files.Lookup(name)
	if op.Strategy != strategyMerge || !found || old.Kind != tree.File {
		return e, nil
	}
	var merged map[string]any
	var budget anchors.Budget
	for _, file := range []tree.Entry{old, e} {
		data, err := file.Read()
		if err != nil {
			return e, err
		}
		if past := budget.Check(data); past != nil {
			return e, fmt.Errorf("%s cannot be merged: %w", name, past.At("", 0))
		}
		values, err := loader.LoadValues(bytes.NewReader(data))
		if err != nil {
			return e, fault.Failf("%s cannot be merged, since it is not a YAML map", name).Fix("Mend the file, or use the strategy Overwrite.")
		}
		merged = loader.MergeMaps(merged, values)
	}
	data, err := yaml.Marshal(merged)
	return tree.NewFile(data), cmp.Or(err, r.Remote.Hold(int64(len(data))))
}

// extract unpacks the archives that a pattern selects. Here ** crosses folders.
func (r *Resolver) extract(ctx context.Context, a *Artifact, op copyOperation, source *Artifact, pattern, to string) error {
	root, names := ".", []string{pattern}
	if isGlob(pattern) {
		root, _ = splitGlob(pattern)
		names, _ = doublestar.Glob(source.Files, pattern)
	}
	if len(names) == 0 || source.Files.ID(names[0]) == "" {
		return noMatch()
	}
	for _, name := range names {
		relative, _ := tree.Within(root, name)
		e, _ := source.Files.Lookup(name)
		lower := strings.ToLower(name)
		archive := e.Kind == tree.File && (strings.HasSuffix(lower, ".tgz") || strings.HasSuffix(lower, ".tar.gz"))
		if op.excludes(root, relative) || !archive && isGlob(pattern) {
			continue
		}
		if !archive {
			return fault.Failf("the strategy Extract takes only .tgz and .tar.gz files").Fix("Name an archive, or use the strategy Overwrite.")
		}
		// The session keeps these, since the long-lived cache is not bounded by bytes.
		a.fetched = true
		members, err := r.Remote.Unpack(ctx, e, false)
		if err != nil {
			return err
		}
		a.Files = tree.Overlay(a.Files, placed(to, members.AsEntry("")))
		if err := r.Repo.Limits().Check(a.Files.Count()); err != nil {
			return err
		}
	}
	return nil
}
