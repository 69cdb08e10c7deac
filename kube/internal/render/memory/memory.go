// Package memory has large plans wait for each other, so that memory does not follow the number of clusters or pull requests.
package memory

import (
	"context"
	"runtime/debug"
	"sync"
)

const (
	// expansion is about how many bytes a plan holds for each byte of JSON that it renders.
	expansion = 60
	// small is what a plan may render without waiting.
	small = 256 << 10
	// ample is the most that the budget counts on. More large plans at once would only wait for the workers.
	ample = 1 << 30
)

// A Budget bounds the bytes of JSON that the running plans have rendered together.
// One plan at a time may exceed it, so that some plan always ends.
type Budget struct {
	mu       sync.Mutex
	room     int64
	exceeded bool
	// freed is closed, and replaced, whenever room is made.
	freed chan struct{}
}

// NewBudget returns a budget of a third of the process's memory limit. The rest is for the plan that exceeds it, and for garbage.
func NewBudget() *Budget {
	limit := min(debug.SetMemoryLimit(-1), ample)
	return &Budget{room: limit / 3 / expansion, freed: make(chan struct{})}
}

// A Share is one plan's part of a budget. A nil Share never waits.
type Share struct {
	of *Budget
	// rendered counts all its bytes, and taken those that the budget lacks for it.
	rendered, taken int64
	exceeds         bool
}

// Share returns an empty share, which must be released.
func (b *Budget) Share() *Share { return &Share{of: b} }

// Grow waits until the plan may go on with some more bytes. The caller must hold nothing that other plans wait for.
func (s *Share) Grow(ctx context.Context, bytes int64) error {
	for s != nil {
		freed := s.tryToGrow(bytes)
		if freed == nil {
			break
		}
		select {
		case <-freed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

// tryToGrow returns nil, or else a channel to wait on.
func (s *Share) tryToGrow(bytes int64) <-chan struct{} {
	b := s.of
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case s.exceeds, s.rendered+bytes <= small:
	case bytes <= b.room:
		b.room, s.taken = b.room-bytes, s.taken+bytes
	case !b.exceeded:
		b.exceeded, s.exceeds = true, true
		s.giveBack()
	default:
		return b.freed
	}
	s.rendered += bytes
	return nil
}

// Release ends the share, once nothing holds the plan's objects.
func (s *Share) Release() {
	b := s.of
	b.mu.Lock()
	defer b.mu.Unlock()
	if s.exceeds {
		b.exceeded, s.exceeds = false, false
	}
	s.giveBack()
}

func (s *Share) giveBack() {
	b := s.of
	b.room, s.taken = b.room+s.taken, 0
	close(b.freed)
	b.freed = make(chan struct{})
}
