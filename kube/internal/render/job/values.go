package job

import (
	"encoding/json"
	"strconv"

	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/preflux/preflux/kube/internal/memo"
)

// Values are a release's values as JSON that keeps the type of each number. A template prints
// a float64 from YAML as 1e+07, and an int64 from valuesFrom's targetPath as 10000000.
type Values []byte

// MarshalJSON writes the values as they are.
func (v Values) MarshalJSON() ([]byte, error) { return json.RawMessage(v).MarshalJSON() }

// UnmarshalJSON keeps the values as they are written.
func (v *Values) UnmarshalJSON(data []byte) error { return (*json.RawMessage)(v).UnmarshalJSON(data) }

// An UnknownValue is a key in a release's values of which the chart seems not to know.
type UnknownValue struct {
	// Path leads to the key, and Meant, if set, to a known one that it may stand for.
	Path, Meant []string
	// Digest stands for its value.
	Digest memo.Digest
}

// EncodeValues encodes values that came from JSON, YAML or Helm's --set syntax.
func EncodeValues(values map[string]any) Values {
	encoded, _ := json.Marshal(markFloats(values)) // They hold only what JSON can.
	return encoded
}

// Decode returns the values, which are never nil.
func (v Values) Decode() (map[string]any, error) {
	values := map[string]any{}
	if len(v) == 0 || string(v) == "null" {
		return values, nil
	}
	err := utiljson.Unmarshal(v, &values) // A number without an exponent or a point becomes an int64.
	return values, err
}

// markFloats returns a copy in which each float64 is written with an exponent.
func markFloats(value any) any {
	switch value := value.(type) {
	case float64:
		return json.Number(strconv.FormatFloat(value, 'e', -1, 64))
	case map[string]any:
		marked := make(map[string]any, len(value))
		for key, child := range value {
			marked[key] = markFloats(child)
		}
		return marked
	case []any:
		marked := make([]any, len(value))
		for i, child := range value {
			marked[i] = markFloats(child)
		}
		return marked
	default:
		return value
	}
}
