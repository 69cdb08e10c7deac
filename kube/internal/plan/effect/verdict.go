package effect

import (
	"context"
	"slices"

	"github.com/fluxcd/pkg/ssa"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/preflux/preflux/kube/internal/cluster/live"
	"github.com/preflux/preflux/kube/internal/cluster/rbac"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/build"
	"github.com/preflux/preflux/kube/internal/plan/order"
	"github.com/preflux/preflux/kube/internal/plan/result"
	"github.com/preflux/preflux/kube/internal/secrecy/redact"
)

// A Verdict is the result of evaluating one owner.
type Verdict struct {
	Owner *flux.Owner
	// Today is the owner as the cluster has it, or nil.
	Today *flux.Owner
	// Outcome is the owner's own; what it waits for is judged later.
	Outcome result.Outcome
	// Identity is where it applies, and as whom.
	Identity live.Identity
	Effects  []*Effect
	Notes    []Note
	// Blocked is set if it waits for an object that will not exist.
	Blocked bool
	// FailedAt is the stage at which a failed owner stops.
	FailedAt int
	// Behind is set if its new spec or inputs are held back, so that it goes on with those that it has.
	Behind bool
	// Waits holds the owners among its objects that must be ready before it goes on, and Races what it may outrun.
	Waits []order.Wait
	Races []Race

	// Release says what Helm does, and Hooks which hooks it runs.
	Release redact.Text
	Hooks   []redact.Text
	Charts  result.Charts
	// Unrendered is set if it may supply kinds, namespaces or classes that are not among its effects.
	Unrendered bool
	// StaysFailed is set for an owner that does not try again after its first failure.
	StaysFailed bool

	// Reads holds what it looked up, and Deps the effects of other owners that its own rest on.
	Reads Reads
	Deps  []*Effect
	// Merge is its build, or nil.
	Merge *build.Build
	// Base returns its build on the base, or nil if there is none. It builds once, and fails only on a temporary error.
	Base func(context.Context) (*build.Build, error)
}

// Fail marks the owner as failing at a stage. Pruning goes on past an object that it fails on.
func (v *Verdict) Fail(stage int) {
	if stage == order.Prune {
		stage = order.Ready
	}
	if v.Outcome != result.Failed || stage < v.FailedAt {
		v.Outcome, v.FailedAt = result.Failed, stage
	}
}

// FailPartway marks the owner as failing on an object that has passed its dry run.
// By then, force has deleted what it recreates, and the objects that sort ahead are applied.
func (v *Verdict) FailPartway(failed *Effect) {
	step := failed.At
	if v.StopsBefore(failed) || step.Owner != v.Owner.ID {
		return
	}
	for _, e := range v.Effects {
		switch {
		case e.At != step || e.Manifest == nil:
		case (ssa.SortableUnstructureds{e.Manifest.Real, failed.Manifest.Real}).Less(0, 1):
			e.At = step.Early()
		case e.Action == result.Recreate:
			e.DeleteAt(step.Early())
		}
	}
	v.Fail(step.Stage)
}

// StopsBefore reports whether the owner itself fails before one of its effects takes place.
func (v *Verdict) StopsBefore(e *Effect) bool {
	return v.Outcome == result.Failed && e.At.Stage >= v.FailedAt
}

// BaseOf returns the manifest of an effect's object on the base, or nil.
func (v *Verdict) BaseOf(ctx context.Context, e *Effect) (*build.Manifest, error) {
	if e.Base != nil {
		return e.Base, nil
	}
	base, err := v.Base(ctx)
	return base.Find(e.ID), err
}

// RunsOperator reports whether the owner starts a workload that may install CRDs by itself.
func (v *Verdict) RunsOperator() bool {
	starts := slices.ContainsFunc(v.Effects, func(e *Effect) bool { return e.Group == "apps" && e.After.Real != nil })
	return starts && slices.ContainsFunc(v.Effects, func(e *Effect) bool {
		if e.Manifest == nil || e.Group != rbacv1.GroupName {
			return false
		}
		return e.Kind == "ClusterRoleBinding" && flux.StringAt(e.Manifest.Real, "roleRef", "name") == "cluster-admin" ||
			e.Kind == "ClusterRole" && e.Manifest.Real.Object["aggregationRule"] == nil &&
				rbac.Cover(rbac.Rules(e.Manifest.Real), rbac.Request{Verb: "create", Group: flux.CRDKind.Group, Resource: "customresourcedefinitions"}.Rule())
	})
}

// Clone returns a copy whose effects and notes can be changed.
func (v *Verdict) Clone() *Verdict {
	clone := *v
	clone.Notes, clone.Races, clone.Effects = slices.Clone(v.Notes), slices.Clone(v.Races), make([]*Effect, len(v.Effects))
	for i, e := range v.Effects {
		clone.Effects[i] = new(*e)
	}
	return &clone
}
