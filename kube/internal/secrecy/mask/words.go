package mask

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/preflux/preflux/kube/internal/secrecy/standin"
)

var (
	word    = regexp.MustCompile(`[\pL\pN]+`)
	segment = regexp.MustCompile(`(?s)[\pL\pN]+|.`)
	// hiddenRun matches hidden words that only punctuation keeps apart.
	hiddenRun = regexp.MustCompile(`\*\*\*(?:[^\pL\pN\s]*\*\*\*)+`)
)

// Words are the words of text that holds no secret, such as a chart's files.
type Words map[string]bool

// Add learns the words of a text.
func (w Words) Add(text string) {
	for _, found := range word.FindAllString(text, -1) {
		w[found] = true
	}
}

// Replace returns text with [Hidden] for each word that hide picks. Neighbours
// become one, so the result does not tell how many words a secret has.
func Replace(text string, hide func(word string) bool) string {
	replaced := word.ReplaceAllStringFunc(text, func(found string) string {
		if hide(found) {
			return Hidden
		}
		return found
	})
	if replaced == text {
		return text
	}
	return hiddenRun.ReplaceAllLiteralString(replaced, Hidden)
}

// Only returns text with a stand-in for each word that is not known.
func (w Words) Only(text string) string {
	return word.ReplaceAllStringFunc(text, func(found string) string {
		if w[found] {
			return found
		}
		return standin.Text(found)
	})
}

// Show returns text with [Hidden] from the first to the last word that is not known.
func (w Words) Show(text string) string { return Name(text, w.Only(text)) }

// Blank makes up a stand-in for an object that the stand-in render did not give.
// Every value in it counts as secret, and so does every word of a key, of
// the kind or of the name that is not known.
func (w Words) Blank(object *unstructured.Unstructured) *unstructured.Unstructured {
	fields, _ := w.StandIn(object.Object).(map[string]any)
	standIn := &unstructured.Unstructured{Object: fields}
	standIn.SetAPIVersion(w.Only(object.GetAPIVersion()))
	standIn.SetKind(w.Only(object.GetKind()))
	standIn.SetName(w.Only(object.GetName()))
	standIn.SetNamespace(w.Only(object.GetNamespace()))
	return standIn
}

// StandIn returns a decoded value with a stand-in for every leaf, and for every unknown word of a key.
func (w Words) StandIn(value any) any { return w.withLeaves(value, standin.Value) }

// OnlyIn is [Words.StandIn], but keeps the leaves whose words are all known.
func (w Words) OnlyIn(value any) any {
	return w.withLeaves(value, func(leaf any) any {
		if text := fmt.Sprint(leaf); w.Only(text) == text {
			return leaf
		}
		return standin.Value(leaf)
	})
}

func (w Words) withLeaves(value any, leaf func(any) any) any {
	switch v := value.(type) {
	case map[string]any:
		out := make(map[string]any, len(v))
		for key, child := range v {
			out[w.Only(key)] = w.withLeaves(child, leaf)
		}
		return out
	case []any:
		out := make([]any, len(v))
		for i, child := range v {
			out[i] = w.withLeaves(child, leaf)
		}
		return out
	default:
		return leaf(v)
	}
}

// Name returns a name with [Hidden] for the part in which it differs from any of its stand-ins.
// Only whole words are kept, so the result tells nothing of the hidden part's length.
func Name(name string, standIns ...string) string {
	if !slices.ContainsFunc(standIns, func(standIn string) bool { return standIn != name }) {
		return name
	}
	head, tail := publicEnds(name, standIns...)
	return head + Hidden + tail
}

// publicEnds returns the words at both ends of a text that all its stand-ins have too.
func publicEnds(text string, standIns ...string) (string, string) {
	parts := segment.FindAllString(text, -1)
	head, tail := len(parts), len(parts)
	for _, standIn := range standIns {
		others := segment.FindAllString(standIn, -1)
		head = min(head, shared(parts, others))
		tail = min(tail, shared(reversed(parts), reversed(others)))
	}
	tail = min(tail, len(parts)-head)
	return strings.Join(parts[:head], ""), strings.Join(parts[len(parts)-tail:], "")
}

// Matches reports whether a masked name may stand for name.
func Matches(masked, name string) bool {
	head, tail, hidden := strings.Cut(masked, Hidden)
	return hidden && len(name) >= len(head)+len(tail) && strings.HasPrefix(name, head) && strings.HasSuffix(name, tail)
}

func shared(a, b []string) int {
	n := 0
	for n < len(a) && n < len(b) && a[n] == b[n] {
		n++
	}
	return n
}

func reversed(parts []string) []string {
	parts = slices.Clone(parts)
	slices.Reverse(parts)
	return parts
}

// Names returns o's namespace and name as they may be shown.
func (o Object) Names() (namespace, name string) {
	again := o.Again
	if again == nil {
		again = o.Real
	}
	return Name(o.Real.GetNamespace(), o.StandIn.GetNamespace(), again.GetNamespace()),
		Name(o.Real.GetName(), o.StandIn.GetName(), again.GetName())
}
