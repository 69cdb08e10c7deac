// Package references finds the objects that will lack something that they name, and the Services that will select no Pod.
package references

import (
	"cmp"
	"context"
	"slices"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/preflux/preflux/kube/fact"
	"github.com/preflux/preflux/kube/internal/cluster/live"
	"github.com/preflux/preflux/kube/internal/cluster/makers"
	"github.com/preflux/preflux/kube/internal/cluster/refs"
	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/after"
	"github.com/preflux/preflux/kube/internal/plan/effect"
	"github.com/preflux/preflux/kube/internal/plan/result"
)

// effectsAtOnce bounds the goroutines that wait for the server.
const effectsAtOnce = 16

// Check is an [after.Check]. It starts from each object that changes: it looks up
// what that names and, if it takes something away, who names that.
func Check(ctx context.Context, c *after.Cluster) ([]after.Finding, error) {
	unrendered := map[flux.ID]bool{}
	for _, v := range c.Outcome.Verdicts {
		if v.Unrendered {
			unrendered[v.Owner.ID] = true
		}
	}
	var causes []cause
	for v, e := range c.Effects(func(e *effect.Effect) bool { return e.Changes() || c.Env.Mode.Audit }) {
		causes = append(causes, cause{c, v.Identity.Cluster, v, e, unrendered})
	}
	gaps, errs := make([][]gap, len(causes)), make([]error, len(causes))
	var tasks errgroup.Group
	tasks.SetLimit(effectsAtOnce)
	for i, cause := range causes {
		tasks.Go(func() error {
			errs[i] = fault.RecoverPanic(func() (err error) {
				gaps[i], err = cause.gaps(ctx)
				return err
			})
			return nil
		})
	}
	_ = tasks.Wait() // The errors are in errs.

	var findings []after.Finding
	for i, err := range errs {
		if fault.Is(err, fault.Temporary) {
			return nil, err
		}
		if fault.Is(err, fault.Unverified) && causes[i].effect.Status != effect.Unjudged {
			findings = append(findings, after.Unverified(err, causes[i].verdict, causes[i].effect))
		}
	}
	told := map[gapKey]bool{}
	for _, g := range slices.Concat(gaps...) {
		if told[g.key()] {
			continue
		}
		told[g.key()] = true
		finding, err := g.finding(ctx)
		if err != nil {
			return findings, err
		}
		findings = append(findings, finding)
	}
	return findings, nil
}

// A cause is an effect that may leave a reference without its target.
type cause struct {
	cluster *after.Cluster
	on      *live.Cluster
	verdict *effect.Verdict
	effect  *effect.Effect
	// unrendered holds the owners that may do more than their effects show.
	unrendered map[flux.ID]bool
}

// A gap is something that an object will lack.
type gap struct {
	cause
	kind fact.Kind
	// user is the object that names it, as it is afterwards.
	user *unstructured.Unstructured
	// ref is zero for a selector, and has no part if the whole target is missing.
	ref refs.Reference
	old bool
}

type gapKey struct {
	user   effect.Key
	target flux.ID
	part   any
}

func (g gap) key() gapKey { return gapKey{g.keyOf(flux.IDOf(g.user)), g.ref.Target, g.ref.Part} }

func (c cause) keyOf(id flux.ID) effect.Key { return effect.Key{Host: c.on.Host, ID: id} }

func (c cause) gaps(ctx context.Context) ([]gap, error) {
	var gaps []gap
	for _, find := range []func(context.Context) ([]gap, error){c.ownGaps, c.usersGaps, c.emptiedServices} {
		found, err := find(ctx)
		if gaps = append(gaps, found...); err != nil {
			return gaps, err
		}
	}
	return gaps, nil
}

// ownGaps returns what the changed object itself will lack.
func (c cause) ownGaps(ctx context.Context) ([]gap, error) {
	e := c.effect
	if !e.Declares() || e.Action == result.Delete || !c.cluster.Env.Mode.Audit && !e.Alters(effect.InSpec()) {
		return nil, nil
	}
	user := cmp.Or(e.After.Real, e.Live)
	return c.gapsAmong(ctx, user, refs.Of(user))
}

