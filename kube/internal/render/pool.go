package render

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
)

var errClosed = errors.New("the render workers have been stopped")

// A Pool keeps workers, which it starts as they are needed. It is safe for concurrent use.
type Pool struct {
	limits Limits
	slots  chan struct{} // holds a token for each worker in use
	charts atomic.Int64  // counts renders of charts

	open  context.Context // ends with Close
	close context.CancelCauseFunc

	mu   sync.Mutex
	idle []*process // the most recently used last
}

// NewPool returns a pool of at most size workers. The program must call [Serve] as it starts.
func NewPool(size int, limits Limits) *Pool {
	p := &Pool{slots: make(chan struct{}, max(size, 1)), limits: limits.OrDefault()}
	p.open, p.close = context.WithCancelCause(context.Background())
	return p
}

// Warm starts a worker, unless one is idle or all are busy. It does not wait for it to be ready.
func (p *Pool) Warm() {
	select {
	case p.slots <- struct{}{}:
		defer func() { <-p.slots }()
	default:
		return
	}
	// The first render reports a worker that cannot start.
	if w, err := p.take(); err == nil {
		p.put(w)
	}
}

// Close stops all workers. Renders under way end with an error.
func (p *Pool) Close() {
	p.close(errClosed)
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, w := range p.idle {
		w.stop()
	}
	p.idle = nil
}

func (p *Pool) take() (*process, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.open.Err() != nil {
		return nil, errClosed
	}
	for len(p.idle) > 0 {
		w := p.idle[len(p.idle)-1]
		p.idle = p.idle[:len(p.idle)-1]
		if w.alive() {
			return w, nil
		}
		w.stop()
	}
	return startProcess()
}

func (p *Pool) put(w *process) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.open.Err() != nil {
		w.stop()
		return
	}
	p.idle = append(p.idle, w)
}

// run has a worker do a task, and answers its questions with respond.
func (p *Pool) run(ctx context.Context, t task, chart map[string][]byte, respond func(question) (answer, error)) (*Output, error) {
	t.Limits = p.limits
	encoded, err := json.Marshal(t)
	if err != nil {
		return nil, fmt.Errorf("encoding a render: %w", err)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(p.open, func() { cancel(errClosed) })()

	select {
	case p.slots <- struct{}{}:
		defer func() { <-p.slots }()
	case <-ctx.Done():
	}
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	w, err := p.take()
	if err != nil {
		return nil, err
	}
	reusable := false
	defer func() {
		if reusable {
			p.put(w)
		} else {
			w.stop()
		}
	}()
	r, err := w.converse(ctx, order{encoded, chart}, p.limits, respond)
	if err != nil {
		return nil, err
	}
	reusable = !r.Spent
	if r.Err != nil {
		return nil, r.Err
	}
	return &r.Output, nil
}
