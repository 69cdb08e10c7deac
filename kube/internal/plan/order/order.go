// Package order says which steps of which owners come first, and how far each owner gets.
//
// One rule serves every caller: safety needs [Graph.Must], a deadlock needs only [Graph.May], and all else is a race.
package order

import (
	"maps"
	"math"
	"slices"
	"sync"

	"github.com/preflux/preflux/kube/internal/flux"
)

// A Step is a moment in an owner's reconciliation.
type Step struct {
	Owner flux.ID
	// Stage is one of those below, or one in which the controller applies objects, from zero on.
	Stage int
}

// The stages around those in which a controller applies.
const (
	// Start is reached once the owner waits for nothing.
	Start = -4
	// Uninstall removes a release that is then installed anew.
	Uninstall = -3
	Build     = -2
	Prune     = math.MaxInt - 2
	Ready     = math.MaxInt - 1
	// Next is the reconciliation after the one that applies the change.
	Next = math.MaxInt
)

// StartOf returns an owner's first step.
func StartOf(owner flux.ID) Step { return Step{owner, Start} }

// Early returns the step for the part of a stage that takes place even if the stage then fails.
func (s Step) Early() Step { return Step{s.Owner, s.Stage - 1} }

// A Node is an owner at one merge.
type Node struct {
	// Spec is what it reconciles by, and Live what it is today, or nil.
	Spec, Live *flux.Owner
	// Respecified is set if it gets another spec, and so is not ready until it has applied that.
	Respecified, Deleted bool
	// Waits holds what it waits for apart from what its spec says.
	Waits []Wait
}

// A Wait ties a stage of one owner to a step of another.
type Wait struct {
	Stage int
	For   Step
	Bond  Bond
}

// A Bond says how firmly a [Wait] orders two steps.
type Bond int

// The bonds.
const (
	// RestsOn orders nothing: the owner goes ahead without the step, but then does not do what was planned.
	RestsOn Bond = iota
	// Follows is for an input that sets the planned work off. It counts as May, but makes no cycle, since the owner can be ready without.
	Follows
	May
	Must
)

type edge struct {
	Wait
	// current is set if an owner that is ready from before the merge does not satisfy it.
	current bool
}

// A Graph holds the order of all owners, whether or not the change reaches them. It is safe for concurrent use.
type Graph struct {
	owners  []flux.ID
	edges   map[flux.ID][]edge
	missing map[flux.ID][]flux.ID

	mu sync.Mutex
	// known holds, for each step that was asked about, the last stage of each owner that precedes it.
	known map[question]map[flux.ID]int
}

type question struct {
	Step
	Bond
}

// New returns the graph of some owners. Nothing else in the planner orders owners by their specs.
func New(nodes map[flux.ID]Node) *Graph {
	g := &Graph{
		owners: slices.SortedFunc(maps.Keys(nodes), flux.ID.Compare),
		edges:  map[flux.ID][]edge{}, missing: map[flux.ID][]flux.ID{}, known: map[question]map[flux.ID]int{},
	}
	for _, id := range g.owners {
		node := nodes[id]
		for _, wait := range node.Waits {
			g.edges[id] = append(g.edges[id], edge{wait, true})
		}
		if node.Deleted {
			continue
		}
		if parent := nodes[node.Spec.Parent].Spec; parent != nil && parent.ID != id && parent.Awaits(id) && !node.Spec.Kind().InstallsFlux {
			current := node.Live == nil || node.Respecified && !node.Spec.Suspended
			g.edges[parent.ID] = append(g.edges[parent.ID], edge{Wait{Ready, Step{id, Ready}, mustIf(current)}, current})
		}
		if !node.Spec.Suspended {
			g.addDependencies(node, nodes)
		}
	}
	return g
}

