package engine

import (
	"cmp"
	"context"
	"slices"

	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/after"
	"github.com/preflux/preflux/kube/internal/plan/bootstrap"
	"github.com/preflux/preflux/kube/internal/plan/check/classes"
	"github.com/preflux/preflux/kube/internal/plan/check/edits"
	"github.com/preflux/preflux/kube/internal/plan/check/egress"
	"github.com/preflux/preflux/kube/internal/plan/check/fresh"
	"github.com/preflux/preflux/kube/internal/plan/check/images"
	"github.com/preflux/preflux/kube/internal/plan/check/nodes"
	"github.com/preflux/preflux/kube/internal/plan/check/pods"
	"github.com/preflux/preflux/kube/internal/plan/check/policies"
	"github.com/preflux/preflux/kube/internal/plan/check/portnames"
	"github.com/preflux/preflux/kube/internal/plan/check/ports"
	"github.com/preflux/preflux/kube/internal/plan/check/references"
	"github.com/preflux/preflux/kube/internal/plan/check/reload"
	"github.com/preflux/preflux/kube/internal/plan/check/replicas"
	"github.com/preflux/preflux/kube/internal/plan/check/signatures"
	"github.com/preflux/preflux/kube/internal/plan/check/volumes"
	"github.com/preflux/preflux/kube/internal/plan/effect"
	"github.com/preflux/preflux/kube/internal/plan/outcome"
	"github.com/preflux/preflux/kube/internal/plan/overlay"
	"github.com/preflux/preflux/kube/internal/plan/owner"
	"github.com/preflux/preflux/kube/internal/plan/owner/helmrelease"
	"github.com/preflux/preflux/kube/internal/plan/owner/instance"
	"github.com/preflux/preflux/kube/internal/plan/owner/kustomization"
	"github.com/preflux/preflux/kube/internal/plan/owner/resourceset"
	"github.com/preflux/preflux/kube/internal/plan/result"
	"github.com/preflux/preflux/kube/internal/plan/summary"
	"github.com/preflux/preflux/kube/internal/plan/view"
	"github.com/preflux/preflux/kube/internal/secrecy/redact"
)

// checks returns what judges the cluster after the merge.
func checks(asked *result.ImageCount) []after.Check {
	return []after.Check{
		classes.Check,
		edits.Kept,
		edits.Overridden,
		egress.Check,
		fresh.Check,
		images.Check(asked),
		nodes.Check,
		pods.Check,
		policies.Check,
		portnames.Check,
		ports.Check,
		references.Check,
		signatures.Check,
		reload.Check,
		replicas.Budgets,
		replicas.Reset,
		volumes.Empty,
		volumes.Unbound,
	}
}

// A prediction is one cluster's result, with what the engine needs to complete the plan.
type prediction struct {
	result.Cluster
	basis
	unapplied *result.Cluster
	// unread lists the changed files that no owner reads.
	unread []string
	// suspended is set if the suspension of an owner or a source may hold a part of the change back.
	suspended bool
}

// newKinds returns the kinds of owners for one plan, Kustomizations first.
func (e *Engine) newKinds() owner.Kinds {
	return owner.Kinds{
		&kustomization.Kind{Tools: e.kustomizations}, &helmrelease.Kind{Workers: e.workers},
		&resourceset.Kind{Workers: e.workers}, &instance.Kind{Workers: e.workers},
	}
}

// predict makes one cluster's plan. After an error, the result still holds what was checked.
func (e *Engine) predict(ctx context.Context, env *view.Env, progress *progress) (prediction, error) {
	kinds := e.newKinds()
	env.Build = kinds.Build
	env.Cycles = view.NewCycles(env)
	for id := range env.Flux.Owners {
		if !env.MayPassSecrets(id) {
			env.Ledger.AddPlain(id)
		}
	}
	l := newLoop(env, kinds, e.settings.Render.Nesting, progress)
	l.reachAll = e.ReachAll
	if env.Mode.Bootstraps() {
		made, err := bootstrap.New(ctx, env)
		if err != nil {
			return prediction{}, err
		}
		l.seeds, kinds[0].(*kustomization.Kind).Rewrite = made.Seeds, made.KeepRoot
	} else if err := env.Flux.Follows(ctx, env.Revisions.URL, env.Mapped); err != nil {
		return prediction{}, err
	}

	settled, loopErr := l.run(ctx)
	sum, err := conclude(ctx, l, settled)
	for id, stopped := range l.unchecked {
		sum.Unchecked = append(sum.Unchecked, result.Unchecked{Owner: redact.Object(id), Err: errorOf(stopped.err)})
		err = nil // What stopped an owner is the likelier cause.
	}
	summary.ExplainNames(ctx, env, sum.Cluster)
	return sum, cmp.Or(loopErr, err)
}

// conclude resolves the verdicts of a loop, runs the checks, and sums it all up.
func conclude(ctx context.Context, l *loop, settled *overlay.Overlay) (prediction, error) {
	env := l.env
	var asked result.ImageCount
	resolved, err := outcome.Resolve(ctx, outcome.Inputs{
		Env: env, Verdicts: l.sortedVerdicts(), Seeds: l.seeds,
		Evaluate: l.evaluator.Owner, Removal: l.evaluator.Removal, ChangedFile: l.finder.ChangedFile,
		Check: func(ctx context.Context, so *outcome.Outcome) error {
			findings, err := after.Run(ctx, &after.Cluster{Env: env, Outcome: so, Overlay: so.Overlay}, checks(&asked))
			for _, finding := range findings {
				finding.Record()
			}
			return err
		},
	})
	final := &after.Cluster{Env: env, Outcome: resolved, Overlay: resolved.Overlay}
	sum, sumErr := summary.Of(ctx, final, func(v *effect.Verdict) (bool, error) { return l.finder.Alters(ctx, settled, v) })
	sum.Images, sum.Unversioned = asked, unversioned(env, resolved.Verdicts)
	pinned, pinnedErr := l.finder.Pinned(ctx, settled, func(id flux.ID) bool { return l.verdicts[id] != nil })
	unlisted, unlistedErr := l.finder.Unlisted(ctx, settled, resolved.Verdicts)
	idle, idleErr := l.finder.IdleEdits(ctx, settled, resolved.Verdicts)
	sum.Notes = slices.Concat(sum.Notes, pinned, unlisted, idle)

	unread, unreadErr := l.finder.Unread(ctx, settled, resolved.Verdicts)
	if len(l.unchecked) > 0 || len(unlisted) > 0 {
		unread = nil // Nothing is certain, or more is told already.
	}
	suspended := l.finder.SawSuspendedSource() || slices.ContainsFunc(resolved.Verdicts, func(v *effect.Verdict) bool { return v.Outcome == result.Suspended })
	made := prediction{Cluster: sum, basis: l.basis(ctx, settled), unread: unread, suspended: suspended}
	return made, cmp.Or(err, sumErr, pinnedErr, unlistedErr, idleErr, unreadErr)
}

// unversioned names the controllers of these owners whose version was not found. A bootstrap brings its own.
func unversioned(env *view.Env, verdicts []*effect.Verdict) (names []redact.Text) {
	for _, kind := range flux.OwnerKinds {
		reached := slices.ContainsFunc(verdicts, func(v *effect.Verdict) bool { return v.Owner.ID.GroupKind == kind.GroupKind })
		if name := kind.Controller; reached && flux.Versioned(name) && env.Flux.Controllers[name].Version == "" && !env.Mode.Bootstraps() {
			names = append(names, redact.Foreign(name))
		}
	}
	return names
}
