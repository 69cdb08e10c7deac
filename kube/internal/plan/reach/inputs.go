package reach

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/effect"
	"github.com/preflux/preflux/kube/internal/plan/overlay"
	"github.com/preflux/preflux/kube/internal/plan/result"
	"github.com/preflux/preflux/kube/internal/plan/view"
)

// byBuild reports whether an owner reads a changed object that its spec does not plainly name. Only a build can tell.
func (f *Finder) byBuild(ctx context.Context, o *overlay.Overlay, candidate *flux.Owner) bool {
	if !slices.ContainsFunc(candidate.InputKinds, func(kind schema.GroupKind) bool { return len(o.Changes(effect.AllOf("", kind))) > 0 }) {
		return false
	}
	if reads, built := f.builds[candidate.ID]; built && !o.Differs(reads) {
		return false
	}
	v := view.New(f.env, o, view.Merge, candidate.ID)
	if _, err := f.kinds.Build(ctx, v, candidate.ID); fault.Is(err, fault.Temporary) {
		return true // Its evaluation tries again, and reports the error.
	}
	reads, used, _ := v.Record()
	f.builds[candidate.ID] = reads
	return slices.ContainsFunc(used, func(e *effect.Effect) bool { return e.ID != candidate.ID && e.Action != result.Adopt })
}
