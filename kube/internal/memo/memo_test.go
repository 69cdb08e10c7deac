package memo

import (
	"context"
	"errors"
	"sync"
	"testing"
)

func TestCacheDropsTheLeastRecentlyUsed(t *testing.T) {
	c := NewCache[string, int](10)
	c.Add("used", 1, 4)
	c.Add("idle", 2, 4)
	c.Get("used")
	c.Add("new", 3, 4)
	c.Add("huge", 4, 11)
	for key, want := range map[string]bool{"used": true, "idle": false, "new": true, "huge": false} {
		if _, got := c.Get(key); got != want {
			t.Errorf("has %s: %t, want %t", key, got, want)
		}
	}
}

func TestGroupComputesOnce(t *testing.T) {
	var g Group[string, int]
	var callers sync.WaitGroup
	calls := 0
	for range 20 {
		callers.Go(func() {
			if got, err := g.Do(t.Context(), "key", func() (int, error) { calls++; return calls, nil }); got != 1 || err != nil {
				t.Errorf("got %d, %v, want 1", got, err)
			}
		})
	}
	callers.Wait()
}

func TestGroupForgetsOnlyTheErrorOfACancelledCaller(t *testing.T) {
	var g Group[string, int]
	ctx, cancel := context.WithCancel(t.Context())
	if _, err := g.Do(ctx, "key", func() (int, error) { cancel(); return 0, ctx.Err() }); !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v, want a cancellation", err)
	}
	lasting := errors.New("lasting")
	for _, fresh := range []error{lasting, nil} {
		if _, err := g.Do(t.Context(), "key", func() (int, error) { return 0, fresh }); !errors.Is(err, lasting) {
			t.Errorf("got %v, want %v", err, lasting)
		}
	}
}
