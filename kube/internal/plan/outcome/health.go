package outcome

import (
	"cmp"
	"context"
	"slices"

	"github.com/preflux/preflux/kube/fact"
	"github.com/preflux/preflux/kube/internal/diff"
	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/effect"
	"github.com/preflux/preflux/kube/internal/plan/order"
	"github.com/preflux/preflux/kube/internal/plan/result"
	"github.com/preflux/preflux/kube/internal/secrecy/redact"
)

// checkHealth fails the owners whose health checks name an object that will not exist, since they are certain to time out.
func (r *resolver) checkHealth(ctx context.Context) (err error) {
	for _, v := range r.Verdicts {
		err = cmp.Or(err, r.checkHealthOf(ctx, v))
	}
	return err
}

func (r *resolver) checkHealthOf(ctx context.Context, v *effect.Verdict) error {
	if v.Outcome != result.Applied || v.Owner.Wait { // With wait, the controller ignores the list.
		return nil
	}
	on := v.Identity.Cluster
	for i, id := range v.Owner.HealthChecks {
		resource, served := on.Catalog.Preferred(id.GroupKind)
		if served && !resource.Namespaced {
			id.Namespace = ""
		}
		key := effect.Key{Host: on.Host, ID: id}
		if id == v.Owner.ID || len(r.Overlay.Declared(key)) > 0 || len(r.Overlay.Declared(effect.Key{Host: on.Host, ID: flux.NewID(id.GroupKind, "", id.Name)})) > 0 {
			continue
		}
		note := result.Note{Kind: fact.HealthCheckMissing, Subject: redact.Int(i), Other: r.nameOfCheck(v, i)}
		current := r.live[v.Owner.ID]
		wasChecked := current != nil && slices.Contains(current.HealthChecks, v.Owner.HealthChecks[i])
		switch changes := r.Overlay.Changes(effect.On(key)); {
		case len(changes) > 0 && changes[0].Action != result.Delete:
			continue
		case len(changes) > 0:
			note.Other, note.OnBase = redact.Object(id), wasChecked && changes[0].Drift
		case served && resource.Namespaced && id.Namespace == "":
			note.OnBase, note.Hint = wasChecked, redact.Sprintf("Give spec.healthChecks[%s] a namespace, because Flux has no default for it.", note.Subject)
		default:
			object, err := on.Get(ctx, id)
			if fault.Is(err, fault.Temporary) {
				return err
			}
			if object != nil || err != nil || r.mayBeMade(id) {
				continue // Whether it becomes healthy is not predicted.
			}
			note.OnBase = wasChecked
		}
		v.Fail(order.Ready)
		v.Add(note, nil)
	}
	return nil
}

// nameOfCheck returns the object that a health check names. Its parts are values of the owner's manifest.
func (r *resolver) nameOfCheck(v *effect.Verdict, i int) redact.Text {
	id, lens := v.Owner.HealthChecks[i], redact.NewLens(v.Owner.ID)
	if declarers := r.Overlay.Declared(effect.Key{ID: v.Owner.ID}); len(declarers) > 0 {
		lens = declarers[0].Lens(nil)
	}
	part := func(key, value string) redact.Text {
		return lens.Value(diff.Keys("spec", "healthChecks").To(diff.Step{InList: true, Index: i}).To(diff.Step{Key: key}), value)
	}
	if id.Namespace == "" {
		return redact.Sprintf("%s/%s", redact.Kind(id.GroupKind), part("name", id.Name))
	}
	return redact.Sprintf("%s/%s/%s", redact.Kind(id.GroupKind), part("namespace", id.Namespace), part("name", id.Name))
}

// madeByControllers holds the kinds that Kubernetes, Flux and common operators make from built-in objects and their own.
var madeByControllers = []string{"Pod", "ReplicaSet", "Job", "PersistentVolumeClaim", "PersistentVolume", "Endpoints", "Certificate", "HelmChart", "ExternalArtifact"}

// mayBeMade reports whether an object that no owner declares may still come of the change.
func (r *resolver) mayBeMade(id flux.ID) bool {
	return slices.Contains(madeByControllers, id.Kind) ||
		len(r.Overlay.Suppliers()) > 0 ||
		slices.ContainsFunc(r.Overlay.Changed(), func(e *effect.Effect) bool {
			return e.Action != result.Delete && !e.IsFlux() && e.GroupKind != flux.CRDKind && flux.BuiltIn(e.Resource.GroupVersionKind) == nil
		})
}
