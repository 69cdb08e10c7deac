// Package chart packages Helm charts in memory, as source-controller does.
package chart

import (
	"bytes"
	"fmt"
	"path"

	"github.com/Masterminds/semver/v3"
	helm "helm.sh/helm/v4/pkg/chart/v2"
	"sigs.k8s.io/yaml"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/render/anchors"
	"github.com/preflux/preflux/kube/internal/source/tree"
)

const (
	metadataFile = "Chart.yaml"
	valuesFile   = "values.yaml"
)

// A Chart is what helm-controller would install.
type Chart struct {
	// Version is the one that helm-controller would record, and that Chart.yaml in Files holds.
	Name, Version, AppVersion string
	// Digest is the content id of Files.
	Digest string
	// Files has Chart.yaml at its root, dependencies under charts/, and the values files merged into values.yaml.
	Files *tree.Tree
	// Dir is the chart's folder in the repository that is planned, or "".
	Dir string
	// RevisionVersioned means that the build metadata of Version stands in for
	// a commit or digest that is unknown before the merge. It changes when that would.
	RevisionVersioned bool
}

// New returns the chart of the given files. Build metadata, unless empty, replaces that of its version.
func New(files *tree.Tree, build string) (*Chart, error) {
	meta, err := readMetadata(files)
	if err != nil {
		return nil, err
	}
	if build != "" {
		version, err := semver.NewVersion(meta.Version)
		if err == nil {
			*version, err = version.SetMetadata(build)
		}
		if err != nil {
			return nil, fault.Failf("the chart's version %q cannot carry build metadata: %v", meta.Version, err)
		}
		meta.Version = version.String()
		if files, err = withYAML(files, metadataFile, meta); err != nil {
			return nil, err
		}
	}
	return &Chart{Name: meta.Name, Version: meta.Version, AppVersion: meta.AppVersion, Digest: files.ID("."), Files: files}, nil
}

func readMetadata(files *tree.Tree) (*helm.Metadata, error) {
	meta := &helm.Metadata{APIVersion: helm.APIVersionV1}
	found, err := readYAML(files, metadataFile, meta, new(anchors.Budget))
	if err != nil {
		return nil, err
	}
	if !found {
		return nil, fault.Failf("the chart has no %s", metadataFile).Fix("Name the folder that holds that file, and check that no ignore rule hides it.")
	}
	if err := meta.Validate(); err != nil {
		return nil, fault.Failf("%s is not valid: %v", metadataFile, err).Fix("Run `helm lint` on the chart.")
	}
	return meta, nil
}

// readYAML leaves into as it is if there is no such file.
func readYAML(files *tree.Tree, name string, into any, budget *anchors.Budget) (found bool, _ error) {
	e, ok := files.Lookup(name)
	if !ok || e.Kind != tree.File {
		return false, nil
	}
	data, err := e.Read()
	if err != nil {
		return false, fmt.Errorf("%s: %w", path.Clean(name), err)
	}
	if past := budget.Check(data); past != nil {
		return false, fmt.Errorf("%s: %w", path.Clean(name), past.At("", 0))
	}
	if err := yaml.Unmarshal(bytes.TrimPrefix(data, byteOrderMark), into); err != nil {
		return false, fault.Failf("%s is not valid: %v", path.Clean(name), err).Fix("Mend the file's YAML.")
	}
	return true, nil
}

func withYAML(files *tree.Tree, name string, content any) (*tree.Tree, error) {
	data, err := yaml.Marshal(content)
	if err != nil {
		return nil, fault.Failf("%s cannot be written as YAML: %v", name, err)
	}
	return files.With(name, tree.NewFile(data)), nil
}
