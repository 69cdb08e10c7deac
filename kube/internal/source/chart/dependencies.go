package chart

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"
	helm "helm.sh/helm/v4/pkg/chart/v2"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/source/tree"
)

// A Download returns the files of a chart from a repository. The version may be a range.
type Download func(repository, name, version string) (*tree.Tree, error)

// Build returns the files of the chart at a path of an artifact. A chart that
// is not packaged yet gets the dependencies that it lacks; theirs are not followed.
func Build(artifact *tree.Tree, name string, download Download) (*tree.Tree, error) {
	name = tree.Clean(name)
	files, err := open(artifact, name)
	if err != nil || artifact.Sub(name) == nil {
		return files, err
	}
	missing, err := missingDependencies(files)
	if err != nil {
		return nil, err
	}
	for _, dep := range missing {
		sub, err := resolve(artifact, name, dep, download)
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

// Inputs returns the paths that [Build] reads. It leaves a broken chart for Build to report.
func Inputs(artifact *tree.Tree, name string) ([]string, error) {
	paths := []string{tree.Clean(name)}
	deps, err := requirements(artifact.Sub(paths[0]))
	if err != nil && !fault.Is(err, fault.Failed) {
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
		if found, err := readYAML(files, name, &file); found || err != nil {
			return slices.DeleteFunc(file.Dependencies, func(dep *helm.Dependency) bool { return dep == nil }), err
		}
	}
	return nil, nil
}

func missingDependencies(files *tree.Tree) ([]*helm.Dependency, error) {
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
		name, err := vendoredName(files, "charts/"+e.Name)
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

func vendoredName(files *tree.Tree, name string) (_ string, err error) {
	sub := files.Sub(name)
	if sub == nil {
		if sub, err = open(files, name); err != nil {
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
func resolve(artifact *tree.Tree, chartDir string, dep *helm.Dependency, download Download) (files *tree.Tree, err error) {
	dir, local := localPath(chartDir, dep)
	if local {
		files, err = open(artifact, dir)
	} else {
		files, err = download(dep.Repository, dep.Name, dep.Version)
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
