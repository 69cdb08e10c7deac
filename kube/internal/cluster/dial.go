package cluster

import (
	"context"
	"net/http/httptrace"
	"sync"
	"sync/atomic"
)

// A firstDial has a client's first requests share a connection. Left alone, the
// transport would make one for each, and drop all but one after the handshakes.
type firstDial struct {
	begun atomic.Bool
	over  chan struct{}
	end   func()
}

func newFirstDial() *firstDial {
	over := make(chan struct{})
	return &firstDial{over: over, end: sync.OnceFunc(func() { close(over) })}
}

// await holds a request until the very first has its connection, or has failed. Call done after the request.
func (d *firstDial) await(ctx context.Context) (_ context.Context, done func()) {
	if !d.begun.Swap(true) {
		return httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { d.end() }}), d.end
	}
	select {
	case <-d.over:
	case <-ctx.Done():
	}
	return ctx, func() {}
}
