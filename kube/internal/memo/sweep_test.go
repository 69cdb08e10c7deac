package memo_test

import (
	"testing"

	"github.com/preflux/preflux/kube/internal/memo"
)

func TestASweepDropsWhatWasNotUsedSinceTheLast(t *testing.T) {
	cache := memo.NewCache[string, int](3)
	cache.Add("used", 1, 1)
	cache.Add("unused", 2, 1)
	cache.Sweep()
	cache.Get("used")
	cache.Add("new", 3, 1)
	cache.Sweep()
	cache.Add("into the room that is free again", 4, 1)
	for key, want := range map[string]bool{"used": true, "unused": false, "new": true} {
		if _, kept := cache.Get(key); kept != want {
			t.Errorf("%s is kept: %t", key, kept)
		}
	}
}
