package outcome

import (
	"context"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/preflux/preflux/kube/fact"
	"github.com/preflux/preflux/kube/internal/cluster"
	"github.com/preflux/preflux/kube/internal/cluster/live"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/effect"
	"github.com/preflux/preflux/kube/internal/plan/result"
	"github.com/preflux/preflux/kube/internal/secrecy/redact"
)

// listsAtOnce bounds the goroutines that list a Namespace's contents.
const listsAtOnce = 32

// listContents adds what goes with a deleted Namespace or CRD, and records every loss of data.
func (r *resolver) listContents(ctx context.Context) error {
	deleted := map[effect.Key]bool{}
	for _, v := range r.Verdicts {
		for _, e := range v.Effects {
			deleted[e.Key] = deleted[e.Key] || e.Action == result.Delete
		}
	}
	for _, v := range r.Verdicts {
		for _, e := range v.Effects { // Contents are appended, and not visited.
			if !e.Deletes() || !holdsData(e.ID) {
				continue
			}
			contents, err := noteLoss(ctx, v, e, redact.Text{})
			if err != nil {
				return err
			}
			for _, content := range contents {
				if declarers := r.declared[content.Key]; e.Action == result.Recreate && len(declarers) > 0 {
					recreate(declarers[0], content)
				} else if !deleted[content.Key] {
					deleted[content.Key] = true
					v.Effects = append(v.Effects, content)
				}
			}
		}
	}
	return nil
}

// noteLoss records a deletion of data, and returns what goes with it. racer, if set, is the owner that must win a race for that.
func noteLoss(ctx context.Context, v *effect.Verdict, e *effect.Effect, racer redact.Text) ([]*effect.Effect, error) {
	contents, err := contentsOf(ctx, v, e)
	if err == nil {
		names := redact.Each(contents, func(e *effect.Effect) redact.Text { return redact.LiveObject(e.Live) })
		v.Add(result.Note{Kind: fact.DataDeleted, Other: racer, Items: names}, e)
	}
	return contents, err
}

func holdsData(id flux.ID) bool {
	return slices.Contains([]schema.GroupKind{flux.NamespaceKind, flux.CRDKind, flux.ClaimKind, flux.VolumeKind}, id.GroupKind)
}

// contentsOf returns the deletions that the deletion of a Namespace or a CRD brings with it.
func contentsOf(ctx context.Context, v *effect.Verdict, container *effect.Effect) ([]*effect.Effect, error) {
	resources, selector := containedIn(v.Identity.Cluster.Catalog, container)
	lists, errs := make([][]*unstructured.Unstructured, len(resources)), make([]error, len(resources))
	var tasks errgroup.Group
	tasks.SetLimit(listsAtOnce)
	for i, resource := range resources {
		tasks.Go(func() error {
			if lists[i], errs[i] = v.Identity.Cluster.Client.List(ctx, resource, selector); cluster.Refusal(errs[i]) {
				return nil
			}
			return errs[i]
		})
	}
	if err := tasks.Wait(); err != nil {
		return nil, err
	}
	var contents []*effect.Effect
	for i, resource := range resources {
		if errs[i] != nil {
			v.Add(result.Note{
				Kind: fact.NotVerified, Detail: redact.Const("preflux may not list these kinds, so more may be deleted than is shown"),
				Items: []redact.Text{redact.Kind(resource.GroupKind())}, Hint: redact.Const(live.WidenRole),
			}, nil)
		}
		for _, object := range lists[i] {
			if container.GroupKind == flux.NamespaceKind && isByproduct(object) {
				continue
			}
			content := &effect.Effect{
				Key: effect.Key{Host: container.Host, ID: flux.IDOf(object)}, Owner: container.Owner, Resource: resource, Stage: container.Stage,
				Drift: container.Drift, DespiteFailure: container.DespiteFailure, Inevitable: container.Inevitable, Verified: result.ByServer,
			}
			content.Delete(object)
			contents = append(contents, content)
		}
	}
	return contents, nil
}

// containedIn returns the kinds of what a Namespace or a CRD contains, and how to select it.
func containedIn(catalog *cluster.Catalog, container *effect.Effect) ([]cluster.Resource, cluster.Selector) {
	switch container.GroupKind {
	case flux.NamespaceKind:
		return slices.DeleteFunc(catalog.Resources(), func(r cluster.Resource) bool {
			return !r.Namespaced || !r.Stored || slices.Contains([]string{"Event", "Endpoints", "EndpointSlice", "HelmChart", "Lease"}, r.Kind)
		}), cluster.Selector{Namespace: container.Name}
	case flux.CRDKind:
		if resource, served := catalog.Preferred(flux.DefinedKind(container.Live)); served {
			return []cluster.Resource{resource}, cluster.Selector{}
		}
	}
	return nil, cluster.Selector{}
}

// isByproduct reports whether an object is a controller's own bookkeeping, whose loss tells nobody anything.
func isByproduct(object *unstructured.Unstructured) bool {
	switch id := flux.IDOf(object); id.GroupKind {
	case flux.AccountKind:
		return id.Name == "default" && flux.OwnerIn(object.GetLabels()) == flux.ID{}
	case flux.ConfigMapKind:
		return id.Name == "kube-root-ca.crt"
	case flux.SecretKind:
		return strings.HasPrefix(flux.StringAt(object, "type"), "helm.sh/release")
	default:
		return metav1.GetControllerOf(object) != nil && !holdsData(id)
	}
}
