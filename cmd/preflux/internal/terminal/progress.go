package terminal

import (
	"fmt"
	"io"
	"sync/atomic"
	"time"
)

const (
	// quiet is how long a run may take without showing any progress.
	quiet     = time.Second
	redraw    = 200 * time.Millisecond
	clearLine = "\r\x1b[K"
)

// A Progress is one line that says what a long run is doing.
type Progress struct {
	status  atomic.Pointer[string]
	stop    chan struct{}
	stopped chan struct{}
}

// StartProgress draws on w, once the run has taken a second, until Stop.
func StartProgress(w io.Writer) *Progress {
	p := &Progress{stop: make(chan struct{}), stopped: make(chan struct{})}
	p.Set("start", 0, 0)
	go p.draw(w)
	return p
}

// Set names the stage under way. A total of zero means that it is not known.
func (p *Progress) Set(stage string, done, total int) {
	if total > 0 {
		stage = fmt.Sprintf("%s %d/%d", stage, done, total)
	}
	p.status.Store(&stage)
}

// Stop clears the line. Nothing is written after it returns.
func (p *Progress) Stop() {
	close(p.stop)
	<-p.stopped
}

// draw ignores failed writes, since progress is a courtesy.
func (p *Progress) draw(w io.Writer) {
	defer close(p.stopped)
	start, drawn := time.Now(), false
	for wait := quiet; ; wait = redraw {
		select {
		case <-time.After(wait):
			_, _ = fmt.Fprintf(w, "%spreflux: %s (%s)", clearLine, *p.status.Load(), time.Since(start).Truncate(time.Second))
			drawn = true
		case <-p.stop:
			if drawn {
				_, _ = io.WriteString(w, clearLine)
			}
			return
		}
	}
}
