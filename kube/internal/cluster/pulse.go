package cluster

import (
	"context"
	"errors"
	"net"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"
	"k8s.io/client-go/rest"
)

const (
	// slowAnswer is how long a request waits before the server is probed, and probeTime how long the probe does.
	slowAnswer = 5 * time.Second
	probeTime  = 12 * time.Second
	// recoveryTime is how long a request to a server that hung waits for a probe to clear it.
	recoveryTime = time.Second
)

var errHangs = errors.New("the API server does not answer")

// A pulse tells a server that hangs from a request that is slow, such as one that waits for an admission webhook.
// Once the server hangs, one probe at a time takes the place of all requests.
type pulse struct {
	rest   *rest.RESTClient
	probes singleflight.Group
	hangs  atomic.Bool
}

func newPulse(client *rest.RESTClient) *pulse { return &pulse{rest: client} }

// attend returns the context for a request, which ends with errHangs if the server hangs. Call end after the request.
func (p *pulse) attend(ctx context.Context) (_ context.Context, end func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	if p.hangs.Load() {
		select {
		case <-p.probe(ctx):
		case <-time.After(recoveryTime):
		}
		if p.hangs.Load() {
			cancel(errHangs)
		}
	}
	slow := time.AfterFunc(slowAnswer, func() {
		for ctx.Err() == nil {
			if <-p.probe(ctx); p.hangs.Load() {
				cancel(errHangs)
			}
			select {
			case <-ctx.Done():
			case <-time.After(slowAnswer):
			}
		}
	})
	return ctx, func() {
		slow.Stop()
		cancel(nil)
	}
}

// probe asks for an object, since a server whose storage hangs still tells its version. Any answer will do.
func (p *pulse) probe(ctx context.Context) <-chan singleflight.Result {
	return p.probes.DoChan("", func() (any, error) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), probeTime)
		defer cancel()
		err := p.rest.Get().AbsPath("/api/v1/namespaces/default").MaxRetries(0).Do(ctx).Error()
		network, _ := errors.AsType[net.Error](err)
		p.hangs.Store(ctx.Err() != nil || network != nil && network.Timeout())
		return nil, nil
	})
}
