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

// A Shortage says why a rollout sticks. Its Refusal is nil if it does not.
type Shortage struct {
	Refusal *admission.Refusal
	// OfClaim is set if it is a claim that does not fit, and Racing if the rollout gets through when it is first.
	OfClaim, Racing bool
}

// Judge lets the other rollouts get as far as they can before each Pod of this one,
// which is the worst that a race between them leaves it. The budget does not change.
func (b *Budget) Judge(demand Demand, others []Demand) Shortage {
	p := b.clone().race(demand, others, true)
	if p.refusal == nil {
		return Shortage{}
	}
	return Shortage{
		Refusal: p.refusal,
		OfClaim: slices.ContainsFunc(p.Claims, func(h Holding) bool { return h.Count > 0 }),
		Racing:  !demand.Transient && b.clone().race(demand, others, false).refusal == nil,
	}
}

// JudgeAgain is [Budget.Judge] for a second rollout, which replaces the Pods that a demand has made.
func (b *Budget) JudgeAgain(first Demand, others []Demand) Shortage {
	later := b.clone()
	later.Add(first.Old, -first.Running)
	later.Add(first.New, first.Wanted)
	second := Demand{Rollout: first.Rollout, Old: first.New, New: first.New}
	second.Running, second.Outdated = first.Wanted, first.Outdated+max(first.Wanted-first.Running, 0)
	return later.Judge(second, others)
}

// race returns how far a rollout gets if it is always the last to create a Pod, or else the first to start.
func (b *Budget) race(demand Demand, others []Demand, last bool) *progress {
	own := start(b, demand)
	var rivals []*progress
	for _, other := range others {
		if !other.Transient {
			rivals = append(rivals, start(b, other))
		}
	}
	if !last {
		finish(b, []*progress{own})
		finish(b, append([]*progress{own}, rivals...))
		return own
	}
	for moved := true; moved; {
		removed := own.remove(b)
		finish(b, rivals) // They may take the room of the Pods that it has just removed.
		moved = own.create(b) || removed
	}
	return own
}

// A progress is how far a rollout has got.
type progress struct {
	Demand
	// old Pods have yet to go, and missing ones to come.
	old, missing int64
	// refusal is why it last fell short.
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
			removed := p.remove(b)
			moved = p.create(b) || removed || moved
		}
	}
}

// remove deletes the old Pods that the strategy can spare.
func (p *progress) remove(b *Budget) (moved bool) {
	removed := max(min(p.old, p.old-p.missing+p.Unavailable), 0)
	b.Add(p.Old, -removed)
	p.old -= removed
	return removed > 0
}

// create makes the claims and the new Pods that the strategy and the quotas allow.
func (p *progress) create(b *Budget) (moved bool) {
	var created int64
	for i, claims := range p.Claims {
		created, p.refusal = b.take(claims.Usage, claims.Count)
		if p.Claims[i].Count -= created; p.refusal != nil {
			return created > 0
		}
	}
	created, p.refusal = b.take(p.New, min(p.missing, p.missing-p.old+p.Surge))
	p.missing -= created
	return created > 0
}
