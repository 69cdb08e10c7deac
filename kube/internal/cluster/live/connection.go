package live

import (
	"context"
	"sync/atomic"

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
