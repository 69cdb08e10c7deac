package reach

import (
	"cmp"
	"context"
	"reflect"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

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
	// kinds holds those whose schema narrows or goes, or that may name a class that goes.
	kinds map[schema.GroupKind]bool
	// rights holds the roles and bindings that are edited or deleted.
	rights map[flux.ID]bool
	// refusals holds words of the refusals that the changes may end.
	refusals []string
}

// usersOfClass holds the built-in kinds that may name each kind of class.
var usersOfClass = map[schema.GroupKind][]schema.GroupKind{
	flux.StorageClassKind:  {flux.ClaimKind, flux.StatefulSetKind},
	flux.IngressClassKind:  {flux.IngressKind},
	flux.PriorityClassKind: flux.WorkloadKinds,
	flux.RuntimeClassKind:  flux.WorkloadKinds,
}

func broadChangesIn(env *view.Env, o *overlay.Overlay) broadChanges {
	b := broadChanges{env, map[string]bool{}, map[flux.ID]bool{}, map[schema.GroupKind]bool{}, map[flux.ID]bool{}, nil}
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
		b.refusals = append(b.refusals, refusalsEndedBy(e)...)
		if e.Group == rbacv1.GroupName && e.Action != result.Create && e.Action != result.Adopt {
			b.rights[e.ID] = true
		}
		if e.GroupKind == flux.CRDKind && (e.Narrows || e.Action == result.Delete) {
			b.kinds[flux.DefinedKind(e.Live)] = true
		}
		if e.Action == result.Delete {
			b.deleted[e.ID] = true
			for _, kind := range usersOfClass[e.GroupKind] {
				b.kinds[kind] = true
			}
		}
	}
	return b
}

// refusalsEndedBy returns words that the API server uses when it refuses something because of an effect's object, or for want of it.
// An owner that fails with those words may succeed at its next try, and then applies all that it has held back.
func refusalsEndedBy(e *effect.Effect) []string {
	gone := e.Action == result.Delete
	switch {
	case e.Action == result.Adopt:
		return nil
	case e.GroupKind == flux.CRDKind && !gone:
		return []string{flux.DefinedKind(e.After.Real).Kind}
	case e.GroupKind == flux.NamespaceKind && e.Action == result.Create:
		return []string{`namespaces "` + e.Name + `" not found`}
	case e.Group == rbacv1.GroupName && !gone:
		return []string{"is forbidden: User", "is forbidden: user"}
	case e.Action == result.Create:
		return nil
	case e.GroupKind == flux.ServiceKind:
		return []string{"is already allocated"}
	case e.GroupKind == flux.StorageClassKind:
		return []string{"must support resize"}
	case e.Group == admissionv1.GroupName:
		return []string{"webhook", "ValidatingAdmissionPolicy"}
	case e.Group == "" && e.Kind == "ResourceQuota":
		return []string{"quota: " + e.Name}
	case e.Group == "" && e.Kind == "LimitRange":
		return []string{" usage per "}
	default:
		return nil
	}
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
	if slices.ContainsFunc(candidate.HealthChecks, func(id flux.ID) bool { return b.deleted[id] }) ||
		slices.ContainsFunc(b.refusals, func(words string) bool { return strings.Contains(candidate.Message, words) }) {
		return true
	}
	account := rbac.Account{Namespace: candidate.ID.Namespace, Name: cmp.Or(candidate.Account, b.env.Flux.Controllers[controller].DefaultAccount)}
	return len(b.rights) > 0 && account.Name != "" && rights.MayLose(ctx, b.env.Flux.Local, account, b.rights)
}
