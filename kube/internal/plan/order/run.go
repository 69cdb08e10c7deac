package order

import (
	"maps"

	"github.com/preflux/preflux/kube/internal/flux"
)

// A Stop is where an owner's reconciliation ends early.
type Stop struct {
	// Stage is the first that it does not get past.
	Stage int
	// By is the owner that has the Cause: this one, or one that it waits for.
	By    flux.ID
	Cause Cause
	// Today is set if that owner is not ready before the merge either.
	Today bool
	// Racy is set if the owner may get past the stop once, by being quick.
	Racy bool
}

// A Cause is why an owner stops.
type Cause int

// The causes.
const (
	Fails Cause = iota
	// Suspended leaves an owner ready, so it stops only those that wait for it to apply this merge.
	Suspended
	// WaitsInVain is for a dependency that is missing or in a cycle.
	WaitsInVain
)

// Stops holds the owners that do not get to the end.
type Stops map[flux.ID]Stop

// Reaches reports whether a step takes place.
func (stops Stops) Reaches(step Step) bool {
	stop, stopped := stops[step.Owner]
	return !stopped || step.Stage < stop.Stage
}

// Run returns some stops, together with those of all the owners that wait for them.
func (g *Graph) Run(own Stops) Stops {
	stops := maps.Clone(own)
	for settled := len(stops) == 0; !settled; {
		settled = true
		for _, id := range g.owners {
			for _, e := range g.edges[id] {
				next := stops[e.For.Owner]
				if stops.Reaches(e.For) || next.Cause == Suspended && next.By == e.For.Owner && !e.current {
					continue
				}
				next.Stage, next.Racy = e.Stage, e.For.Stage == Ready && (next.Racy || !e.current && !next.Today)
				if known, stopped := stops[id]; !stopped || next.Stage < known.Stage || next.Stage == known.Stage && known.Racy && !next.Racy {
					stops[id], settled = next, false
				}
			}
		}
	}
	return stops
}