// usersGaps returns what other objects will lack because of the change.
func (c cause) usersGaps(ctx context.Context) (gaps []gap, err error) {
	lost, err := c.lost(ctx)
	if err != nil {
		return nil, err
	}
	for _, target := range lost {
		local, everywhere := refs.Users(target.GroupKind)
		users, err := c.list(ctx, c.cluster, target.Namespace, local, everywhere)
		if err != nil {
			return gaps, err
		}
		for _, user := range users {
			if metav1.GetControllerOf(user) != nil {
				continue // Its controller may rewrite it.
			}
			found, err := c.gapsAmong(ctx, user, slices.DeleteFunc(refs.Of(user), func(ref refs.Reference) bool { return ref.Target != target }))
			if gaps = append(gaps, found...); err != nil {
				return gaps, err
			}
		}
	}
	return gaps, nil
}

// lost returns the objects that the effect takes away, in whole or in part.
func (c cause) lost(ctx context.Context) ([]flux.ID, error) {
	e := c.effect
	if e.Live == nil || !e.Changes() || c.isDeleted(flux.NewID(flux.NamespaceKind, "", e.Namespace)) && e.GroupKind != flux.ServiceKind && e.GroupKind != refs.GatewayKind {
		return nil, nil
	}
	var lost []flux.ID
	if e.Action == result.Delete || refs.Loses(e.Live, e.After.Real) {
		lost = append(lost, e.ID)
	}
	if flux.BuiltIn(e.Live.GroupVersionKind()) != nil {
		return lost, nil
	}
	for _, name := range makers.Inputs(e.Live) {
		id := flux.NewID(flux.SecretKind, e.Namespace, name)
		if !stopsMaking(e, id) {
			continue
		}
		secret, err := c.on.Get(ctx, id)
		if err != nil {
			return nil, err
		}
		if secret != nil && c.goesWithMaker(c.cluster, secret) {
			lost = append(lost, id)
		}
	}
	return lost, nil
}

func (c cause) isDeleted(id flux.ID) bool {
	return slices.ContainsFunc(c.cluster.Changes(effect.On(c.keyOf(id))), func(e *effect.Effect) bool { return e.Action == result.Delete })
}

// gapsAmong returns those of an object's references that will not be met.
func (c cause) gapsAmong(ctx context.Context, user *unstructured.Unstructured, references []refs.Reference) (gaps []gap, err error) {
	if len(references) == 0 || user.GetNamespace() == "" || c.isUnsure(flux.IDOf(user)) || c.mayBeRewritten(user) {
		return nil, nil
	}
	for _, ref := range references {
		g := gap{cause: c, user: user, ref: ref}
		if g.kind, err = c.lack(ctx, c.cluster, ref); err != nil {
			return gaps, err
		}
		if g.kind == fact.None {
			continue
		}
		if g.old, err = c.lackedBefore(ctx, flux.IDOf(user), ref); err != nil {
			return gaps, err
		}
		if g.kind != fact.PartMissing {
			g.ref.Part = nil
		}
		gaps = append(gaps, g)
	}
	return gaps, nil
}

// lackedBefore reports whether an object has the same unmet reference without the change.
func (c cause) lackedBefore(ctx context.Context, id flux.ID, ref refs.Reference) (bool, error) {
	before := c.cluster.Before()
	user, err := before.Get(ctx, c.on, id)
	if err != nil || !slices.ContainsFunc(refs.Of(user), ref.Same) {
		return false, err
	}
	lack, err := c.lack(ctx, before, ref)
	return lack != fact.None, err
}

// isUnsure reports whether an owner declares an object, and preflux cannot tell what becomes of it.
func (c cause) isUnsure(id flux.ID) bool {
	return slices.ContainsFunc(c.cluster.Overlay.Declared(c.keyOf(id)), func(e *effect.Effect) bool { return e.Status == effect.Refused || e.MadeUp() })
}

// mayBeRewritten reports whether an object stays as it is only because its owner could not be rendered.
func (c cause) mayBeRewritten(object *unstructured.Unstructured) bool {
	return c.unrendered[flux.OwnerIn(object.GetLabels())] && len(c.cluster.Overlay.Declared(c.keyOf(flux.IDOf(object)))) == 0
}

// list returns the objects of some kinds in one namespace, and those of others in all.
func (c cause) list(ctx context.Context, side *after.Cluster, namespace string, local, everywhere []schema.GroupKind) (objects []*unstructured.Unstructured, err error) {
	for i, kind := range slices.Concat(local, everywhere) {
		if i == len(local) {
			namespace = ""
		}
		found, err := side.List(ctx, c.on, kind, namespace)
		if err != nil {
			return nil, err
		}
		objects = append(objects, found...)
	}
	return objects, nil
}