func (g *Graph) addDependencies(node Node, nodes map[flux.ID]Node) {
	spec := node.Spec
	for _, id := range spec.DependsOn {
		switch dependency, exists := nodes[id]; {
		case !exists || dependency.Deleted:
			g.missing[spec.ID] = append(g.missing[spec.ID], id)
		case !slices.Contains(spec.ReadyByExpr, id):
			current := dependency.Live == nil || spec.Kind().WaitsForRevision && spec.Source == dependency.Spec.Source
			g.edges[spec.ID] = append(g.edges[spec.ID], edge{Wait{Start, Step{id, Ready}, mustIf(current && node.heeds(id))}, current})
		}
	}
}

// heeds reports whether an owner waits for a dependency from the outset. One that the change adds may come too late.
func (n Node) heeds(dependency flux.ID) bool {
	return n.Live == nil || !n.Spec.Kind().AppliesOldSpec || slices.ContainsFunc(n.Live.DependsOn, func(id flux.ID) bool {
		return (id == dependency || id == n.Live.Parent) && !slices.Contains(n.Live.ReadyByExpr, id)
	})
}

func mustIf(certain bool) Bond {
	if certain {
		return Must
	}
	return May
}

// Missing returns an owner's dependencies that do not exist.
func (g *Graph) Missing(id flux.ID) []flux.ID { return slices.Clone(g.missing[id]) }

// Must reports whether, at this merge, a always precedes b.
func (g *Graph) Must(a, b Step) bool { return g.precedes(a, b, Must) }

// May reports whether b may be made to wait for a.
func (g *Graph) May(a, b Step) bool { return g.precedes(a, b, Follows) }

// Bears reports whether what happens at b may depend on whether a has happened.
func (g *Graph) Bears(a, b Step) bool { return g.precedes(a, b, RestsOn) }

func (g *Graph) precedes(a, b Step, bond Bond) bool {
	if a.Owner == b.Owner && a.Stage < b.Stage {
		return true
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	last := g.known[question{b, bond}]
	if last == nil {
		last = map[flux.ID]int{}
		for step := range g.ahead(b, bond) {
			if stage, seen := last[step.Owner]; !seen || stage < step.Stage {
				last[step.Owner] = step.Stage
			}
		}
		g.known[question{b, bond}] = last
	}
	stage, found := last[a.Owner]
	return found && a.Stage <= stage
}

// ahead returns the steps that one waits for, directly or not. Each maps to the step that waits for it on a shortest path.
func (g *Graph) ahead(first Step, bond Bond) map[Step]Step {
	awaitedBy := map[Step]Step{}
	for queue := []Step{first}; len(queue) > 0; queue = queue[1:] {
		for _, e := range g.edges[queue[0].Owner] {
			if _, seen := awaitedBy[e.For]; !seen && e.Stage <= queue[0].Stage && e.Bond >= bond {
				awaitedBy[e.For], queue = queue[0], append(queue, e.For)
			}
		}
	}
	return awaitedBy
}

// Cycle returns a shortest chain of owners by which one, the first, waits for itself to be ready. It is nil if there is none.
func (g *Graph) Cycle(id flux.ID) (chain []flux.ID) {
	start, ready := StartOf(id), Step{id, Ready}
	if !g.precedes(ready, start, May) {
		return nil
	}
	awaitedBy := g.ahead(start, May)
	for step := ready; step != start; {
		step = awaitedBy[step]
		chain = append(chain, step.Owner)
	}
	slices.Reverse(chain)
	return slices.Compact(chain)
}

// Stages groups owners so that each waits only for those of earlier groups.
// Those that wait in a circle, or for one, are left out.
func (g *Graph) Stages(owners []flux.ID) (stages [][]flux.ID) {
	for left := owners; ; {
		var stage, later []flux.ID
		for _, id := range left {
			if slices.ContainsFunc(left, func(other flux.ID) bool { return g.May(StartOf(other), StartOf(id)) }) {
				later = append(later, id)
			} else {
				stage = append(stage, id)
			}
		}
		if len(stage) == 0 {
			return stages
		}
		stages, left = append(stages, stage), later
	}
}
