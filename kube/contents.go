package kube

import (
	"context"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/preflux/preflux/kube/internal/cluster"
	"github.com/preflux/preflux/kube/internal/flux"
)

// listContents adds what goes with a deleted Namespace or CRD, and records every loss of data.
func (c *conclusion) listContents(ctx context.Context) error {
	deleted := map[key]bool{}
	for _, v := range c.all {
		for _, e := range v.effects {
			deleted[e.key] = deleted[e.key] || e.action == Delete
		}
	}
	for _, v := range c.all {
		for _, e := range v.effects { // Contents are appended, and not visited.
			if e.deleted == nil || !holdsData(e.ID) {
				continue
			}
			contents, err := c.contents(ctx, v, e)
			if err != nil {
				return err
			}
			c.note(v, Fact{Kind: DataDeleted, Items: c.names.list(contents)}, e)
			for _, content := range contents {
				if declarers := c.world.declared[content.key]; e.action == Recreate && len(declarers) > 0 {
					declarers[0].recreate(content)
				} else if !deleted[content.key] {
					deleted[content.key] = true
					v.effects = append(v.effects, content)
				}
			}
		}
	}
	return nil
}

func holdsData(id flux.ID) bool {
	return slices.Contains([]schema.GroupKind{flux.NamespaceKind, flux.CRDKind, claimKind, volumeKind}, id.GroupKind)
}

// contents returns the deletions that the deletion of a Namespace or a CRD brings with it.
func (c *conclusion) contents(ctx context.Context, v *verdict, container *effect) ([]*effect, error) {
	var selector cluster.Selector
	resources := slices.DeleteFunc(v.site.catalog.Resources(), func(r cluster.Resource) bool {
		switch container.GroupKind {
		case flux.NamespaceKind:
			selector.Namespace = container.Name
			return !r.Namespaced || !r.Stored || slices.Contains([]string{"Event", "Endpoints", "EndpointSlice", "HelmChart", "Lease"}, r.Kind)
		case flux.CRDKind:
			return r.GroupKind() != definedKind(container.deleted)
		default:
			return true
		}
	})
	lists, errs := make([][]*unstructured.Unstructured, len(resources)), make([]error, len(resources))
	var tasks errgroup.Group
	tasks.SetLimit(objectsAtOnce)
	for i, resource := range resources {
		tasks.Go(func() error {
			if lists[i], errs[i] = v.site.client.List(ctx, resource, selector); cluster.Refusal(errs[i]) {
				return nil
			}
			return errs[i]
		})
	}
	if err := tasks.Wait(); err != nil {
		return nil, err
	}
	var contents []*effect
	for i, resource := range resources {
		if errs[i] != nil {
			c.note(v, Fact{
				Kind: NotVerified, Detail: "preflux may not list these kinds, so more may be deleted than is shown", Items: []string{resource.Kind},
				Hint: widenRole,
			}, nil)
		}
		for _, object := range lists[i] {
			if container.GroupKind == flux.NamespaceKind && byproduct(object) {
				continue
			}
			content := new(effect{
				key: key{container.host, flux.IDOf(object)}, owner: container.owner, resource: resource, stage: container.stage,
				drift: container.drift, certain: container.certain, verified: byServer,
			}.deleting(object))
			if producer := c.verdicts[flux.OwnerIn(object.GetLabels())]; producer == nil || producer.base().find(content.ID) == nil {
				c.names.distrust(content.ID)
			}
			contents = append(contents, content)
		}
	}
	return contents, nil
}

// byproduct reports whether an object is a controller's own bookkeeping, whose loss tells nobody anything.
func byproduct(object *unstructured.Unstructured) bool {
	switch id := flux.IDOf(object); id.GroupKind {
	case flux.AccountKind:
		return id.Name == "default" && flux.OwnerIn(object.GetLabels()) == flux.ID{}
	case flux.ConfigMapKind:
		return id.Name == "kube-root-ca.crt"
	case flux.SecretKind:
		return strings.HasPrefix(stringAt(object, "type"), "helm.sh/release")
	default:
		return metav1.GetControllerOf(object) != nil && !holdsData(id)
	}
}
