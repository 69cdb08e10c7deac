package kube

import (
	"context"
	"reflect"
	"slices"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/preflux/preflux/kube/internal/cluster"
	"github.com/preflux/preflux/kube/internal/cluster/crd"
	"github.com/preflux/preflux/kube/internal/cluster/dryrun"
	"github.com/preflux/preflux/kube/internal/diff"
	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/secrecy/mask"
)

// objectsAtOnce bounds one owner's goroutines. The client bounds the requests.
const objectsAtOnce = 32

// A method is one of Flux's ways to apply objects.
type method struct {
	apply func(ctx context.Context, t dryrun.Target, m *manifest, live *unstructured.Unstructured) (dryrun.Result, error)
	// skips, if set, returns the marker that keeps an object from being applied, or "".
	skips func(desired, live *unstructured.Unstructured) string
	// incidental is set if the owner makes the objects without owning them.
	incidental bool
	// unattended is set if it only looks at them.
	unattended bool
}

// applyStage judges the objects of one stage, and lets later stages see its definitions.
func (e *evaluation) applyStage(ctx context.Context, stage int, manifests []*manifest, how method) error {
	effects := make([]*effect, len(manifests))
	tasks, ctx := errgroup.WithContext(ctx)
	tasks.SetLimit(objectsAtOnce)
	for i, m := range manifests {
		ef := &effect{key: key{e.site.host, flux.IDOf(m.Real)}, owner: e.owner.ID, manifest: m, stage: stage, incidental: how.incidental, unattended: how.unattended}
		ef.resource.GroupVersionKind = m.Real.GroupVersionKind()
		effects[i] = ef
		tasks.Go(func() error { return contained(func() error { return e.apply(ctx, ef, how) }) })
	}
	if err := tasks.Wait(); err != nil {
		return err
	}
	for _, ef := range effects {
		switch {
		case ef.refused && (ef.IsOwner() || ef.Group == flux.SourceGroup):
			e.unrendered = true // What would have come of it is not known.
		case ef.result.Real == nil && !ef.refused:
		case ef.GroupKind == flux.CRDKind:
			e.own[definitionOf(ef.host, definedKind(ef.manifest.Real))] = ef
		case ef.GroupKind == flux.NamespaceKind:
			e.own[ef.key] = ef
		}
	}
	e.effects = append(e.effects, effects...)
	return nil
}

// apply fills in what happens to one object. It fails only on a passing fault.
func (e *evaluation) apply(ctx context.Context, ef *effect, how method) error {
	live, err := e.judge(ctx, ef, how)
	if fault.Is(err, fault.Unverified) {
		e.guess(ef, live, fault.Of(err))
	} else if err != nil {
		return err
	}
	e.lint(ef)
	if ef.GroupKind == flux.SecretKind {
		ef.secret = e.secretState(ef, live)
	}
	return nil
}

// judge returns the live object, if it got as far as reading it.
func (e *evaluation) judge(ctx context.Context, ef *effect, how method) (live *unstructured.Unstructured, err error) {
	m := ef.manifest
	var t dryrun.Target
	obstacle, err := e.findKind(ctx, ef, &t)
	if obstacle == nil && err == nil {
		if ef.resource = t.Resource; !t.Resource.Namespaced {
			ef.Namespace = ""
		}
		if live, err = e.liveObject(ctx, ef, t, true); err != nil {
			ef.unread = true
			return nil, err
		}
	}
	if live != nil && !ef.incidental {
		if former := flux.OwnerIn(live.GetLabels()); former != e.owner.ID {
			ef.formerOwner = former
		}
	}
	switch marker := how.skip(m, live); {
	case m.err != nil:
		ef.refused = true
		e.report(placed(m.err, e.merge.inRepo), ef)
		return live, nil
	case e.undecrypted(ef):
		return live, nil
	case marker != "":
		ef.skipped = true
		if base := e.baseOf(ef); base == nil && live == nil || base != nil && !sameContent(base, m) {
			e.note(Fact{Kind: EditSkipped, Subject: marker}, ef)
		}
		return live, nil
	}
	if obstacle == nil && err == nil {
		obstacle, err = e.findNamespace(ctx, ef, &t, live)
	}
	switch {
	case err != nil:
		return live, err
	case obstacle != nil:
		e.refuse(ef, *obstacle, nil)
		return live, nil
	case m.blind:
		return live, e.blindLimit()
	}
	return e.dryRun(ctx, ef, t, live, how)
}

// dryRun has an object applied over its live form. If that has changed since
// it was read, the difference would pass for a change, so it is read again.
func (e *evaluation) dryRun(ctx context.Context, ef *effect, t dryrun.Target, live *unstructured.Unstructured, how method) (*unstructured.Unstructured, error) {
	const attempts = 3
	for attempt := 1; ; attempt++ {
		result, err := e.asFlux(ctx, ef, t, func(t dryrun.Target) (dryrun.Result, error) { return how.apply(ctx, t, ef.manifest, live) })
		if err != nil {
			return live, err
		}
		if attempt < attempts && len(result.Fields) > 0 && !result.Recreated && result.After.GetResourceVersion() != live.GetResourceVersion() {
			if live, err = e.liveObject(ctx, ef, t, false); err != nil {
				return nil, err
			}
			continue
		}
		if e.admittedLater(ef, result.Refusal) {
			result = dryrun.Result{After: ef.manifest.Real, BySchema: true, Recreated: result.Recreated}
		}
		e.interpret(ef, live, result)
		return live, nil
	}
}

