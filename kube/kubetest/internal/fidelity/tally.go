package main

import "fmt"

// A tally counts merges. Each is a disagreement, a race, unverified, or an agreement of one of two depths.
type tally struct {
	merges, disagreed, races, unverified int
	// onFailures agreed on the owners that fail, which is all that is compared where one does.
	onFailures int
	// inFull agreed on everything. Of those, stuck and restarted had such workloads.
	inFull, changes, stuck, restarted int
}

func (t *tally) count(c comparison) {
	t.merges++
	switch {
	case len(c.faults) > 0:
		t.disagreed++
	case c.race:
		t.races++
	case len(c.truth.Failed) > 0:
		t.onFailures++
	case c.unverified:
		t.unverified++
	default:
		t.inFull++
		t.changes += len(c.truth.Changes)
		t.stuck += min(1, len(c.truth.Stuck))
		t.restarted += min(1, len(c.truth.Restarted))
	}
}

func (t tally) String() string {
	return fmt.Sprintf(`%5d merges
%5d agree on owners, objects, fields and workloads (%d changed objects; %d merges with a stuck workload, %d with a restart)
%5d agree on which owners fail
%5d are races that the plan warned of
%5d agree but for a default that the plan called unverified
%5d disagree
`, t.merges, t.inFull, t.changes, t.stuck, t.restarted, t.onFailures, t.races, t.unverified, t.disagreed)
}
