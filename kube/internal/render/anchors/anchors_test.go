package anchors_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/render/anchors"
)

func keys(n int) string {
	var text strings.Builder
	for i := range n {
		fmt.Fprintf(&text, "k%d: 1\n", i)
	}
	return text.String()
}

// repeated returns YAML whose aliases add so many MiB.
func repeated(mebibytes int) string {
	return "a: &a " + strings.Repeat("x", 1<<16) + "\nb: [" + strings.Repeat("*a,", 16*mebibytes) + "]\n"
}

func TestCheckRefuses(t *testing.T) {
	for name, c := range map[string]struct {
		text  string
		class fault.Class
		words string
	}{
		"aliases of a long string":   {repeated(20), fault.Failed, "aliases expand past the limit of 16 MiB"},
		"aliases in a later part":    {"a: 1\n---\n" + repeated(20), fault.Failed, "aliases expand"},
		"an alias within its anchor": {"a: &a [*a]", fault.Failed, "aliases expand"},
		"one key many times":         {strings.Repeat("a: 1\n", 1000), fault.Failed, "repeats its keys"},
		"a long text":                {strings.Repeat("x", 17<<20), fault.Unverified, "16 MiB"},
		"many short items":           {"[" + strings.Repeat("1,", 500_000) + "]", fault.Unverified, "400000 entries"},
		"many documents":             {strings.Repeat("---\n", 500_000), fault.Unverified, "400000 entries"},
		"a wide map":                 {keys(20_001), fault.Unverified, "20000 keys"},
		"deep nesting":               {strings.Repeat("{a: ", 9000) + strings.Repeat("}", 9000), fault.Unverified, "indentation"},
	} {
		t.Run(name, func(t *testing.T) {
			if err := anchors.Check([]byte(c.text)); err == nil || err.Class != c.class || !strings.Contains(err.Message, c.words) {
				t.Errorf("got %#v, want class %d and %q", err, c.class, c.words)
			}
		})
	}
}

// Helm's parser stops at the end of the first document, where the one that measures reads on.
func TestBrokenEndDoesNotHideAliases(t *testing.T) {
	for _, end := range []string{"---\n@", "...\n\"", "--- \t]"} {
		if anchors.Check([]byte(repeated(20)+end)) == nil {
			t.Errorf("aliases pass before %q", end)
		}
	}
}

func TestCheckAccepts(t *testing.T) {
	for _, text := range []string{"", "null", "p&ss*: [word", "*unknown &", "base: &b {a: 1}\nother: {<<: *b}", repeated(1), keys(5000)} {
		if err := anchors.Check([]byte(text)); err != nil {
			t.Errorf("%.20q: %v", text, err)
		}
	}
}

func TestBudgetIsShared(t *testing.T) {
	var budget anchors.Budget
	if first, second := budget.Check([]byte(repeated(10))), budget.Check([]byte(repeated(10))); first != nil || second == nil {
		t.Errorf("got %v and %v, want only the second to be refused", first, second)
	}
}

func TestWorkersGetMoreRoom(t *testing.T) {
	if within, past := anchors.CheckAliases([]byte(repeated(20))), anchors.CheckAliases([]byte(repeated(70))); within != nil || past == nil || past.Line != 2 {
		t.Errorf("got %v and %#v, want only the second to be refused, at line 2", within, past)
	}
}
