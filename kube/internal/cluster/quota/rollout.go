package quota

import (
	"slices"

	"github.com/preflux/preflux/kube/internal/cluster/admission"
	"github.com/preflux/preflux/kube/internal/cluster/workload"
)

// A Demand is a rollout, with what its running and its new Pods count for, and the claims that it adds.
type Demand struct {
	workload.Rollout
	Old, New Usage
	Claims   []Holding
}

// Judge returns why a rollout sticks, or nil, and whether it is for a claim. It starts once the
// others have got as far as they can, which is the worst that a race between them leaves it. The budget does not change.
func (b *Budget) Judge(demand Demand, others []Demand) (refusal *admission.Refusal, ofClaim bool) {
	b = b.clone()
	var rollouts []*progress
	for _, other := range others {
		if !other.Transient {
			rollouts = append(rollouts, start(b, other))
		}
	}
	last := start(b, demand)
	finish(b, rollouts)
	finish(b, append(rollouts, last))
	return last.refusal, slices.ContainsFunc(last.Claims, func(h Holding) bool { return h.Count > 0 })
}

// A progress is how far a rollout has got.
type progress struct {
	Demand
	// old Pods have yet to go, and missing ones to come.
	old, missing int64
	// refusal is why the last step fell short.
	refusal *admission.Refusal
}

// start scales a workload down, which nothing can hold up.
func start(b *Budget, d Demand) *progress {
	staying := min(d.Running, d.Wanted)
	b.Add(d.Old, staying-d.Running)
	d.Claims = slices.Clone(d.Claims)
	return &progress{Demand: d, old: d.Outdated, missing: d.Wanted - staying + d.Outdated}
}

func finish(b *Budget, rollouts []*progress) {
	for moved := true; moved; {
		moved = false
		for _, p := range rollouts {
			moved = p.step(b) || moved
		}
	}
}

// step removes the old Pods that the strategy can spare, and creates the new ones that it and the quotas allow.
func (p *progress) step(b *Budget) (moved bool) {
	removed := max(min(p.old, p.old-p.missing+p.Unavailable), 0)
	b.Add(p.Old, -removed)
	p.old, p.refusal = p.old-removed, nil
	for i, claims := range p.Claims {
		made, refusal := b.take(claims.Usage, claims.Count)
		if p.Claims[i].Count -= made; refusal != nil {
			p.refusal = refusal
			return removed+made > 0
		}
	}
	var created int64
	created, p.refusal = b.take(p.New, min(p.missing, p.missing-p.old+p.Surge))
	p.missing -= created
	return removed+created > 0
}
