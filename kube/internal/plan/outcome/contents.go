package outcome

import (
	"context"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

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

// contentsOf returns what goes with a Namespace or a CRD.
func contentsOf(ctx context.Context, v *effect.Verdict, container loss) (contents []loss, _ error) {
	resources, selector := containedIn(container.on.Catalog, container.Effect)
	lists, errs := make([][]*unstructured.Unstructured, len(resources)), make([]error, len(resources))
	var tasks errgroup.Group
	tasks.SetLimit(listsAtOnce)
	for i, resource := range resources {
		tasks.Go(func() error {
			if lists[i], errs[i] = container.on.Client.List(ctx, resource, selector); cluster.Refusal(errs[i]) {
				return nil
			}
			return errs[i]
		})
	}
	if err := tasks.Wait(); err != nil {
		return nil, err
	}
	for i, resource := range resources {
		if errs[i] != nil {
			v.Add(result.Note{
				Kind: fact.NotVerified, Detail: redact.Const("preflux may not list these kinds, so more may be deleted than is shown"),
				Items: []redact.Text{redact.Kind(resource.GroupKind())}, Hint: redact.Const(live.WidenRole),
			}, nil)
		}
		for _, object := range lists[i] {
			if container.GroupKind != flux.NamespaceKind || !isByproduct(object) {
				contents = append(contents, container.along(object))
			}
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
		return metav1.GetControllerOf(object) != nil && !flux.HoldsData(id.GroupKind)
	}
}
