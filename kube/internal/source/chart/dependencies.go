package chart

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"
	helm "helm.sh/helm/v4/pkg/chart/v2"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/render/anchors"
	"github.com/preflux/preflux/kube/internal/source/tree"
)

// A Builder packages charts that lie in an artifact.
type Builder struct {
	Limits Limits
	// Download returns the files of a chart from a repository. The version may be a range.
	Download func(repository, name, version string) (*tree.Tree, error)
	// Unpack returns the members of an archive, within [CheckSize].
	Unpack func(archive tree.Entry) (*tree.Tree, error)
}

// Build returns the files of the chart at a path of an artifact. A chart that
// is not packaged yet gets the dependencies that it lacks; theirs are not followed.
func (b Builder) Build(ctx context.Context, artifact *tree.Tree, name string) (*tree.Tree, error) {
	name = tree.Clean(name)
	if e, _ := artifact.Lookup(name); e.Kind == tree.File {
		if err := b.Limits.CheckArchive(e.Size); err != nil {
			return nil, err
		}
	}
	files, err := b.open(ctx, artifact, name)
	if err != nil || artifact.Sub(name) == nil {
		return files, err
	}
	missing, err := b.missingDependencies(ctx, files)
	if err != nil {
		return nil, err
	}
	for _, dep := range missing {
		sub, err := b.resolve(ctx, artifact, name, dep)
		if err != nil {
			return nil, fmt.Errorf("dependency %s: %w", nameOf(dep), err)
		}
		dir := "charts/" + path.Base(tree.Clean(nameOf(dep)))
		for files.ID(dir) != "" {
			dir += "-"
		}
		files = files.With(dir, sub.AsEntry(""))
		if err := CheckSize(files.Count()); err != nil {
			return nil, err
		}
	}
	return files, nil
}

// Inputs returns the paths that [Builder.Build] reads. It leaves a broken chart for Build to report.
func Inputs(artifact *tree.Tree, name string) ([]string, error) {
	paths := []string{tree.Clean(name)}
	deps, err := requirements(artifact.Sub(paths[0]))
	if fault.Is(err, fault.Temporary) {
		return nil, err
	}
	for _, dep := range deps {
		if dir, local := localPath(paths[0], dep); local && !slices.Contains(paths, dir) {
			paths = append(paths, dir)
		}
	}
	return paths, nil
}

func nameOf(dep *helm.Dependency) string { return cmp.Or(dep.Alias, dep.Name) }

// requirements come from the lock file if there is one, which knows no aliases.
func requirements(files *tree.Tree) ([]*helm.Dependency, error) {
	for _, name := range []string{"requirements.lock", "Chart.lock", "requirements.yaml", metadataFile} {
		var file struct {
			Dependencies []*helm.Dependency `json:"dependencies"`
		}
		if found, err := readYAML(files, name, &file, new(anchors.Budget)); found || err != nil {
			if len(file.Dependencies) > maxDependencies {
				return nil, fault.Unverifiedf("%s is past preflux's limit of %d dependencies", name, maxDependencies)
			}
			return slices.DeleteFunc(file.Dependencies, func(dep *helm.Dependency) bool { return dep == nil }), err
		}
	}
	return nil, nil
}

func (b Builder) missingDependencies(ctx context.Context, files *tree.Tree) ([]*helm.Dependency, error) {
	required, err := requirements(files)
	if err != nil {
		return nil, err
	}
	vendored := slices.DeleteFunc(slices.Collect(files.Sub("charts").Entries()), func(e tree.Entry) bool {
		return strings.IndexAny(e.Name, "_.") == 0 || path.Ext(e.Name) == ".prov" || e.Kind == tree.Folder && e.Tree.Empty()
	})
	// source-controller looks no closer when the numbers agree.
	if len(vendored) == len(required) || len(required) == 0 {
		return nil, nil
	}
	present := map[string]bool{}
	for _, e := range vendored {
		name, err := b.vendoredName(ctx, files, "charts/"+e.Name)
		if err != nil {
			return nil, fmt.Errorf("charts/%s: %w", e.Name, err)
		}
		present[name] = true
	}
	return slices.DeleteFunc(required, func(dep *helm.Dependency) bool {
		had := present[nameOf(dep)]
		present[nameOf(dep)] = true
		return had
	}), nil
}

func (b Builder) vendoredName(ctx context.Context, files *tree.Tree, name string) (_ string, err error) {
	sub := files.Sub(name)
	if sub == nil {
		if sub, err = b.open(ctx, files, name); err != nil {
			return "", err
		}
	}
	meta, err := readMetadata(sub)
	if err != nil {
		return "", err
	}
	return meta.Name, nil
}

func localPath(chartDir string, dep *helm.Dependency) (_ string, local bool) {
	if dep.Repository == "" {
		return tree.Clean(path.Join(chartDir, "charts", dep.Name)), true
	}
	relative, local := strings.CutPrefix(dep.Repository, "file://")
	return tree.Clean(path.Join(chartDir, relative)), local
}

// resolve returns the files of a dependency, under its alias if it has one.
func (b Builder) resolve(ctx context.Context, artifact *tree.Tree, chartDir string, dep *helm.Dependency) (files *tree.Tree, err error) {
	dir, local := localPath(chartDir, dep)
	if local {
		files, err = b.open(ctx, artifact, dir)
	} else {
		files, err = b.Download(dep.Repository, dep.Name, dep.Version)
	}
	if err != nil {
		return nil, err
	}
	meta, err := readMetadata(files)
	if err != nil {
		return nil, err
	}
	if local && !satisfies(meta.Version, dep.Version) {
		return nil, fault.Failf("the chart at %q has version %s, which is not within %q", dir, meta.Version, dep.Version).
			Fix("Update the dependency's version in Chart.yaml, and in Chart.lock if there is one.")
	}
	if dep.Alias == "" {
		return files, nil
	}
	meta.Name = dep.Alias
	return withYAML(files, metadataFile, meta)
}

func satisfies(version, constraint string) bool {
	v, err := semver.NewVersion(version)
	if err != nil {
		return false
	}
	allowed, err := semver.NewConstraint(constraint)
	return err == nil && allowed.Check(v)
}
