package kube

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/preflux/preflux/kube/internal/diff"
	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/flux"
)

// An evaluation works out what one owner does on one side of the change.
type evaluation struct {
	*view
	*verdict
	access access
	// own holds the definitions that the owner's earlier stages apply, by key and by topic.
	own map[key]*effect
	// prunes is set for a Kustomization that deletes what it no longer declares.
	prunes bool
	// uninstalls is set if a release is uninstalled, so that nothing on a live object spares it.
	uninstalls bool
	// unchangedRelease is set if the manifests are those that Helm has stored, so that every change is drift.
	unchangedRelease bool
	// setsOff is set if the change has the owner apply what it held back before, so that nothing is mere drift.
	setsOff bool
	// guard protects the verdict while objects are judged in parallel.
	guard sync.Mutex
}

// evaluate returns an owner's verdict on the merge. It fails only on a passing
// fault, and the verdict then tells no more than what it has seen.
func (r *run) evaluate(ctx context.Context, w *world, id flux.ID) (*verdict, error) {
	merge, err := r.evaluateSide(ctx, w, id, false)
	if err != nil || merge.outcome != Failed || !r.onBaseToo(w, id) || r.request.Audit {
		return merge, err
	}
	// Only new errors fail, so the base is tried too.
	base, err := r.evaluateSide(ctx, w, id, true)
	if err != nil {
		return merge, err
	}
	old := slices.Collect(maps.Values(base.failures))
	for i, cause := range merge.failures {
		merge.facts[i].Old = merge.facts[i].Old || slices.Contains(old, cause)
	}
	return merge, nil
}

// onBaseToo reports whether an owner exists without the change: in the cluster, or in Git alone.
func (r *run) onBaseToo(w *world, id flux.ID) bool {
	return r.request.Root == "" && (r.owners[id] != nil || slices.ContainsFunc(w.changes[key{ID: id}], func(e *effect) bool { return e.drift }))
}

func (r *run) evaluateSide(ctx context.Context, w *world, id flux.ID, onBase bool) (*verdict, error) {
	e := &evaluation{view: r.view(w, onBase), own: map[key]*effect{}}
	e.reader = id
	var baseErr error
	e.verdict = &verdict{owner: w.owner(id), outcome: Applied, site: r.home, failures: map[int]digest{}, base: sync.OnceValue(func() *build {
		if onBase || !r.onBaseToo(w, id) {
			return nil
		}
		past := r.view(w, true)
		past.reader = id
		built, err := past.build(ctx, id) // Without a base, every change is the pull request's.
		if fault.Is(err, fault.Passing) {
			baseErr = err
		}
		return built
	})}
	err := e.reconcile(ctx)
	if err != nil && !fault.Is(err, fault.Passing) {
		e.unrendered = e.merge == nil && e.outcome != Removed
		e.report(fault.Of(err), nil)
		e.unreadSecrets()
		err = nil
	}
	for _, input := range e.remade {
		e.note(Fact{Kind: NotVerified, Detail: "this change may have a controller make a new " + e.names.owner(input) + ", and the present one was used"}, nil)
	}
	e.verdict.seen, e.verdict.used = e.view.seen, e.view.used
	return e.verdict, cmp.Or(err, baseErr, context.Cause(ctx))
}

func (e *evaluation) reconcile(ctx context.Context) error {
	id := e.owner.ID
	if own := e.changed(id); own != nil && own.action == Delete {
		return e.remove(ctx, own)
	} else if own != nil && !own.drift {
		e.setsOff = slices.ContainsFunc(own.fields, func(field diff.Field) bool {
			return field.Path.Under("spec") && slices.Contains([]string{"suspend", "prune", "ignore", "driftDetection", "kubeConfig"}, field.Path[1].Key)
		})
	}
	if limit := e.planner.settings.Limits.Nesting; len(e.world.ancestors(id)) > limit {
		e.mu.Lock()
		e.tooDeep = true
		e.mu.Unlock()
		return fault.Failf("owners nest more than %d deep, which is the limit", limit).
			Fix("Look for a Kustomization whose path includes itself under ever new names.")
	}
	owner := e.owner
	if e.onBase && e.changed(id) == nil {
		owner = e.owners[id]
	}
	switch {
	case owner.Suspended:
		_, err := e.spec(ctx, id) // Its name may come from a secret.
		e.outcome = Suspended
		e.note(Fact{Kind: OwnerSuspended}, nil)
		return err
	case id.GroupKind == flux.KustomizationKind:
		return e.applyKustomization(ctx)
	default:
		return e.applyRelease(ctx)
	}
}

