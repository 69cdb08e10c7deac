package resourceset

import (
	"context"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/preflux/preflux/kube/fact"
	"github.com/preflux/preflux/kube/internal/cluster"
	"github.com/preflux/preflux/kube/internal/cluster/rbac"
	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/apply"
	"github.com/preflux/preflux/kube/internal/plan/effect"
	"github.com/preflux/preflux/kube/internal/plan/overlay"
	"github.com/preflux/preflux/kube/internal/plan/result"
	"github.com/preflux/preflux/kube/internal/plan/rights"
	"github.com/preflux/preflux/kube/internal/plan/view"
	"github.com/preflux/preflux/kube/internal/secrecy/redact"
)

// checkRequired has the set wait if an object that dependsOn names will not exist.
func checkRequired(ctx context.Context, a *apply.Applier) error {
	if _, err := a.View.Spec(ctx, a.Owner()); err != nil { // The ledger must learn what is secret in the names.
		return err
	}
	env := a.View.Env
	for _, id := range a.Verdict.Owner.Requires {
		exists, err := willExist(ctx, a.View, id)
		switch {
		case fault.Is(err, fault.Unverified):
			note := result.NoteOf(fault.Of(err))
			note.Items = redact.Objects(id)
			a.Note(note, nil)
		case err != nil:
			return err
		case !exists:
			existed, _ := willExist(ctx, view.OfLive(env), id) // It has answered before.
			current := env.Flux.Owners[a.Owner()]
			a.Verdict.Blocked = true
			a.Note(result.Note{
				Kind: fact.DependencyMissing, Subject: redact.Object(id),
				OnBase: !existed && current != nil && slices.Contains(current.Requires, id),
			}, nil)
		}
	}
	return nil
}

// willExist reports whether an object is there on a view's side. If a controller may yet make it, that is a lasting limit.
func willExist(ctx context.Context, v *view.View, id flux.ID) (bool, error) {
	if resource, served := v.Env.Flux.Local.Catalog.Preferred(id.GroupKind); served && !resource.Namespaced {
		id.Namespace = ""
	} else if served && id.Namespace == "" {
		return false, nil // The operator does not fill in the set's own namespace.
	}
	object, err := v.Object(ctx, id)
	switch {
	case cluster.Refusal(err): // No object can have that name.
		return false, nil
	case object != nil || err != nil || v.Changed(id) != nil:
		return object != nil, err
	case v.Env.Mode.Bootstraps() && comesWithBootstrap(v.Env, id):
		return true, nil
	case v.Env.Mode.Bootstraps() && id.GroupKind == flux.SecretKind, len(v.Lookup(effect.MakersOf(id.Namespace, id.Name))) > 0,
		len(v.Overlay.Declared(effect.Key{ID: id})) > 0, v.AnySupplier(func(s overlay.Supplier) bool { return s.Operator || v.MayComeFrom(s) }):
		return false, fault.Unverifiedf("its dependencies do not exist yet, and may come from something that preflux could not render")
	}
	return false, nil
}

func comesWithBootstrap(env *view.Env, id flux.ID) bool {
	_, group, _ := strings.Cut(id.Name, ".")
	return id.GroupKind == flux.CRDKind && env.ComesWithCluster(schema.GroupKind{Group: group}) ||
		id.GroupKind == flux.DeploymentKind && flux.IsController(id.Name)
}

// checkReadable fails if the set's account may not read an object that the set takes data from.
func checkReadable(ctx context.Context, a *apply.Applier, sources []source) error {
	identity := a.Verdict.Identity
	if identity.IsPreflux() {
		return nil
	}
	for _, s := range sources {
		resource, _ := identity.Cluster.Catalog.Preferred(s.GroupKind)
		allowed, err := identity.Client().May(ctx, "get", resource, s.Namespace, s.Name)
		if cluster.Refusal(err) {
			return nil // The dry runs report that preflux may not impersonate it.
		}
		if err != nil {
			return err
		}
		change, err := rights.Compare(ctx, a.View, identity, s.Namespace, rbac.Request{Verb: "get", Resource: resource.Name, Name: s.Name})
		if fault.Is(err, fault.Temporary) {
			return err
		}
		if !change.Gains && (!allowed || change.Loses) {
			a.Report(fault.Failf("its service account may not read %s", s.shown).Fix("Give the account the right to get it."), nil)
		}
	}
	return nil
}
