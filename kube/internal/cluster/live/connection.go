package live

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"github.com/preflux/preflux/kube/internal/cluster"
	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/flux"
)

// A Connection is what is kept of a cluster between plans. It holds the names in Flux's objects, and no Secret, variable or value.
type Connection struct {
	// Name is that of the kubeconfig's context.
	Name   string
	Client *cluster.Client
	// indexes has an entry for each of [flux.OwnerKinds].
	indexes []index
	sources [len(sourceKinds)]cluster.Index[*Source]
	// last is what Discover found last, with nothing that a plan has read since.
	last atomic.Pointer[Flux]
	// failing is set if the last Discover has failed.
	failing     atomic.Bool
	stopWatches context.CancelFunc
}

type index struct {
	owners      cluster.Index[*flux.Owner]
	controllers cluster.Index[*deployment]
}

// A deployment is that of a controller.
type deployment struct{ flux.Controller }

func (d *deployment) Key() string { return d.Namespace }

func (d *deployment) UnmarshalJSON(data []byte) error {
	d.Controller = flux.ReadController(flux.Parse(data))
	return nil
}

// Connect prepares the connection to a cluster. It sends no request.
func Connect(config *rest.Config, name string, concurrency int) (*Connection, error) {
	client, err := cluster.New(config, concurrency)
	if err != nil {
		return nil, fault.Permanent(err)
	}
	c := &Connection{Name: name, Client: client, indexes: make([]index, len(flux.OwnerKinds)), stopWatches: func() {}}
	for i, kind := range flux.OwnerKinds {
		c.indexes[i].controllers.Fields = "metadata.name=" + kind.Controller
	}
	return c, nil
}

// Watch has the owners, sources and controllers followed by watches until ctx ends. Call it before Discover.
func (c *Connection) Watch(ctx context.Context) {
	ctx, c.stopWatches = context.WithCancel(ctx)
	for i := range c.indexes {
		c.indexes[i].owners.Lifetime, c.indexes[i].controllers.Lifetime = ctx, ctx
	}
	for i := range c.sources {
		c.sources[i].Lifetime = ctx
	}
}

// Close ends the watches. A plan that has the connection can finish.
func (c *Connection) Close() {
	c.stopWatches()
	c.Client.Close()
}

// LastKnown returns Flux's objects as they were last discovered, or nil.
func (c *Connection) LastKnown() *Flux { return c.last.Load() }

// Rediscover is Discover with the kinds that the cluster served last time. While the watches run and the cluster answers, it sends no request.
func (c *Connection) Rediscover(ctx context.Context) (*Flux, error) {
	if last := c.last.Load(); last != nil && !c.failing.Load() {
		return c.discover(ctx, last.Local.Catalog)
	}
	return c.Discover(ctx)
}

// Discover asks the cluster what it serves, and for Flux's objects.
func (c *Connection) Discover(ctx context.Context) (*Flux, error) {
	catalog, err := c.Client.Catalog(ctx)
	if c.failing.Store(err != nil); err != nil {
		return nil, fmt.Errorf("the cluster cannot be reached: %w; check its kubeconfig, its credentials and the network", err)
	}
	return c.discover(ctx, catalog)
}

func (c *Connection) discover(ctx context.Context, catalog *cluster.Catalog) (*Flux, error) {
	var (
		local       = &Cluster{Client: c.Client, Catalog: catalog}
		owners      = make([][]*flux.Owner, len(c.indexes))
		controllers = make([][]*deployment, len(c.indexes))
		sources     [len(sourceKinds)][]*Source
		tasks       errgroup.Group
	)
	for i, kind := range flux.OwnerKinds {
		owner, served := catalog.Preferred(kind.GroupKind)
		if !served {
			continue
		}
		tasks.Go(func() (err error) {
			owners[i], err = c.indexes[i].owners.All(ctx, c.Client, owner)
			return err
		})
		tasks.Go(func() (err error) {
			resource, _ := catalog.Preferred(flux.DeploymentKind)
			controllers[i], err = c.indexes[i].controllers.All(ctx, c.Client, resource)
			return err
		})
	}
	for i, kind := range sourceKinds {
		if resource, served := catalog.Preferred(schema.GroupKind{Group: flux.SourceGroup, Kind: kind}); served {
			tasks.Go(func() (err error) {
				sources[i], err = c.sources[i].All(ctx, c.Client, resource)
				return err
			})
		}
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
	kept.Local = &Cluster{Client: c.Client, Catalog: catalog}
	c.last.Store(&kept)
	return found, nil
}