// beforeApply is the stage of a failure that keeps everything from being applied.
const beforeApply = -1

// fail marks the owner as failing at a stage.
func (e *evaluation) fail(stage int) {
	e.guard.Lock()
	defer e.guard.Unlock()
	if e.outcome != Failed || stage < e.failedAt {
		e.outcome, e.failedAt = Failed, stage
	}
}

// report records a failure or a lasting limit of the whole owner, or of the object of an effect.
func (e *evaluation) report(f *fault.Error, about *effect) {
	fact := Fact{Kind: BuildFailed, Detail: f.Message, Hint: f.Hint, File: f.File, Line: f.Line}
	switch {
	case f.Class == fault.Failed:
		e.fail(beforeApply)
		e.noteFailure(fact, about, cmp.Or(f.Cause, f.Message))
		return
	case about != nil:
		about.unjudged = true
		fact.File, fact.Line = e.merge.place(about.manifest, "")
		fact.Kind, fact.Items, about = NotVerified, []string{e.names.owner(about.ID)}, nil
	default:
		fact.Kind = NotVerified
		if e.outcome == Applied {
			e.outcome = Unverified
		}
	}
	e.note(fact, about)
}

// note records a fact about the owner, or about the object of an effect.
func (e *evaluation) note(fact Fact, about *effect) {
	e.guard.Lock()
	defer e.guard.Unlock()
	e.add(&e.names, fact, about)
}

// noteFailure is note for a fact that fails the owner. cause is its unmasked
// text: two failures whose masked texts are equal need not be the same.
func (e *evaluation) noteFailure(fact Fact, about *effect, cause string) {
	var id flux.ID
	if about != nil {
		id = about.ID
	}
	e.guard.Lock()
	defer e.guard.Unlock()
	e.failures[len(e.facts)] = digestOf(fact.Kind, id, cause)
	e.add(&e.names, fact, about)
}

// add completes a fact and records it. Lasting limits with the same cause become one fact.
func (v *verdict) add(n *names, fact Fact, about *effect) {
	fact.Owner = n.owner(v.owner.ID)
	if about != nil {
		fact.Object = n.object(about.ID, about.resource.Version)
		if m := cmp.Or(about.manifest, about.base); m != nil {
			fact.OptOut = optOuts(m.Real)
		} else if about.deleted != nil {
			fact.OptOut = optOuts(about.deleted)
		}
		if fact.File == "" {
			fact.File, fact.Line = v.merge.place(about.manifest, "")
		}
	}
	fact.OptOut = append(fact.OptOut, optOutList(v.owner.OptOut)...)
	if i := slices.IndexFunc(v.facts, func(f Fact) bool { return f.Kind == NotVerified && f.Detail == fact.Detail }); i >= 0 && fact.Kind == NotVerified {
		known := &v.facts[i]
		if known.Items = append(known.Items, fact.Items...); cmp.Or(cmp.Compare(fact.File, known.File), fact.Line-known.Line) < 0 {
			known.File, known.Line = fact.File, fact.Line // Whichever came first, the place is the same.
		}
		return
	}
	v.facts = append(v.facts, fact)
}

func optOuts(object *unstructured.Unstructured) []string {
	return optOutList(object.GetAnnotations()[flux.OptOutAnnotation])
}

func optOutList(annotation string) []string {
	return strings.FieldsFunc(annotation, func(r rune) bool { return r == ',' || r == ' ' })
}
