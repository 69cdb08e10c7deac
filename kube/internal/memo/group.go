package memo

import (
	"context"
	"sync"
)

// A Group computes each key's result once, however many callers ask for it.
// The zero value is ready, and safe for concurrent use.
type Group[K comparable, V any] struct {
	calls sync.Map // of *call[V]
}

type call[V any] struct {
	turn  chan struct{} // full while a caller computes or reads
	done  bool
	value V
	err   error
}

// Do returns the result of compute, or what an earlier call for key got.
// Errors are remembered too, unless the caller's own context had ended.
func (g *Group[K, V]) Do(ctx context.Context, key K, compute func() (V, error)) (V, error) {
	stored, _ := g.calls.LoadOrStore(key, &call[V]{turn: make(chan struct{}, 1)})
	c := stored.(*call[V])
	select {
	case c.turn <- struct{}{}:
		defer func() { <-c.turn }()
	case <-ctx.Done():
		var none V
		return none, context.Cause(ctx)
	}
	if !c.done {
		c.value, c.err = compute()
		c.done = c.err == nil || ctx.Err() == nil
	}
	return c.value, c.err
}

// Values returns the results so far, in no order. It leaves out those that someone is busy with.
func (g *Group[K, V]) Values() (values []V) {
	for _, stored := range g.calls.Range {
		c := stored.(*call[V])
		select {
		case c.turn <- struct{}{}:
			if c.done && c.err == nil {
				values = append(values, c.value)
			}
			<-c.turn
		default:
		}
	}
	return values
}
