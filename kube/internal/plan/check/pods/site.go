package pods

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/preflux/preflux/kube/internal/cluster/admission"
	"github.com/preflux/preflux/kube/internal/cluster/workload"
	"github.com/preflux/preflux/kube/internal/diff"
	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/memo"
	"github.com/preflux/preflux/kube/internal/plan/after"
	"github.com/preflux/preflux/kube/internal/plan/effect"
	"github.com/preflux/preflux/kube/internal/plan/result"
)

// A change is an effect, with the verdict that holds it.
type change struct {
	*effect.Effect
	verdict *effect.Verdict
}

// A site is a cluster on which workloads or constraints change.
type site struct {
	cluster     *after.Cluster
	merge, base *side
	workloads   []change
	// tightening holds the changes that may have Pods refused which are admitted today.
	tightening []change
}

func sitesOf(c *after.Cluster) (sites []*site) {
	siteOf := func(v *effect.Verdict) *site {
		on := v.Identity.Cluster
		if i := slices.IndexFunc(sites, func(s *site) bool { return s.merge.Live.Host == on.Host }); i >= 0 {
			return sites[i]
		}
		answers := &memo.Group[memo.Digest, answer]{}
		sites = append(sites, &site{
			cluster: c,
			merge:   &side{Reader: c.On(on), cluster: c, answers: answers},
			base:    &side{Reader: c.Before().On(on), cluster: c, answers: answers, isBase: true},
		})
		return sites[len(sites)-1]
	}
	for _, v := range c.Outcome.Verdicts {
		for _, e := range slices.Concat(v.Effects, passingHooks(v)) {
			switch {
			case !e.Changes() || v.Identity.Cluster == nil:
			case e.Action == result.Delete && len(c.Overlay.Declared(e.Key)) > 0: // Another owner makes it again.
			case slices.Contains(workload.Kinds, e.GroupKind):
				s := siteOf(v)
				s.workloads = append(s.workloads, change{e, v})
			case tightens(e) && !e.Drift:
				s := siteOf(v)
				s.tightening = append(s.tightening, change{e, v})
			}
		}
	}
	return sites
}

// passingHooks returns the creation of each Job that Helm runs and then deletes, and that so has no effect.
func passingHooks(v *effect.Verdict) (effects []*effect.Effect) {
	if len(v.Hooks) == 0 || v.Merge == nil || v.Identity.Cluster == nil {
		return nil
	}
	jobs, _ := v.Identity.Cluster.Catalog.Preferred(workload.Job)
	for _, hook := range v.Merge.Hooks {
		key := effect.Key{Host: v.Identity.Cluster.Host, ID: flux.IDOf(hook.Real)}
		if key.GroupKind == workload.Job && !slices.ContainsFunc(v.Effects, func(e *effect.Effect) bool { return e.Key == key && e.Manifest != nil }) {
			effects = append(effects, &effect.Effect{
				Key: key, Owner: v.Owner.ID, Resource: jobs, Manifest: hook, After: hook.Object, Action: result.Create, Incidental: true,
			})
		}
	}
	return effects
}

// tightens reports whether an effect may have Pods refused that are admitted today.
// A change to nothing but a policy's parameters does not count.
func tightens(e *effect.Effect) bool {
	deleted := e.Action == result.Delete
	switch e.GroupKind {
	case flux.NamespaceKind:
		return relabels(e)
	case admission.LimitRangeKind: // Without its defaults, a Pod may lack what a quota asks for.
		return e.Alters(effect.InSpec())
	case admission.QuotaKind, admission.PolicyKind, admission.BindingKind:
		return !deleted && e.Alters(effect.InSpec())
	case flux.AccountKind, flux.PriorityClassKind, flux.RuntimeClassKind:
		return deleted
	default:
		return false
	}
}

// relabels reports whether an effect, which may be nil, changes the labels of a Namespace that stays.
func relabels(e *effect.Effect) bool {
	return e != nil && e.Live != nil && e.After.Real != nil && e.Alters(func(path diff.Path) bool { return path.Under("metadata", "labels") })
}

// scope returns the namespace that a constraint holds in, or "" for all.
func (c change) scope() string {
	if c.GroupKind == flux.NamespaceKind {
		return c.Name
	}
	return c.Namespace
}

func (s *site) tighteningIn(namespace string) []change {
	return slices.DeleteFunc(slices.Clone(s.tightening), func(c change) bool { return c.scope() != "" && c.scope() != namespace })
}

// A member is a workload that is judged.
type member struct {
	id flux.ID
	// live may be nil, and change is zero for a workload that the plan leaves alone.
	live *unstructured.Unstructured
	change
}

// members returns, by namespace, the workloads that change and those under a tightening constraint.
// The findings tell of the constraints whose workloads preflux may not list.
func (s *site) members(ctx context.Context) (members map[string][]*member, limits []after.Finding, err error) {
	members = map[string][]*member{}
	seen := map[flux.ID]bool{}
	add := func(m *member) {
		if !seen[m.id] {
			seen[m.id], members[m.id.Namespace] = true, append(members[m.id.Namespace], m)
		}
	}
	for _, deletions := range []bool{false, true} { // A hook may be deleted and made again.
		for _, c := range s.workloads {
			if (c.Action == result.Delete) == deletions {
				add(&member{c.ID, c.Live, c})
			}
		}
	}
	for _, c := range s.tightening {
		running, err := s.running(ctx, c.scope())
		if fault.Is(err, fault.Unverified) {
			limits = append(limits, after.Unverified(err, c.verdict, c.Effect))
		} else if err != nil {
			return nil, nil, err
		}
		for _, object := range running {
			add(&member{id: flux.IDOf(object), live: object})
		}
	}
	for name, all := range members {
		if len(s.tighteningIn(name)) == 0 && !slices.ContainsFunc(all, (*member).edited) {
			delete(members, name)
		}
	}
	return members, limits, nil
}

// edited reports whether the plan gives the workload a new spec that the server accepts.
func (m *member) edited() bool {
	return m.Effect != nil && m.After.Real != nil && m.Status == effect.Accepted && m.Alters(effect.InSpec())
}

// running returns the live workloads of a namespace, or of all, that stay as they are.
func (s *site) running(ctx context.Context, namespace string) ([]*unstructured.Unstructured, error) {
	if namespace != "" && !s.stays(namespace) {
		return nil, nil
	}
	lists := make([][]*unstructured.Unstructured, len(workload.Kinds))
	err := each(workload.Kinds, func(i int, kind schema.GroupKind) (err error) {
		lists[i], err = s.merge.Live.List(ctx, kind, namespace)
		return err
	})
	return slices.DeleteFunc(slices.Concat(lists...), func(object *unstructured.Unstructured) bool {
		return workload.Derived(object) || object.GetDeletionTimestamp() != nil || !s.stays(object.GetNamespace()) || s.operatorChanges(object)
	}), err
}

// stays reports whether the plan neither creates nor deletes a namespace.
func (s *site) stays(namespace string) bool {
	e := s.merge.Changed(flux.NewID(flux.NamespaceKind, "", namespace))
	return e == nil || e.Action != result.Create && e.Action != result.Delete
}

// operatorChanges reports whether the object from which an operator makes a workload changes, and so the workload may.
func (s *site) operatorChanges(object *unstructured.Unstructured) bool {
	for _, owner := range object.GetOwnerReferences() {
		kind := schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind()
		if s.merge.Changed(flux.NewID(kind, object.GetNamespace(), owner.Name)) != nil || s.merge.Changed(flux.NewID(kind, "", owner.Name)) != nil {
			return true
		}
	}
	return false
}
