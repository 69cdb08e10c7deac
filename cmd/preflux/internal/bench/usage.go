package main

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/prometheus/procfs"
	"k8s.io/apimachinery/pkg/util/wait"
)

const mebibyte = 1 << 20

// watchPeak samples a process's memory until the function that it returns is called, which gives the most seen.
func watchPeak(pid int) func() (int, error) {
	var (
		peak    int
		failure error
		sampler sync.WaitGroup
	)
	ctx, stop := context.WithCancel(context.Background())
	sampler.Go(func() {
		failure = wait.PollUntilContextCancel(ctx, 100*time.Millisecond, true, func(context.Context) (bool, error) {
			now, err := usageOf(pid)
			peak = max(peak, now.resident)
			return false, err
		})
	})
	return func() (int, error) {
		stop()
		if sampler.Wait(); wait.Interrupted(failure) {
			return peak, nil
		}
		return 0, failure
	}
}

// A usage is that of a process and its descendants.
type usage struct {
	// resident sums their resident sets, so that a page which they share counts once for each.
	resident int
	// cpu includes that of the descendants which have ended.
	cpu time.Duration
}

// tick is Linux's unit of processor time.
const tick = 10 * time.Millisecond

func usageOf(pid int) (total usage, _ error) {
	processes, err := procfs.AllProcs()
	if err != nil {
		return total, fmt.Errorf("measuring memory and CPU needs Linux: %w", err)
	}
	stats, children := map[int]procfs.ProcStat{}, map[int][]int{}
	for _, process := range processes {
		if stat, err := process.Stat(); err == nil { // Otherwise it has just ended.
			stats[stat.PID] = stat
			children[stat.PPID] = append(children[stat.PPID], stat.PID)
		}
	}
	for family := []int{pid}; len(family) > 0; family = append(family[1:], children[family[0]]...) {
		stat := stats[family[0]]
		total.resident += stat.ResidentMemory()
		total.cpu += time.Duration(int(stat.UTime+stat.STime)+stat.CUTime+stat.CSTime) * tick
	}
	return total, nil
}
