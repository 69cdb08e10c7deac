package memory

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
)

func TestLargePlansTakeTurns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		budget := &Budget{room: 4 << 20, freed: make(chan struct{})}
		grow := func(ctx context.Context, s *Share, bytes int64) chan error {
			grown := make(chan error, 1)
			go func() { grown <- s.Grow(ctx, bytes) }()
			synctest.Wait()
			return grown
		}
		want := func(what string, grown chan error, goesOn bool) {
			t.Helper()
			if synctest.Wait(); len(grown) > 0 != goesOn {
				t.Fatalf("%s: goes on is %t, want %t", what, !goesOn, goesOn)
			}
		}
		ctx, first, second := t.Context(), budget.Share(), budget.Share()
		want("a plan that fits", grow(ctx, first, 3<<20), true)
		want("the first that does not", grow(ctx, second, 9<<20), true)
		want("a small one", grow(ctx, budget.Share(), small), true)
		waiting := grow(ctx, first, 3<<20)
		want("the second that does not", waiting, false)

		canceled, cancel := context.WithCancel(ctx)
		abandoned := grow(canceled, budget.Share(), 9<<20)
		if cancel(); !errors.Is(<-abandoned, context.Canceled) {
			t.Error("a canceled plan goes on")
		}

		second.Release()
		want("the second, once the first has ended", waiting, true)
		if first.Release(); budget.room != 4<<20 || budget.exceeded {
			t.Errorf("in the end the room is %d, and exceeded is %t", budget.room, budget.exceeded)
		}
	})
}
