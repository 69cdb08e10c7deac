// Package order works out which owners wait for which.
package order

import "slices"

// A Node says what one owner waits for.
type Node[K comparable] struct {
	// Needs must have been applied before it starts, as its parent must.
	Needs []K
	// DependsOn must be ready before it starts.
	DependsOn []K
	// Awaits must be ready before it is ready itself.
	Awaits []K
}

// A Graph holds every owner's node. A key without one waits for nothing.
type Graph[K comparable] map[K]Node[K]

// Before returns the owners that are certain to have been applied when k starts.
// It includes k itself if k waits in a circle.
func (g Graph[K]) Before(k K) map[K]bool {
	applied, ready := map[K]bool{}, map[K]bool{}
	var start, apply, await func(K)
	start = func(k K) {
		for _, need := range g[k].Needs {
			apply(need)
		}
		for _, dependency := range g[k].DependsOn {
			await(dependency)
		}
	}
	apply = func(k K) {
		if !applied[k] {
			applied[k] = true
			start(k)
		}
	}
	await = func(k K) {
		if !ready[k] {
			ready[k] = true
			apply(k)
			for _, child := range g[k].Awaits {
				await(child)
			}
		}
	}
	start(k)
	return applied
}

// Waits reports whether k cannot start until other has been applied.
func (g Graph[K]) Waits(k, other K) bool { return g.Before(k)[other] }

// Cycle returns a shortest chain of owners, from k on, in which each must be
// ready before the one ahead of it, and k before the last. It is nil if there is none.
func (g Graph[K]) Cycle(k K) []K {
	cameFrom := map[K]K{}
	for queue := []K{k}; len(queue) > 0; queue = queue[1:] {
		at := queue[0]
		edges := g[at].DependsOn
		if at != k {
			edges = slices.Concat(edges, g[at].Awaits)
		}
		for _, next := range edges {
			if next == k {
				chain := []K{at}
				for ; at != k; at = cameFrom[at] {
					chain = append(chain, cameFrom[at])
				}
				slices.Reverse(chain)
				return chain
			}
			if _, seen := cameFrom[next]; !seen {
				cameFrom[next] = at
				queue = append(queue, next)
			}
		}
	}
	return nil
}

// Stages groups keys so that each waits only for keys of earlier groups.
// Those that wait in a circle, or for one, are left out.
func (g Graph[K]) Stages(keys []K) [][]K {
	before := make(map[K]map[K]bool, len(keys))
	for _, k := range keys {
		before[k] = g.Before(k)
	}
	var stages [][]K
	for left := slices.Clone(keys); ; {
		var stage, later []K
		for _, k := range left {
			if slices.ContainsFunc(left, func(other K) bool { return before[k][other] }) {
				later = append(later, k)
			} else {
				stage = append(stage, k)
			}
		}
		if len(stage) == 0 {
			return stages
		}
		stages, left = append(stages, stage), later
	}
}
