package ghapp

import (
	"testing"
	"time"
)

func TestCommentsKeepToGitHubsPace(t *testing.T) {
	var p pace
	var made []time.Time
	start := time.Now()
	for now := start; now.Sub(start) < 3*time.Hour; now = now.Add(100 * time.Millisecond) {
		if p.take(now) {
			made = append(made, now)
		}
	}
	for most, within := range map[int]time.Duration{80: time.Minute, 500: time.Hour} {
		for i := most; i < len(made); i++ {
			if took := made[i].Sub(made[i-most]); took < within {
				t.Fatalf("%d comments were made in %v", most+1, took)
			}
		}
	}
	if len(made) != 3*commentsPerHour {
		t.Errorf("%d comments were made in three hours, want %d", len(made), 3*commentsPerHour)
	}
}