func (how method) skip(m *manifest, live *unstructured.Unstructured) string {
	if how.skips == nil {
		return ""
	}
	return how.skips(m.Real, live)
}

func (e *evaluation) liveObject(ctx context.Context, ef *effect, t dryrun.Target, listedWillDo bool) (*unstructured.Unstructured, error) {
	resource := t.Resource
	if t.NewKind {
		var served bool
		if resource, served = e.site.catalog.Preferred(ef.GroupKind); !served {
			return nil, nil
		}
	}
	if resource.Namespaced && ef.Namespace == "" {
		return nil, nil
	}
	var live *unstructured.Unstructured
	var err error
	if listedWillDo {
		live = e.fromList(ctx, resource, ef.ID)
	}
	if live == nil {
		live, err = e.site.client.Get(ctx, resource, ef.Namespace, ef.Name)
	}
	if live != nil {
		live.SetGroupVersionKind(t.Resource.GroupVersionKind) // As a CRD without a conversion webhook converts it.
	}
	if cluster.Refusal(err) && !cluster.Denied(err) {
		return nil, fault.Unverifiedf("the server will not show the live objects")
	}
	return live, unlessDenied(err, resource)
}

// interpret turns the result of a dry run into an effect, and into facts.
func (e *evaluation) interpret(ef *effect, live *unstructured.Unstructured, result dryrun.Result) {
	if ef.verified = byServer; result.BySchema {
		ef.verified = bySchema
	}
	if result.Forced != nil {
		fact := Fact{Kind: ForceDeletes, Detail: e.told(ef, result.Forced, live)}
		if result.Refusal != nil {
			fact.Subject = "refused"
		}
		e.note(fact, ef)
	}
	if result.Refusal != nil {
		e.refusedBy(ef, live, result)
		return
	}
	if result.After == nil {
		return
	}
	ef.fields = result.Fields
	switch {
	case live == nil:
		ef.action = Create
	case result.Recreated:
		ef.action, ef.deleted = Recreate, live
		// A new object has no defaults yet, so only what Git no longer sets counts as removed.
		ef.fields = slices.DeleteFunc(ef.fields, func(field diff.Field) bool {
			return field.After == nil && !e.baseHas(ef, field.Path)
		})
	case len(ef.fields) > 0:
		ef.action = Update
	case !ef.incidental && !flux.SameOwner(live, result.After):
		ef.action = Adopt
	}
	if ef.action != "" {
		e.settleCause(ef)
		ef.become(mask.Carry(result.After, ef.manifest.Object, suspectIn(ef.ID)...))
		if ef.GroupKind == flux.CRDKind && live != nil {
			ef.narrows, ef.summary = crd.Narrows(live, result.After), crd.Summary(live, result.After)
		}
	}
	if result.Ignored && !sameContent(e.baseOf(ef), ef.manifest) && ef.action == "" {
		e.note(Fact{Kind: EditSkipped, Subject: "spec.ignore"}, ef)
	}
	e.noteWarnings(ef, result.Warnings)
	if live != nil && !ef.incidental && !result.Recreated {
		e.noteTakeover(ef, live, result)
	}
}

// guess fills in an effect that cannot be judged. A new object is certainly
// created, and one whose manifest changes is followed as Git has it.
func (e *evaluation) guess(ef *effect, live *unstructured.Unstructured, limit *fault.Error) {
	m := ef.manifest
	if m.blind && e.merge.wrongKey() {
		ef.unjudged = true // The owner fails on that.
	} else {
		e.report(limit, ef)
	}
	ef.verified, ef.blind = notVerified, m.blind
	_, name := m.Names()
	switch base := e.baseOf(ef); {
	case m.blind && name != ef.Name: // Its real name is not known.
	case live == nil && (!ef.unread || base == nil):
		ef.action = Create
		e.settleCause(ef)
		ef.become(m.Object)
	case !sameContent(base, m):
		ef.become(m.Object)
	}
}

func (e *evaluation) blindLimit() error {
	if f := e.merge.keyFault; f != nil {
		return &fault.Error{Class: fault.Unverified, Message: f.Message, Hint: f.Hint}
	}
	return fault.Unverifiedf("some values are encrypted to a key that preflux lacks")
}

// settleCause decides whether a change is drift.
func (e *evaluation) settleCause(ef *effect) {
	ef.drift = (sameContent(e.baseOf(ef), ef.manifest) || e.unchangedRelease) && !e.setsOff
}

// baseOf returns the manifest of an effect's object on the base, or nil.
func (v *verdict) baseOf(ef *effect) *manifest {
	if ef.base == nil {
		ef.base = v.base().find(ef.ID)
	}
	return ef.base
}

func (e *evaluation) baseHas(ef *effect, path diff.Path) bool {
	base := e.baseOf(ef)
	if base == nil {
		return false
	}
	_, has := path.Get(base.Real.Object)
	return has
}

func sameContent(base, merge *manifest) bool {
	return base != nil && base.err == nil && reflect.DeepEqual(base.Real.Object, merge.Real.Object)
}

// lens returns the lens through which an effect's object is shown.
func (v *verdict) lens(r *run, ef *effect) *mask.Lens {
	var forms []mask.Object
	for _, m := range []*manifest{v.baseOf(ef), ef.manifest, ef.former} {
		if m != nil {
			forms = append(forms, m.Object)
		}
	}
	lens := mask.NewLens(forms...)
	lens.LiveValues = r.request.ShowLiveValues
	return lens
}
