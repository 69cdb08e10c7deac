package chart

import (
	"helm.sh/helm/v4/pkg/chart/v2/loader"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/render/anchors"
	"github.com/preflux/preflux/kube/internal/source/tree"
)

// ValuesFiles take the place of a chart's default values.
type ValuesFiles struct {
	Paths         []string
	IgnoreMissing bool
}

// Apply returns a chart's files with the merge of the values files, read from another tree, as values.yaml.
func (v ValuesFiles) Apply(files, from *tree.Tree) (*tree.Tree, error) {
	if len(v.Paths) == 0 {
		return files, nil
	}
	if files.ID(valuesFile) == "" {
		return nil, fault.Failf("the chart has no %s for valuesFiles to replace", valuesFile).Fix("Add one, even an empty one.")
	}
	merged := map[string]any{}
	var budget anchors.Budget
	for _, name := range v.Paths {
		var values map[string]any
		found, err := readYAML(from, tree.Clean(name), &values, &budget)
		if err != nil {
			return nil, err
		}
		if !found && !v.IgnoreMissing {
			return nil, fault.Failf("the values file %q does not exist", name).
				Fix("Give its path from the root of the source, or of the chart if that comes from a HelmRepository; or set ignoreMissingValuesFiles.")
		}
		merged = loader.MergeMaps(merged, values)
	}
	return withYAML(files, valuesFile, merged)
}
