package ghapp

import (
	"slices"
	"sync"
	"time"
)

// GitHub takes 80 new comments a minute, and 500 an hour. These leave some room for reactions.
const (
	commentsPerMinute = 70
	commentsPerHour   = 450
)

// A pace keeps one account's new comments within GitHub's secondary limit. Its zero value has made none.
type pace struct {
	mu sync.Mutex
	// made holds the times of the last hour's comments, in order.
	made []time.Time
}

func (p *pace) hasRoom(now time.Time) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.fits(now)
}

// take counts a comment, if there is room for it.
func (p *pace) take(now time.Time) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	fits := p.fits(now)
	if fits {
		p.made = append(p.made, now)
	}
	return fits
}

func (p *pace) fits(now time.Time) bool {
	p.made = slices.DeleteFunc(p.made, func(at time.Time) bool { return now.Sub(at) > time.Hour })
	n := len(p.made)
	return n < commentsPerHour && (n < commentsPerMinute || now.Sub(p.made[n-commentsPerMinute]) > time.Minute)
}
