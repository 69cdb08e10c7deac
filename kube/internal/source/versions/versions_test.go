package versions

import (
	"slices"
	"testing"

	"github.com/preflux/preflux/kube/internal/fault"
)

func TestHighest(t *testing.T) {
	tags := []string{"latest", "9", "1.9.0", "v1.10.0", "2.0.0+b", "2.0.0+a", "3.0.0-rc.1", "0.01.0", "v0.02.0", "0.3"}
	for constraint, want := range map[string][]string{
		"":          {"2.0.0+a", "2.0.0+b"},
		"1.x":       {"v1.10.0"},
		"~1.9":      {"1.9.0"},
		">=1.0.0-0": {"3.0.0-rc.1"},
		"0.x":       {"v0.02.0"},
		"9.x":       nil,
	} {
		if got, err := Highest(constraint, tags); err != nil || !slices.Equal(got, want) {
			t.Errorf("Highest(%q) = %v, %v, want %v", constraint, got, err, want)
		}
	}
	if _, err := Highest("newest", tags); !fault.Is(err, fault.Failed) {
		t.Errorf("a malformed range gave %v, want a failure", err)
	}
}
