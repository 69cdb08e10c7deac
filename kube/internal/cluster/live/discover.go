package live

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/preflux/preflux/kube/internal/cluster"
	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/flux"
)

// Rediscover is Discover with the kinds that the cluster served last time. While the watches run and the cluster answers, it sends no request.
func (c *Connection) Rediscover(ctx context.Context) (*Flux, error) {
	if last := c.last.Load(); last != nil && !c.failing.Load() {
		return c.discover(ctx, func() (*Cluster, error) { return &Cluster{Client: c.Client, Catalog: last.Local.Catalog}, nil })
	}
	return c.Discover(ctx)
}

// bootstrapped are the source and the root that `flux bootstrap` and Flux Operator make. Nearly every plan reads them first.
var bootstrapped = []flux.ID{
	flux.NewID(flux.GitRepositoryKind, flux.SystemNamespace, flux.SystemNamespace),
	flux.NewID(flux.KustomizationKind, flux.SystemNamespace, flux.SystemNamespace),
}

// Discover asks the cluster what it serves, and for Flux's objects.
func (c *Connection) Discover(ctx context.Context) (*Flux, error) {
	local := &Cluster{Client: c.Client}
	var reads sync.WaitGroup
	for _, id := range bootstrapped {
		reads.Go(func() {
			if object, _ := c.Client.Get(ctx, usual(id.GroupKind), id.Namespace, id.Name); object != nil { // Otherwise it is read when it is needed.
				_, _ = local.objects.Do(ctx, id, func() (*unstructured.Unstructured, error) { return object, nil })
			}
		})
	}
	return c.discover(ctx, sync.OnceValues(func() (_ *Cluster, err error) {
		local.Catalog, err = c.Client.Catalog(ctx)
		if c.failing.Store(err != nil); err != nil {
			return nil, fmt.Errorf("the cluster cannot be reached: %w; check its kubeconfig, its credentials and the network", err)
		}
		reads.Wait()
		return local, nil
	}))
}

// usualVersions are served by every Flux that preflux knows.
var usualVersions = map[string]string{flux.KustomizationKind.Group: "v1", flux.HelmReleaseKind.Group: "v2", flux.SourceGroup: "v1", appsv1.GroupName: "v1"}

// usual returns a kind's resource at its usual version.
func usual(kind schema.GroupKind) cluster.Resource {
	versioned := kind.WithVersion(usualVersions[kind.Group])
	plural, _ := meta.UnsafeGuessKindToResource(versioned)
	return cluster.Resource{GroupVersionKind: versioned, Name: plural.Resource, Namespaced: true}
}

// A discovery lists Flux's objects while the cluster tells what it serves.
type discovery struct {
	client *cluster.Client
	// guesses is set if a list is first tried at its usual version, which saves a round trip.
	guesses bool
	served  func() (*Cluster, error)
}

// listed returns an index's objects of a kind, or none unless the cluster serves the kind that they are needed for.
func listed[T interface{ Key() string }](ctx context.Context, d discovery, x *cluster.Index[T], kind, neededFor schema.GroupKind) ([]T, error) {
	if d.guesses && usualVersions[neededFor.Group] != "" {
		if items, err := x.All(ctx, d.client, usual(kind)); !apierrors.IsNotFound(err) && !cluster.Denied(err) {
			return items, err
		}
	}
	local, err := d.served()
	if err != nil {
		return nil, err
	}
	if _, served := local.Catalog.Preferred(neededFor); !served {
		return nil, nil
	}
	resource, _ := local.Catalog.Preferred(kind)
	return x.All(ctx, d.client, resource)
}

func (c *Connection) discover(ctx context.Context, served func() (*Cluster, error)) (*Flux, error) {
	var (
		d           = discovery{client: c.Client, guesses: c.last.Load() == nil, served: served}
		owners      = make([][]*flux.Owner, len(c.indexes))
		controllers = make([][]*deployment, len(c.indexes))
		sources     [len(sourceKinds)][]*Source
		tasks       errgroup.Group
	)
	for i, kind := range flux.OwnerKinds {
		tasks.Go(func() (err error) {
			owners[i], err = listed(ctx, d, &c.indexes[i].owners, kind.GroupKind, kind.GroupKind)
			return err
		})
		tasks.Go(func() (err error) {
			controllers[i], err = listed(ctx, d, &c.indexes[i].controllers, flux.DeploymentKind, kind.GroupKind)
			return err
		})
	}
	for i, name := range sourceKinds {
		tasks.Go(func() (err error) {
			kind := schema.GroupKind{Group: flux.SourceGroup, Kind: name}
			sources[i], err = listed(ctx, d, &c.sources[i], kind, kind)
			return err
		})
	}
	local, err := served()
	if err != nil {
		return nil, err
	}
	if err := tasks.Wait(); err != nil {
		if cluster.Denied(err) {
			err = fault.Permanent(err)
		}
		return nil, fmt.Errorf("Flux's objects cannot be read: %w; `preflux doctor` checks the access", err) //nolint:staticcheck // A name.
	}
	found := &Flux{Local: local, Owners: map[flux.ID]*flux.Owner{}, Controllers: map[string]flux.Controller{}, Sources: map[flux.ID]*Source{}}
	for _, source := range slices.Concat(sources[:]...) {
		found.Sources[source.ID] = source
	}
	for _, owner := range slices.Concat(owners...) {
		found.Owners[owner.ID] = owner
	}
	for i, kind := range flux.OwnerKinds {
		slices.SortFunc(controllers[i], func(a, b *deployment) int { return strings.Compare(a.Namespace, b.Namespace) })
		for j, d := range controllers[i] {
			if j == 0 || d.Namespace == flux.SystemNamespace {
				found.Controllers[kind.Controller] = d.Controller
			}
		}
	}
	kept := *found
	kept.Local = &Cluster{Client: c.Client, Catalog: local.Catalog}
	c.last.Store(&kept)
	return found, nil
}
