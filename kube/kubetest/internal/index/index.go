// Package index follows a cluster's objects through watches, so that reading all of them is cheap.
package index

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/preflux/preflux/kube/kubetest/internal/state"
)

// noise is the resources that the server and its controllers write on their own.
var noise = []string{
	"events", "leases", "endpoints", "endpointslices", "flowschemas", "prioritylevelconfigurations", "ipaddresses", "servicecidrs",
}

// An Index is safe for concurrent use. It keeps the objects in parts, so that many fleets can share a cluster.
type Index struct {
	client dynamic.Interface
	partOf func(state.Object) string

	mu      sync.Mutex
	parts   map[string]state.State
	changed map[string]time.Time
}

// Start watches the built-in kinds and Flux's until the context ends. partOf names an object's
// part, and observe is told of each new or changed object.
func Start(ctx context.Context, config *rest.Config, partOf func(state.Object) string, observe func(state.Object)) (*Index, error) {
	client, err := dynamic.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	resources, err := watchable(config)
	if err != nil {
		return nil, err
	}
	x := &Index{client: client, partOf: partOf, parts: map[string]state.State{}, changed: map[string]time.Time{}}
	put := func(obj any) {
		x.update(obj.(state.Object), true)
		observe(obj.(state.Object))
	}
	handler := cache.ResourceEventHandlerFuncs{
		AddFunc:    put,
		UpdateFunc: func(_, obj any) { put(obj) },
		DeleteFunc: func(obj any) {
			if missed, ok := obj.(cache.DeletedFinalStateUnknown); ok {
				obj = missed.Obj
			}
			x.update(obj.(state.Object), false)
		},
	}
	informers := dynamicinformer.NewDynamicSharedInformerFactory(client, 0)
	var synced []cache.InformerSynced
	for resource := range resources {
		registration, err := informers.ForResource(resource).Informer().AddEventHandler(handler)
		if err != nil {
			return nil, err
		}
		synced = append(synced, registration.HasSynced)
	}
	informers.Start(ctx.Done())
	cache.WaitForCacheSync(ctx.Done(), synced...)
	return x, ctx.Err()
}

func watchable(config *rest.Config) (map[schema.GroupVersionResource]struct{}, error) {
	api, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return nil, err
	}
	lists, err := api.ServerPreferredResources()
	if err != nil {
		return nil, err
	}
	resources, err := discovery.GroupVersionResources(discovery.FilteredBy(discovery.SupportsAllVerbs{Verbs: []string{"watch"}}, lists))
	maps.DeleteFunc(resources, func(r schema.GroupVersionResource, _ struct{}) bool {
		return slices.Contains(noise, r.Resource) || !watched(r.Group)
	})
	return resources, err
}

func watched(group string) bool {
	return scheme.Scheme.IsGroupRegistered(group) || group == "apiextensions.k8s.io" || strings.HasSuffix(group, ".toolkit.fluxcd.io")
}

func (x *Index) update(obj state.Object, exists bool) {
	part := x.partOf(obj)
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.parts[part] == nil {
		x.parts[part] = state.State{}
	}
	if exists {
		x.parts[part][state.Key(obj)] = obj
	} else {
		delete(x.parts[part], state.Key(obj))
	}
	if !state.IsFlux(obj) {
		x.changed[part] = time.Now()
	}
}

// Watched returns a part's objects of the watched kinds.
func (x *Index) Watched(part string) state.State {
	x.mu.Lock()
	defer x.mu.Unlock()
	objects := state.State{}
	maps.Copy(objects, x.parts[part])
	return objects
}

// AwaitWrite waits until the index holds an object as the server returned it from a write, or a later version.
func (x *Index) AwaitWrite(ctx context.Context, written state.Object) error {
	return x.await(ctx, written, func(held state.Object) bool {
		if held == nil {
			return false
		}
		order, err := resourceversion.CompareResourceVersion(held.GetResourceVersion(), written.GetResourceVersion())
		return err == nil && order >= 0
	})
}

// AwaitDeletion waits until the index holds no object with the UID of a deleted one.
func (x *Index) AwaitDeletion(ctx context.Context, deleted state.Object) error {
	return x.await(ctx, deleted, func(held state.Object) bool { return held == nil || held.GetUID() != deleted.GetUID() })
}

func (x *Index) await(ctx context.Context, obj state.Object, done func(held state.Object) bool) error {
	err := wait.PollUntilContextTimeout(ctx, 20*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) {
		return !watched(obj.GroupVersionKind().Group) || done(x.Watched(x.partOf(obj))[state.Key(obj)]), nil
	})
	if err != nil {
		return fmt.Errorf("waiting for the watch on %s: %w", state.Name(obj), err)
	}
	return nil
}

// Quiet returns the time since the last change to a part's objects of built-in kinds.
func (x *Index) Quiet(part string) time.Duration {
	x.mu.Lock()
	defer x.mu.Unlock()
	return time.Since(x.changed[part])
}

// All returns a part's objects, and those of its CRDs. These are listed anew, since a change to a
// CRD's defaults changes them without an event.
func (x *Index) All(ctx context.Context, part string) (state.State, error) {
	objects := x.Watched(part)
	for _, crd := range objects.Select(func(obj state.Object) bool { return obj.GetKind() == "CustomResourceDefinition" }) {
		resource := schema.ParseGroupResource(crd.GetName()).WithVersion(servedVersion(crd))
		if watched(resource.Group) || resource.Version == "" {
			continue
		}
		list, err := x.client.Resource(resource).List(ctx, metav1.ListOptions{})
		if apierrors.IsNotFound(err) {
			continue
		} else if err != nil {
			return nil, fmt.Errorf("listing %s: %w", crd.GetName(), err)
		}
		for _, item := range list.Items {
			objects[state.Key(&item)] = &item
		}
	}
	return objects, nil
}

// servedVersion returns a CRD's storage version if that is served, and else any version that is.
func servedVersion(crd state.Object) (name string) {
	versions, _, _ := unstructured.NestedSlice(crd.Object, "spec", "versions")
	for _, item := range versions {
		if version := item.(map[string]any); version["served"] == true && (name == "" || version["storage"] == true) {
			name = version["name"].(string)
		}
	}
	return name
}
