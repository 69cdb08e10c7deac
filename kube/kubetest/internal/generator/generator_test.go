package generator

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"github.com/preflux/preflux/kube/kubetest/internal/scenario"
)

var names = Names{Prefix: "shop", Home: "flux-system"}

func TestASeedGivesOneHistory(t *testing.T) {
	if a, b := Draw(7, 20).String(), Draw(7, 20).String(); a != b {
		t.Errorf("two draws differ:\n%s", cmp.Diff(a, b))
	}
	if short, long := Draw(7, 5).String(), Draw(7, 20).String(); !strings.HasPrefix(long, short) {
		t.Errorf("more merges changed the earlier ones:\n%s", cmp.Diff(short, long))
	}
	if Draw(7, 20).String() == Draw(8, 20).String() {
		t.Error("two seeds gave the same history")
	}
}

// A manifest that is not YAML would make both Flux and the plan fail, and so test nothing.
func TestHistoriesAreYAMLAndSurviveSaving(t *testing.T) {
	for seed := range uint64(25) {
		drawn, err := Draw(seed, 10).Scenario(names)
		if err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
		checked := map[string]bool{}
		for _, revision := range drawn.Revisions {
			for path, text := range revision.Files {
				if checked[text] || !strings.HasSuffix(path, ".yaml") || strings.Contains(path, "/templates/") {
					continue
				}
				checked[text] = true
				for document := range strings.SplitSeq(text, "---\n") {
					if _, err := yaml.YAMLToJSONStrict([]byte(document)); err != nil {
						t.Fatalf("seed %d, %s: %v\n%s", seed, path, err, text)
					}
				}
			}
		}
		archive, err := drawn.Archive()
		if err != nil {
			t.Fatal(err)
		}
		saved, err := scenario.Parse(archive)
		if err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
		for i, want := range drawn.Revisions {
			if got := saved.Revisions[i]; !cmp.Equal(want.Files, got.Files) || len(want.Edits) != len(got.Edits) {
				t.Fatalf("seed %d: saving changed revision %d:\n%s", seed, i, cmp.Diff(want, got))
			}
		}
	}
}

func TestShrinkKeepsOnlyWhatTheConditionNeeds(t *testing.T) {
	history := Draw(3, 12)
	cause := history[12][0]
	smallest := history.Shrink(500, func(h History) bool { return slices.Contains(h[len(h)-1], cause) })
	if len(smallest) != 2 || !slices.Contains(smallest[1], cause) {
		t.Fatalf("got\n%swant two revisions, the last with the step %q", smallest, cause)
	}
	for _, step := range slices.Concat(smallest...) {
		if step.id != cause.id {
			t.Errorf("the step %q is left", step)
		}
	}
}
