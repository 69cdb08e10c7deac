package kube

import (
	"cmp"
	"context"
	"slices"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/secrecy/mask"
)

// pruneStage comes after every apply.
const pruneStage = flux.LastStage + 1

// prune deletes those of an owner's earlier objects that it no longer declares.
// removal is the effect that deletes the owner itself, if that is the cause.
func (e *evaluation) prune(ctx context.Context, earlier []flux.Entry, removal *effect) error {
	declared := make(map[flux.ID]bool, len(e.effects))
	for _, ef := range e.effects {
		if ef.incidental && events(ef.manifest) != "" && !runsAfterwards(ef.manifest) {
			continue // A hook that was an ordinary object is made, and then pruned as one.
		}
		declared[ef.ID] = true
		if ef.resource.Name == "" { // Its kind is unknown, and so is its scope.
			declared[flux.NewID(ef.GroupKind, "", ef.Name)] = true
		}
	}
	earlier = slices.DeleteFunc(earlier, func(entry flux.Entry) bool { return declared[entry.ID] })
	slices.SortFunc(earlier, func(a, b flux.Entry) int { return a.Compare(b.ID) })

	stale := make([]*effect, len(earlier))
	tasks, ctx := errgroup.WithContext(ctx)
	tasks.SetLimit(objectsAtOnce)
	for i, entry := range earlier {
		tasks.Go(func() error {
			return contained(func() (err error) {
				stale[i], err = e.pruneOne(ctx, entry, removal)
				return err
			})
		})
	}
	err := tasks.Wait()
	stale = slices.DeleteFunc(stale, func(ef *effect) bool { return ef == nil })
	e.effects = append(slices.DeleteFunc(e.effects, func(hook *effect) bool {
		return hook.incidental && !hook.refused && slices.ContainsFunc(stale, func(ef *effect) bool { return ef.ID == hook.ID })
	}), stale...)
	return err
}

// pruneOne returns the deletion of a stale object, or nil if it is gone or spared.
func (e *evaluation) pruneOne(ctx context.Context, entry flux.Entry, removal *effect) (*effect, error) {
	resource, served := e.site.catalog.Find(entry.WithVersion(entry.Version))
	if !served {
		if resource, served = e.site.catalog.Preferred(entry.GroupKind); !served {
			return nil, nil
		}
	}
	ef := &effect{key: key{e.site.host, entry.ID}, owner: e.owner.ID, resource: resource, stage: pruneStage, verified: byServer}
	live, err := e.site.client.Get(ctx, resource, entry.Namespace, entry.Name)
	if err = unlessDenied(err, resource); fault.Is(err, fault.Unverified) {
		e.report(fault.Of(err), ef)
		return nil, nil
	}
	if err != nil || live == nil || live.GetDeletionTimestamp() != nil || !e.uninstalls && !flux.Prunes(e.owner.ID, live) {
		return nil, err
	}
	if e.baseOf(ef) == nil && e.explainName(ef) {
		return nil, nil
	}
	if allowed, err := e.mayDelete(ctx, ef); !allowed {
		return nil, err
	}
	*ef = ef.deleting(live)
	if ef.drift = e.base() != nil && ef.base == nil && !e.setsOff; removal != nil {
		ef.drift = removal.drift
	}
	e.noteUnfollowed(ef)
	return ef, nil
}

// explainName deals with a stale object that the base does not declare by that
// name. The name may have been made of an earlier secret, as its siblings' are
// of today's. It reports whether the object may well be one that is still
// declared, and whose real name is unknown for want of a key.
func (e *evaluation) explainName(ef *effect) (stays bool) {
	like := func(built *build) *manifest {
		for _, m := range built.all() {
			if _, masked := m.Names(); m.Real.GetKind() == ef.Kind && mask.Matches(masked, ef.Name) {
				e.names.hide(ef.ID, masked)
				return m
			}
		}
		return nil
	}
	if m := like(e.merge); m != nil {
		return m.blind
	}
	if m := like(e.base()); m != nil && m.blind {
		ef.base = m
	}
	if e.base() == nil && e.mayNameSecrets() {
		e.names.hide(ef.ID, e.plainWords().Show(ef.Name))
	}
	e.names.distrust(ef.ID)
	return false
}

// plainWords returns the words that the plan shows anyway, in the names of the owner and its objects.
func (e *evaluation) plainWords() mask.Words {
	known := mask.Words{}
	known.Add(e.names.owner(e.owner.ID))
	for _, m := range e.merge.all() {
		known.Add(e.names.owner(flux.IDOf(m.Real)))
	}
	return known
}

// mayNameSecrets reports whether the live owner may have made names of secrets.
func (e *evaluation) mayNameSecrets() bool {
	live := e.owners[e.owner.ID]
	if live == nil || live.ID.GroupKind == flux.KustomizationKind {
		return live != nil && e.mayPassSecrets(live.ID)
	}
	return e.owners[live.Parent] != nil && e.mayPassSecrets(live.Parent) ||
		slices.ContainsFunc(live.Inputs, func(id flux.ID) bool { return id.GroupKind == flux.SecretKind })
}

// remove follows the finalizer of an owner that is deleted. That goes by the live spec.
func (e *evaluation) remove(ctx context.Context, removal *effect) error {
	e.outcome = Removed
	id := e.owner.ID
	live, err := e.get(ctx, e.home, id)
	if err != nil || live == nil || e.owner.Suspended {
		return err
	}
	if _, err := e.explain(ctx, live); err != nil { // Its name may come from a secret.
		return err
	}
	earlier, err := e.finalized(ctx, live)
	if fault.Is(err, fault.Failed) {
		return nil // Without its kubeconfig, Flux leaves everything behind.
	}
	if err != nil {
		return err
	}
	return e.prune(ctx, earlier, removal)
}

// finalized returns the objects that deleting a live owner puts up for deletion.
func (e *evaluation) finalized(ctx context.Context, live *unstructured.Unstructured) ([]flux.Entry, error) {
	id := e.owner.ID
	name := cmp.Or(stringAt(live, "spec", "serviceAccountName"), e.controller(id).DefaultAccount)
	if name != "" {
		account, err := e.get(ctx, e.home, flux.NewID(flux.AccountKind, id.Namespace, name))
		if account == nil {
			return nil, err // Flux cannot impersonate it, and leaves everything behind.
		}
	}
	past := e.run.view(&world{live: e.owners}, true)
	if id.GroupKind == flux.HelmReleaseKind {
		hr, err := flux.ReadHelmRelease(live)
		if err == nil {
			e.access, err = past.access(ctx, id, hr.Spec.KubeConfig, name)
		}
		if err != nil {
			return nil, err
		}
		e.site, e.verdict.release = e.access.site, "uninstall"
		objects, err := e.uninstall(ctx, hr, hr)
		return objects.entries(), err
	}
	k, err := flux.ReadKustomization(live)
	if err != nil {
		return nil, err
	}
	policy := k.GetDeletionPolicy()
	if policy == kustomizev1.DeletionPolicyOrphan || policy == kustomizev1.DeletionPolicyMirrorPrune && !k.Spec.Prune {
		return nil, nil
	}
	if e.access, err = past.access(ctx, id, k.Spec.KubeConfig, name); err != nil {
		return nil, err
	}
	e.site = e.access.site
	return e.owners[id].Inventory(), nil
}
