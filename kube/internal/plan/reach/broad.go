package reach

import (
	"cmp"
	"context"
	"reflect"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/preflux/preflux/kube/internal/cluster"
	"github.com/preflux/preflux/kube/internal/cluster/rbac"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/effect"
	"github.com/preflux/preflux/kube/internal/plan/overlay"
	"github.com/preflux/preflux/kube/internal/plan/result"
	"github.com/preflux/preflux/kube/internal/plan/rights"
	"github.com/preflux/preflux/kube/internal/plan/view"
)

// broadChanges reach owners through the objects that they hold, their controller, their rights or what they fail on.
type broadChanges struct {
	env *view.Env
	// controllers holds the controllers whose version or flags change, by name.
	controllers map[string]bool
	// deleted holds the objects that go.
	deleted map[flux.ID]bool
	// bereft holds the owners that the labels of those objects name.
	bereft map[flux.ID]bool
	// kinds holds those whose schema narrows or goes, or that may name a class that goes.
	kinds map[schema.GroupKind]bool
	// rights holds the roles and bindings that are edited or deleted.
	rights map[flux.ID]bool
	// cleared holds the obstacles that the changes may take away.
	cleared []flux.Obstacle
}

// usersOfClass holds the built-in kinds that may name each kind of class.
var usersOfClass = map[schema.GroupKind][]schema.GroupKind{
	flux.StorageClassKind:  {flux.ClaimKind, flux.StatefulSetKind},
	flux.IngressClassKind:  {flux.IngressKind},
	flux.PriorityClassKind: flux.WorkloadKinds,
	flux.RuntimeClassKind:  flux.WorkloadKinds,
}

func broadChangesIn(env *view.Env, o *overlay.Overlay) broadChanges {
	b := broadChanges{env, map[string]bool{}, map[flux.ID]bool{}, map[flux.ID]bool{}, map[schema.GroupKind]bool{}, map[flux.ID]bool{}, nil}
	if env.Mode.Bootstraps() {
		return b
	}
	for _, kind := range flux.OwnerKinds {
		name := kind.Controller
		b.controllers[name] = !reflect.DeepEqual(env.ControllerAfter(name, o.Changes(effect.Controller(name))), env.Flux.Controllers[name])
	}
	for _, e := range o.Changed() {
		if e.Host != "" {
			continue
		}
		b.cleared = append(b.cleared, obstaclesClearedBy(e)...)
		if e.Group == rbacv1.GroupName && e.Action != result.Create && e.Action != result.Adopt {
			b.rights[e.ID] = true
		}
		if e.GroupKind == flux.CRDKind && (e.Narrows || e.Action == result.Delete) {
			b.kinds[flux.DefinedKind(e.Live)] = true
		}
		if e.Action == result.Delete {
			if b.deleted[e.ID] = true; e.Live != nil {
				b.bereft[flux.OwnerIn(e.Live.GetLabels())] = true
			}
			for _, kind := range usersOfClass[e.GroupKind] {
				b.kinds[kind] = true
			}
		}
	}
	return b
}

// obstaclesClearedBy returns what the API server refuses something for because of an effect's object, or for want of it.
// An owner that fails on that may succeed at its next try, and then applies all that it has held back.
func obstaclesClearedBy(e *effect.Effect) []flux.Obstacle {
	gone := e.Action == result.Delete
	switch {
	case e.Action == result.Adopt:
		return nil
	case e.GroupKind == flux.CRDKind && !gone:
		return []flux.Obstacle{flux.KindObstacle(flux.DefinedKind(e.After.Real))}
	case e.GroupKind == flux.NamespaceKind && e.Action == result.Create:
		return []flux.Obstacle{flux.NamespaceObstacle(e.Name)}
	case e.Group == rbacv1.GroupName && !gone:
		return []flux.Obstacle{flux.LackOfRights}
	case e.Action == result.Create:
		return nil
	case e.GroupKind == flux.ServiceKind && freesPort(e):
		return []flux.Obstacle{flux.TakenPort}
	case e.GroupKind == flux.StorageClassKind:
		return []flux.Obstacle{flux.FixedSize}
	case e.Group == admissionv1.GroupName:
		return []flux.Obstacle{flux.Admission}
	case e.Group == "" && e.Kind == "ResourceQuota":
		return []flux.Obstacle{flux.QuotaObstacle(e.Name)}
	case e.Group == "" && e.Kind == "LimitRange":
		return []flux.Obstacle{flux.LimitRanges}
	default:
		return nil
	}
}

func freesPort(service *effect.Effect) bool {
	kept := cluster.NodePorts(service.After.Real)
	for port := range cluster.NodePorts(service.Live) {
		if kept[port] == nil {
			return true
		}
	}
	return false
}

func (b broadChanges) reaches(ctx context.Context, candidate *flux.Owner) bool {
	controller := candidate.Kind().Controller
	if b.controllers[controller] || candidate.Remote {
		return b.controllers[controller]
	}
	if len(b.deleted)+len(b.kinds) > 0 && slices.ContainsFunc(candidate.Inventory(), func(entry flux.Entry) bool {
		return b.deleted[entry.ID] || b.kinds[entry.GroupKind] || b.deleted[flux.NewID(flux.NamespaceKind, "", entry.Namespace)]
	}) {
		return true
	}
	if candidate.LacksInventory && b.reachesByLabels(ctx, candidate) {
		return true
	}
	if slices.ContainsFunc(candidate.HealthChecks, func(id flux.ID) bool { return b.deleted[id] }) ||
		slices.ContainsFunc(candidate.Obstacles, func(o flux.Obstacle) bool { return slices.Contains(b.cleared, o) }) {
		return true
	}
	account := rbac.Account{Namespace: candidate.ID.Namespace, Name: cmp.Or(candidate.Account, b.env.Flux.Controllers[controller].DefaultAccount)}
	return len(b.rights) > 0 && account.Name != "" && rights.MayLose(ctx, b.env.Flux.Local, account, b.rights)
}

// reachesByLabels stands in for a release's inventory. Objects that cannot be listed may be its own.
func (b broadChanges) reachesByLabels(ctx context.Context, release *flux.Owner) bool {
	for kind := range b.kinds {
		objects, err := b.env.Flux.Local.List(ctx, kind, "")
		if err != nil || slices.ContainsFunc(objects, func(object *unstructured.Unstructured) bool {
			return flux.Labelled(object.GetLabels(), flux.HelmReleaseKind) == release.ID
		}) {
			return true
		}
	}
	return b.bereft[release.ID] || b.deleted[flux.NewID(flux.NamespaceKind, "", release.TargetNamespace)]
}
