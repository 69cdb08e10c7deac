package main

import (
	"fmt"
	"maps"
	"slices"

	"github.com/preflux/preflux/kube/kubetest"
)

// A tally counts merges. Each disagrees, needs an exemption, or agrees at one of two depths.
type tally struct {
	merges, disagreed, exempted int
	// exemptions counts the merges that needed each. One may need several.
	exemptions map[kubetest.Exemption]int
	// onFailures had a failing owner, and agreed on owners, deletions and what is held back.
	onFailures int
	// inFull agreed on everything. Of those, stuck and restarted had such workloads.
	inFull, changes, stuck, restarted int
}

func (t *tally) count(c comparison) {
	t.merges++
	switch {
	case len(c.Faults) > 0:
		t.disagreed++
	case len(c.Exemptions) > 0:
		t.exempted++
		for _, exemption := range c.Exemptions {
			t.exemptions[exemption]++
		}
	case len(c.truth.Failed) > 0:
		t.onFailures++
	default:
		t.inFull++
		t.changes += len(c.truth.Changes)
		t.stuck += min(1, len(c.truth.Stuck))
		t.restarted += min(1, len(c.truth.Restarted))
	}
}

func (t tally) String() string {
	text := fmt.Sprintf(`%5d merges
%5d were compared in full, and agree (%d changed objects; %d merges with a stuck workload, %d with a restart)
%5d have a failing owner, and agree on owners, deletions and what is held back
%5d agree but for what is exempt
`, t.merges, t.inFull, t.changes, t.stuck, t.restarted, t.onFailures, t.exempted)
	for _, exemption := range slices.Sorted(maps.Keys(t.exemptions)) {
		text += fmt.Sprintf("%10d for %s\n", t.exemptions[exemption], exemption)
	}
	return text + fmt.Sprintf("%5d disagree\n", t.disagreed)
}
