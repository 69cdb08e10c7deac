package engine

import "sync"

// progress adds up the work on all clusters, and reports it from one goroutine at a time.
type progress struct {
	mu          sync.Mutex
	report      func(stage string, done, total int)
	stage       string
	done, total int
}

func newProgress(report func(stage string, done, total int)) *progress {
	if report == nil {
		report = func(string, int, int) {}
	}
	return &progress{report: report}
}

// begin starts a stage that has no count, unless another cluster is further on.
func (p *progress) begin(stage string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.total == 0 && p.stage != stage {
		p.stage = stage
		p.report(stage, 0, 0)
	}
}

// add counts owners as checked, and as still to be checked.
func (p *progress) add(done, total int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.done, p.total = p.done+done, p.total+total
	p.report("check", p.done, p.total)
}
