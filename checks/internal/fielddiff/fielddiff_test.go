package fielddiff_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/preflux/preflux/checks/internal/fielddiff"
	"github.com/preflux/preflux/kube"
)

func TestPath(t *testing.T) {
	for pointer, want := range map[string]string{
		"/spec/containers/0/image":       "spec.containers[0].image",
		"/metadata/labels/helm.sh~1a~0b": "metadata.labels[helm.sh/a~b]",
		"/data/***":                      "data.***",
		"spec.replicas":                  "spec.replicas",
	} {
		if got := fielddiff.Path(pointer); got != want {
			t.Errorf("Path(%q) = %q, want %q", pointer, got, want)
		}
	}
}

func TestField(t *testing.T) {
	pad, near := strings.Repeat("ab ", 100), strings.Repeat(" ab", 5)
	for name, test := range map[string]struct{ before, after, want string }{
		"a long line shows the words that change": {
			`"` + pad + `1.0 ` + pad + `z"`, `"` + pad + `1.1 ` + pad + `z"`, "  a:\n-   …ab" + near + " 1.0" + near + " ab…\n+   …ab" + near + " 1.1" + near + " ab…"},
		"each change in a long line shows": {
			`"p ` + pad + `q"`, `"r ` + pad + `s"`,
			"  a:\n-   p" + near + " ab…\n+   r" + near + " ab…\n-   …ab" + near + " q\n+   …ab" + near + " s"},
		"a string differs from its number": {`1`, `"1"`, "- a: 1\n+ a: \"1\""},
		"a large number keeps its digits":  {`9007199254740993`, ``, "- a: 9007199254740993"},
		"null differs from absent":         {``, `null`, "+ a: null"},
		"an empty map is one line":         {``, `{}`, "+ a: {}"},
		"a removed map is YAML":            {`{"b":[1]}`, ``, "- a:\n-   b:\n-     - 1"},
		"a list is compared by line":       {`["x","w"]`, `["x","z"]`, "  a:\n    - x\n-   - w\n+   - z"},
		"a lost line break shows":          {`"p\nq\n"`, `"p\nq"`, "  a:\n    p\n    q\n+   \\ no line break at the end"},
		"a masked side is compared too":    {`"***"`, `"p\nq\n"`, "  a:\n-   ***\n+   p\n+   q"},
		"far lines are left out": {
			`"1\n2\n3\n4\n5\n"`, `"0\n2\n3\n4\n5\n"`, "  a:\n-   1\n+   0\n    2\n    3\n    4\n    …"},
	} {
		field := kube.Field{Path: "/a"}
		if test.before != "" {
			field.Before = json.RawMessage(test.before)
		}
		if test.after != "" {
			field.After = json.RawMessage(test.after)
		}
		if diff := cmp.Diff(test.want, fielddiff.Field(field)); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func texts(before, after []string) kube.Field {
	encode := func(lines []string) json.RawMessage {
		raw, _ := json.Marshal(strings.Join(lines, "\n") + "\n")
		return raw
	}
	return kube.Field{Path: "/a", Before: encode(before), After: encode(after)}
}

// regular returns lines of which each occurs once in every period.
func regular(lines, period int) []string {
	text := make([]string, lines)
	for i := range text {
		text[i] = fmt.Sprintf("row %05d", i%period)
	}
	return text
}

func edited(text []string, every int) []string {
	text = slices.Clone(text)
	for i := every / 2; i < len(text); i += every {
		text[i] = "edited"
	}
	return text
}

func TestLongTextsShowOnlyTheirEdits(t *testing.T) {
	block := slices.Repeat([]string{"new"}, 300)
	for name, test := range map[string]struct {
		before, after  []string
		removed, added int
	}{
		"many edits":                {regular(50_000, 50_000), edited(regular(50_000, 50_000), 50), 1000, 1000},
		"edits in a regular text":   {regular(50_000, 101), edited(regular(50_000, 101), 5000), 10, 10},
		"a large block at each end": {regular(1000, 1000), slices.Concat(block, regular(1000, 1000), block), 0, 600},
	} {
		diff := fielddiff.Field(texts(test.before, test.after))
		if removed, added := strings.Count(diff, "\n-"), strings.Count(diff, "\n+"); removed != test.removed || added != test.added {
			t.Errorf("%s: %d lines removed and %d added, want %d and %d", name, removed, added, test.removed, test.added)
		}
	}
}

// FuzzNoEditIsLost spells two texts with one line for each byte. The diff must account for every line that they differ in.
func FuzzNoEditIsLost(f *testing.F) {
	f.Add("abcabba", "cbabac")
	f.Add("a", "bcdefghijka")
	f.Add("xabcdefghijklmy", "abcdefghijklm")
	f.Add(strings.Repeat("abc", 200), strings.Repeat("acb", 190))
	f.Fuzz(func(t *testing.T, a, b string) {
		balance := map[string]int{}
		lines := func(text string, sign int) (all []string) {
			for _, c := range []byte(text + ".") {
				all = append(all, fmt.Sprint(c))
				balance[fmt.Sprint(c)] += sign
			}
			return all
		}
		for line := range strings.SplitSeq(fielddiff.Field(texts(lines(a, 1), lines(b, -1))), "\n") {
			balance[strings.TrimSpace(line[1:])] += map[byte]int{'-': -1, '+': 1}[line[0]]
		}
		for line, n := range balance {
			if n != 0 {
				t.Errorf("the diff is off by %d for the line %q", n, line)
			}
		}
	})
}

// BenchmarkField compares texts of 500 kB.
func BenchmarkField(b *testing.B) {
	for _, period := range []int{50_000, 101, 2} {
		for _, every := range []int{5000, 7} {
			field := texts(regular(50_000, period), edited(regular(50_000, period), every))
			b.Run(fmt.Sprintf("%d distinct lines, one in %d edited", period, every), func(b *testing.B) {
				for b.Loop() {
					fielddiff.Field(field)
				}
			})
		}
	}
}
