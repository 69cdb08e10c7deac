package prose_test

import (
	"testing"

	"github.com/preflux/preflux/checks/internal/prose"
)

func TestSentence(t *testing.T) {
	for sentence, want := range map[string]string{
		"restore ./apps, or change spec.path":    "Restore `./apps`, or change `spec.path`.",
		"run `preflux rbac`, and apply it.":      "Run `preflux rbac`, and apply it.",
		`preflux found no key "sops age" (in 2)`: "preflux found no key `\"sops age\"` (in 2).",
		"dependsOn names @octocat and #1":        "dependsOn names `@octocat` and `#1`.",
		"see deadbeef":                           "See `deadbeef`.",
		"":                                       "",
	} {
		if got := prose.Sentence(sentence).Markdown(); got != want {
			t.Errorf("Sentence(%q) = %q, want %q", sentence, got, want)
		}
	}
}

func TestNeighbouringCodeIsOneSpan(t *testing.T) {
	if got, want := prose.Say("{}{} has {}", "a`", "`b", 12345).Markdown(), "```a``b``` has 12,345"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestClip(t *testing.T) {
	for limit, want := range map[int]string{7: "größe", 6: "gr…", 3: "…", 2: ""} {
		if got := prose.Clip("größe", limit); got != want {
			t.Errorf("Clip to %d bytes = %q, want %q", limit, got, want)
		}
	}
}
