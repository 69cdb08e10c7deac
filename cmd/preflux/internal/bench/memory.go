package main

import (
	"context"
	"fmt"
	"time"

	"github.com/prometheus/procfs"
)

const (
	// stretches divides the server's plans. Each stretch starts with a change to all Kustomizations.
	stretches = 5
	mebibyte  = 1 << 20
)

func (b *bench) memory(ctx context.Context, l *lab) ([]line, error) {
	if _, err := procfs.Self(); err != nil {
		return nil, fmt.Errorf("measuring memory needs Linux: %w", err)
	}
	e := l.fleet.shareVersion(l.newVersion())
	if err := l.checkOut(ctx, "all", e); err != nil {
		return nil, err
	}
	planPeak := func() int { return 0 }
	_, err := l.plan(ctx, e, func(pid int) { planPeak = watchPeak(pid) })
	once := planPeak()
	if err != nil {
		return nil, err
	}

	s, err := l.serve(ctx)
	if err != nil {
		return nil, err
	}
	defer s.stop()
	servePeak := watchPeak(s.cmd.Process.Pid)
	levels := make([]int, stretches)
	for i := 0; i < stretches && err == nil; i++ {
		levels[i], err = s.stretch(ctx, b.plans/stretches)
	}
	always := servePeak()
	if err != nil {
		return nil, err
	}

	early, late := levels[1], levels[stretches-1] // The first stretch fills the caches.
	return []line{{
		work:     fmt.Sprintf("Peak memory with workers, change to all %d", l.fleet.apps),
		measured: fmt.Sprintf("`plan` %d MiB; `serve` %d MiB", once/mebibyte, always/mebibyte),
		target:   "under 1 GiB",
		met:      max(once, always) < 1<<30,
	}, {
		work:     fmt.Sprintf("Memory over %d plans", b.plans/stretches*stretches),
		measured: fmt.Sprintf("%d MiB in the last fifth", late/mebibyte),
		beside:   fmt.Sprintf("the second fifth: %d MiB", early/mebibyte),
		target:   "flat: at most 10% more",
		met:      late <= early+early/10,
	}}, nil
}

// stretch checks so many pull requests, and returns the median of the memory after each.
func (s *server) stretch(ctx context.Context, plans int) (int, error) {
	levels := make([]int, plans)
	for i := range levels {
		var err error
		if i == 0 {
			_, err = s.check(ctx, s.fleet.shareVersion(s.newVersion()))
		} else {
			_, err = s.checkOneFile(ctx)
		}
		if err != nil {
			return 0, err
		}
		if levels[i], err = resident(s.cmd.Process.Pid); err != nil {
			return 0, err
		}
	}
	return median(levels), nil
}

// watchPeak samples a process's memory until the function that it returns is called, which gives the most seen.
func watchPeak(pid int) func() int {
	stop, result := make(chan struct{}), make(chan int)
	go func() {
		for peak := 0; ; {
			now, err := resident(pid)
			warn(err)
			peak = max(peak, now)
			select {
			case <-stop:
				result <- peak
				return
			case <-time.After(50 * time.Millisecond):
			}
		}
	}()
	return func() int {
		close(stop)
		return <-result
	}
}

// resident sums the resident sets of a process and its descendants. Pages that they share count once for each.
func resident(pid int) (int, error) {
	processes, err := procfs.AllProcs()
	if err != nil {
		return 0, err
	}
	size, children := map[int]int{}, map[int][]int{}
	for _, process := range processes {
		if stat, err := process.Stat(); err == nil { // Otherwise it has just ended.
			size[stat.PID] = stat.ResidentMemory()
			children[stat.PPID] = append(children[stat.PPID], stat.PID)
		}
	}
	total := 0
	for family := []int{pid}; len(family) > 0; family = append(family[1:], children[family[0]]...) {
		total += size[family[0]]
	}
	return total, nil
}
