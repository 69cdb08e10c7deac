package queue

import (
	"context"
	"fmt"
	"sync"
)

// Lock waits for sole use of a key, over all replicas. The lock ends with its process.
func (q *Queue) Lock(ctx context.Context, key string) (unlock func(), err error) {
	// Waiting here first leaves the database one waiter for each replica.
	unlockHere, err := q.locks.lock(ctx, key)
	if err != nil {
		return nil, err
	}
	unlockThere, err := q.backend.lock(ctx, key)
	if err != nil {
		unlockHere()
		return nil, fmt.Errorf("locking %s: %w", key, err)
	}
	return func() {
		unlockThere()
		unlockHere()
	}, nil
}

// keyLocks are the locks within one process.
type keyLocks struct {
	held sync.Map // key to a channel that is closed on release
}

func (l *keyLocks) lock(ctx context.Context, key string) (unlock func(), err error) {
	mine := make(chan struct{})
	for {
		theirs, taken := l.held.LoadOrStore(key, mine)
		if !taken {
			return func() {
				l.held.Delete(key)
				close(mine)
			}, nil
		}
		select {
		case <-theirs.(chan struct{}):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}
