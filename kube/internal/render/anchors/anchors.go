// Package anchors finds YAML whose aliases would expand beyond reason.
package anchors

import (
	"bytes"

	yaml "go.yaml.in/yaml/v3"

	"github.com/preflux/preflux/kube/internal/fault"
)

// maxGrowth is how many bytes aliases may add to a file. A node counts as
// nodeWeight bytes beside its text, since copies of it take that much memory.
const (
	maxGrowth  = 64 << 20
	nodeWeight = 256
)

// Check returns an error, with its line, if data is an alias bomb or holds an
// alias that contains itself. It accepts whatever is not YAML.
func Check(data []byte) *fault.Error {
	if bytes.IndexByte(data, '&') < 0 || bytes.IndexByte(data, '*') < 0 {
		return nil
	}
	m := meter{weights: map[*yaml.Node]int{}}
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); m.growth <= maxGrowth; {
		var document yaml.Node
		if decoder.Decode(&document) != nil {
			return nil
		}
		m.weigh(&document)
	}
	return fault.Failf("YAML aliases expand past the limit of %d MiB", maxGrowth>>20).
		Fix("Remove the aliases that repeat other aliases, or that refer to themselves.").At("", m.line)
}

type meter struct {
	weights map[*yaml.Node]int // of the anchors that have ended
	growth  int
	line    int // of the last alias counted
}

func (m *meter) weigh(node *yaml.Node) int {
	if m.growth > maxGrowth {
		return 0
	}
	if node.Kind == yaml.AliasNode {
		weight, ended := m.weights[node.Alias]
		if !ended {
			weight = maxGrowth + 1
		}
		m.growth, m.line = m.growth+weight, node.Line
		return weight
	}
	weight := nodeWeight + len(node.Value)
	for _, child := range node.Content {
		weight += m.weigh(child)
	}
	if node.Anchor != "" {
		m.weights[node] = weight
	}
	return weight
}
