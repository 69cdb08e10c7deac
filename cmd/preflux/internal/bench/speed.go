package main

import (
	"context"
	"errors"
	"fmt"
	"time"
)

func (b *bench) oneFile(ctx context.Context, l *lab) ([]line, error) {
	return b.besideRecursiveDiff(ctx, l, "one", l.fleet.bumpImage(0, l.newVersion()), "One-file change, `preflux plan`", 1.0/50)
}

func (b *bench) sharedComponent(ctx context.Context, l *lab) ([]line, error) {
	work := fmt.Sprintf("Change to all %d, `preflux plan`", l.fleet.apps)
	return b.besideRecursiveDiff(ctx, l, "all", l.fleet.shareVersion(l.newVersion()), work, 1.0/2)
}

func (b *bench) besideRecursiveDiff(ctx context.Context, l *lab, branch string, e edit, work string, target float64) ([]line, error) {
	if err := l.checkOut(ctx, branch, e); err != nil {
		return nil, err
	}
	flux, err := medianOf(b.fluxRepeats, func() (time.Duration, error) { return diff(l.recursiveDiffCommand(ctx), e) })
	if err != nil {
		return nil, err
	}
	preflux, err := medianOf(b.repeats, func() (time.Duration, error) { return l.plan(ctx, e, nil) })
	if err != nil {
		return nil, err
	}
	return []line{versus(work, preflux, "`flux diff --recursive`", flux, target)}, nil
}

func (b *bench) warm(ctx context.Context, l *lab) ([]line, error) {
	e := l.fleet.bumpImage(0, l.newVersion())
	if err := l.checkOut(ctx, "one", e); err != nil {
		return nil, err
	}
	flux, err := medianOf(b.repeats, func() (time.Duration, error) { return diff(l.diffCommand(ctx, appName(0), appPath(appName(0))), e) })
	if err != nil {
		return nil, err
	}
	if b.warmSmall, err = b.warmChecks(ctx, l); err != nil {
		return nil, err
	}
	return []line{versus("One-file change, webhook to finished check", b.warmSmall, "`flux diff` aimed by hand", flux, 2)}, nil
}

func (b *bench) scale(ctx context.Context, l *lab) ([]line, error) {
	if b.warmSmall == 0 {
		return nil, errors.New("the warm row left no time to compare with")
	}
	if err := l.checkOut(ctx, "one", l.fleet.bumpImage(0, l.newVersion())); err != nil { // for -keep
		return nil, err
	}
	took, err := b.warmChecks(ctx, l)
	if err != nil {
		return nil, err
	}
	work := fmt.Sprintf("One-file change among %d, webhook to finished check", l.fleet.apps)
	return []line{versus(work, took, fmt.Sprint("among ", b.small), b.warmSmall, 3)}, nil
}

func (b *bench) warmChecks(ctx context.Context, l *lab) (time.Duration, error) {
	s, err := l.serve(ctx)
	if err != nil {
		return 0, err
	}
	defer s.stop()
	return medianOf(b.repeats, func() (time.Duration, error) { return s.checkOneFile(ctx) })
}

func (b *bench) chartBump(ctx context.Context, l *lab) ([]line, error) {
	e := l.fleet.bumpChart()
	if err := l.checkOut(ctx, "chart", e); err != nil {
		return nil, err
	}
	fetches := 0
	took, err := medianOf(b.repeats, func() (time.Duration, error) {
		defer func() { fetches = max(fetches, l.charts.mostFetches()) }()
		return l.plan(ctx, e, nil)
	})
	if err != nil {
		return nil, err
	}
	return []line{{
		work:     fmt.Sprintf("Chart bump over %s, `preflux plan`", l.fleet),
		measured: fmt.Sprintf("%s; fetches of a version: %d", round(took), fetches),
		target:   "one fetch per version",
		met:      fetches == 1,
	}}, nil
}
