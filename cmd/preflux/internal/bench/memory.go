package main

import (
	"context"
	"errors"
	"fmt"
)

// stretches divides the server's plans. Each stretch starts with a change to all Kustomizations.
const stretches = 5

func (b *bench) memory(ctx context.Context, l *lab) ([]line, error) {
	e := l.fleet.shareVersion(l.newVersion())
	if err := l.checkOut(ctx, "all", e); err != nil {
		return nil, err
	}
	planPeak := func() (int, error) { return 0, nil }
	_, err := l.plan(ctx, e, func(pid int) { planPeak = watchPeak(pid) })
	once, peakErr := planPeak()
	if err = errors.Join(err, peakErr); err != nil {
		return nil, err
	}

	s, err := l.serve(ctx, serving{})
	if err != nil {
		return nil, err
	}
	defer s.stop()
	servePeak := watchPeak(s.cmd.Process.Pid)
	levels := make([]int, stretches)
	for i := 0; i < stretches && err == nil; i++ {
		levels[i], err = s.stretch(ctx, b.plans/stretches)
	}
	always, peakErr := servePeak()
	if err = errors.Join(err, peakErr); err != nil {
		return nil, err
	}

	early, late := levels[2], levels[stretches-1] // The caches fill for up to 200 plans.
	return []line{{
		work:     fmt.Sprintf("Peak memory with workers, change to all %d", l.fleet.apps),
		measured: fmt.Sprintf("`plan` %d MiB; `serve` %d MiB", once/mebibyte, always/mebibyte),
		target:   "under 1 GiB",
		met:      max(once, always) < 1<<30,
	}, {
		work:     fmt.Sprintf("Memory over %d plans", b.plans/stretches*stretches),
		measured: fmt.Sprintf("%d MiB in the last fifth", late/mebibyte),
		beside:   fmt.Sprintf("the third fifth: %d MiB", early/mebibyte),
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
		used, err := usageOf(s.cmd.Process.Pid)
		if err != nil {
			return 0, err
		}
		levels[i] = used.resident
	}
	return median(levels), nil
}
