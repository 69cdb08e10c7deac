package remote

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/source/tree/treetest"
)

const plainIndex = `apiVersion: v1
entries:
  aaa:
  - {name: aaa, version: 9.0.0}
  app:
  - name: app
    description: |
      app:
      - not a key

    urls:
    - a.tgz
    version: 1.0.0
# A comment.
  - {name: app, version: not-a-version}
  - null
  zzz: []
generated: "2026-01-01T00:00:00Z"
`

func listingsIn(text string) ([]listing, error) {
	x, err := newIndex([]byte(text))
	if err != nil {
		return nil, err
	}
	return New(Options{}).listings(x, "app")
}

func TestIndexForms(t *testing.T) {
	const entry = "{name: app, version: 1.0.0, urls: [a.tgz]}"
	for name, text := range map[string]string{
		"as Helm writes it":   plainIndex,
		"with CRLF":           strings.ReplaceAll(plainIndex, "\n", "\r\n"),
		"with a BOM":          "\ufeff" + plainIndex,
		"with a separator":    "---\n" + plainIndex,
		"indented further":    "entries:\n    'app':\n        - " + entry + "\napiVersion: v1\n",
		"in flow style":       "{apiVersion: v1, entries: {app: [" + entry + "]}}",
		"with flow entries":   "apiVersion: v1\nentries: {\n  aaa: [],\n  app: [" + entry + "]}\n",
		"with a far alias":    "apiVersion: v1\nentries:\n  aaa:\n  - {urls: &u [a.tgz]}\n  app:\n  - {name: app, version: 1.0.0, urls: *u}\n",
		"as JSON, with emoji": `{"apiVersion": "v1", "entries": {"app": [{"name": "app", "description": "\ud83d\ude80", "version": "1.0.0", "urls": ["a.tgz"]}]}}`,
	} {
		t.Run(name, func(t *testing.T) {
			got, err := listingsIn(text)
			if diff := cmp.Diff([]listing{{Version: "1.0.0", URL: "a.tgz"}}, got); diff != "" || err != nil {
				t.Errorf("listings (-want +got):\n%s%v", diff, err)
			}
		})
	}
}

func TestBadIndexes(t *testing.T) {
	for _, text := range []string{"", "<html>", "{}", "entries:\n  app: []\n", `{"apiVersion": "v1", "entries": {"app": 1}}`} {
		_, err := listingsIn(text)
		treetest.WantError(t, err, fault.Failed, "not the index")
	}
	_, err := listingsIn("apiVersion: v1\nentries:\n  app:\n  - description: &a " + strings.Repeat("x", 1<<20) + "\n    keywords: [" + strings.Repeat("*a,", 20) + "]\n")
	treetest.WantError(t, err, fault.Failed, "aliases expand")
	_, err = listingsIn(`{"apiVersion": "v1", "entries": {"app": [` + strings.Repeat("{},", 500_000) + `{}]}}`)
	treetest.WantError(t, err, fault.Unverified, "400000 entries")
}

// largeIndex has so many charts, of 230 versions each, and then the chart app.
func largeIndex(charts int) string {
	text := []string{"apiVersion: v1\nentries:\n"}
	for c := range charts + 1 {
		name := fmt.Sprint("chart", c)
		if c == charts {
			name = "app"
		}
		text = append(text, "  "+name+":\n")
		for v := range 230 {
			text = append(text, fmt.Sprintf("  - name: %s\n    version: 1.%d.0\n    keywords:\n%s", name, v, strings.Repeat("    - a-keyword\n", 55)))
		}
	}
	return strings.Join(text, "")
}

func TestIndexTooLargeToParseWhole(t *testing.T) {
	if got, err := listingsIn(largeIndex(40)); len(got) != 230 || err != nil {
		t.Errorf("got %d versions, %v", len(got), err)
	}
}

func BenchmarkLargeIndex(b *testing.B) {
	text := largeIndex(125)
	b.SetBytes(int64(len(text)))
	b.ReportAllocs()
	for b.Loop() {
		if _, err := listingsIn(text); err != nil {
			b.Fatal(err)
		}
	}
}
