package mask

import (
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/preflux/preflux/kube/internal/secrecy/standin"
)

// Withhold returns a decoded value with [standin.Withheld] wherever it differs from its stand-in, and the stand-in
// of that. A key that a secret made is left out. So neither depends on a secret, nor on its type or its length.
func Withhold(value, standIn any) (madeUp, other any) {
	return withhold(value, standIn, standin.Withheld), withhold(value, standIn, standin.Text(standin.Withheld))
}

func withhold(value, standIn any, filler string) any {
	switch v := value.(type) {
	case map[string]any:
		if others, isMap := standIn.(map[string]any); isMap {
			out := make(map[string]any, len(v))
			for key, child := range v {
				if other, public := others[key]; public {
					out[key] = withhold(child, other, filler)
				}
			}
			return out
		}
	case []any:
		if others, isList := standIn.([]any); isList && len(others) == len(v) {
			out := make([]any, len(v))
			for i := range v {
				out[i] = withhold(v[i], others[i], filler)
			}
			return out
		}
	case string:
		if other, isText := standIn.(string); isText {
			return withholdText(v, other, filler)
		}
	default:
		if isLeaf(standIn) && value == standIn {
			return value
		}
	}
	return filler
}

// withholdText keeps the lines, and the words at each line's ends, that no secret made.
func withholdText(text, standIn, filler string) string {
	lines, others := strings.Split(text, "\n"), strings.Split(standIn, "\n")
	if len(lines) != len(others) {
		return filler
	}
	for i, line := range lines {
		if line != others[i] {
			head, tail := publicEnds(line, others[i])
			lines[i] = head + filler + tail
		}
	}
	return strings.Join(lines, "\n")
}

// WithoutSecrets returns o as [Withhold] leaves it.
func (o Object) WithoutSecrets() Object {
	if !o.Tainted() {
		return o
	}
	madeUp, other := Withhold(o.Real.Object, o.StandIn.Object)
	fields, _ := madeUp.(map[string]any)
	standIn, _ := other.(map[string]any)
	o.Real, o.StandIn = &unstructured.Unstructured{Object: fields}, &unstructured.Unstructured{Object: standIn}
	return o
}
