package templates

import (
	"fmt"
	"hash/adler32"
	"maps"
	"regexp"
	"strconv"
	"strings"

	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/render/job"
)

// maxPermutations is the operator's limit.
const maxPermutations = 10_000

// An input is what the function inputs returns to a template.
type input = map[string]any

// ID returns the id that the operator gives an input which a text identifies.
func ID(text string) string { return strconv.FormatUint(uint64(adler32.Checksum([]byte(text))), 10) }

// combine returns the inputs for which each template is rendered.
func combine(j job.ResourceSet) ([]input, error) {
	var flat []input
	var factors []factor
	for _, provider := range j.Providers {
		inputs, err := inputsOf(provider)
		if err != nil {
			return nil, err
		}
		if flat = append(flat, inputs...); len(inputs) > 0 || j.IncludeEmptyProviders {
			factors = append(factors, factor{keyFor(provider.Name), inputs})
		}
	}
	switch j.Strategy {
	case "", "Flatten":
		return flat, nil
	case "Permute":
		return permute(factors)
	default:
		return nil, fault.Failf("spec.inputStrategy.name is neither Flatten nor Permute")
	}
}

func inputsOf(provider job.Provider) ([]input, error) {
	inputs := make([]input, len(provider.Inputs))
	for i, data := range provider.Inputs {
		if utiljson.Unmarshal(data, &inputs[i]) != nil || inputs[i] == nil {
			return nil, fault.Failf("input %d of the %s is not a map", i+1, provider.Kind).Fix("Write each input as keys and values.")
		}
		inputs[i]["provider"] = input{"apiVersion": flux.OperatorGroup + "/v1", "kind": provider.Kind, "name": provider.Name, "namespace": provider.Namespace}
	}
	return inputs, nil
}

// A factor is one provider's inputs, with the key under which a permutation holds one of them.
type factor struct {
	key    string
	inputs []input
}

var nameWord = regexp.MustCompile(`[a-z0-9]+`)

// keyFor turns an object's name into a key that a template can follow a dot with.
func keyFor(name string) string {
	return strings.Join(nameWord.FindAllString(strings.ToLower(name), -1), "_")
}

// permute returns every choice of one input from each factor. The last factor varies fastest.
func permute(factors []factor) ([]input, error) {
	if len(factors) == 0 {
		return nil, nil
	}
	choices, paths := []input{{}}, []string{""}
	for _, f := range factors {
		if len(choices)*len(f.inputs) > maxPermutations {
			return nil, fault.Failf("the inputs have more than %d permutations, which is the operator's limit", maxPermutations).
				Fix("Split the ResourceSet, or have its providers export fewer inputs.")
		}
		var longer []input
		var longerPaths []string
		for i, choice := range choices {
			for k, in := range f.inputs {
				extended := maps.Clone(choice)
				extended[f.key] = in
				longer, longerPaths = append(longer, extended), append(longerPaths, fmt.Sprintf("%s/%s=%d", paths[i], f.key, k))
			}
		}
		choices, paths = longer, longerPaths
	}
	for i, choice := range choices {
		choice["id"] = ID(strings.TrimPrefix(paths[i], "/"))
	}
	return choices, nil
}
