package evaluate

import (
	"slices"

	"github.com/preflux/preflux/kube/internal/plan/effect"
	"github.com/preflux/preflux/kube/internal/plan/order"
	"github.com/preflux/preflux/kube/internal/plan/overlay"
	"github.com/preflux/preflux/kube/internal/plan/result"
)

// Inherit returns the verdict that stands, given an owner's new one and its earlier one, which may be nil.
//
// An owner may stop itself, by failing on its own effects or by suspending itself.
// Those effects happen first, and without them it would flip between two results.
func Inherit(o *overlay.Overlay, latest, earlier *effect.Verdict) *effect.Verdict {
	if earlier != nil && latest.Outcome == result.Removed && latest.Owner.Kind().InstallsFlux {
		v := *latest // The root that it has changed is what deletes it.
		v.Effects, v.Merge = earlier.Effects, earlier.Merge
		return &v
	}
	if earlier == nil || latest.Outcome == result.Removed || latest.Outcome != result.Failed && latest.Merge != nil {
		return latest
	}
	selfMade := true
	for topic, was := range earlier.Reads {
		selfMade = selfMade && (o.Fingerprint(topic) == was || !o.ChangedByOthers(topic, latest.Owner.ID))
	}
	if selfMade && earlier.Outcome == result.Failed && !slices.ContainsFunc(earlier.Effects, inherited) { // Its effects are held, so it never meets them.
		kept := *earlier
		kept.Reads = latest.Reads
		return &kept
	}
	v := *latest
	v.Effects = slices.Clone(v.Effects)
	for _, old := range earlier.Effects {
		if old.Changes() && (selfMade || inherited(old)) {
			kept := *old
			kept.At.Stage = order.Start
			v.Effects = append(slices.DeleteFunc(v.Effects, func(e *effect.Effect) bool { return e.Key == old.Key }), &kept)
		}
	}
	if v.Merge == nil && slices.ContainsFunc(v.Effects, inherited) {
		v.Merge = earlier.Merge
	}
	return &v
}

// inherited reports whether an effect comes from an earlier reconciliation, and so takes place as soon as its owner starts.
func inherited(e *effect.Effect) bool { return e.At.Stage == order.Start }
