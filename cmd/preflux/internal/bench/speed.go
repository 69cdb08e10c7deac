package main

import (
	"context"
	"errors"
	"fmt"
	"time"
)

const aimedDiff = "`flux diff` aimed by hand"

// aimedTime times flux diff on a change to one file, aimed at its Kustomization.
func (b *bench) aimedTime(ctx context.Context, l *lab) (_ time.Duration, err error) {
	if b.aimed[l.fleet] == 0 {
		e := l.fleet.bumpImage(0, l.newVersion())
		if err := l.checkOut(ctx, "one", e); err != nil {
			return 0, err
		}
		b.aimed[l.fleet], err = medianOf(b.repeats, func() (time.Duration, error) { return diff(l.diffCommand(ctx, appName(0), appPath(appName(0))), e) })
	}
	return b.aimed[l.fleet], err
}

// coldTime checks an edit out, and times preflux plan on it.
func (b *bench) coldTime(ctx context.Context, l *lab, branch string, e edit) (time.Duration, error) {
	if err := l.checkOut(ctx, branch, e); err != nil {
		return 0, err
	}
	return medianOf(b.repeats, func() (time.Duration, error) { return l.plan(ctx, e, nil) })
}

func (b *bench) coldOneFile(target float64) measure {
	return func(ctx context.Context, l *lab) ([]line, error) {
		flux, err := b.aimedTime(ctx, l)
		if err != nil {
			return nil, err
		}
		took, err := b.coldTime(ctx, l, "one", l.fleet.bumpImage(0, l.newVersion()))
		if err != nil {
			return nil, err
		}
		return []line{versus("One file, cold `preflux plan`", took, aimedDiff, flux, target)}, nil
	}
}

func (b *bench) changeToAll(target float64) measure {
	return func(ctx context.Context, l *lab) ([]line, error) {
		e := l.fleet.shareVersion(l.newVersion())
		took, err := b.coldTime(ctx, l, "all", e)
		if err != nil {
			return nil, err
		}
		flux, err := medianOf(b.fluxRepeats, func() (time.Duration, error) { return diff(l.recursiveDiffCommand(ctx), e) })
		if err != nil {
			return nil, err
		}
		return []line{versus(fmt.Sprintf("A change to all %d, `preflux plan`", l.fleet.apps), took, "`flux diff --recursive`", flux, target)}, nil
	}
}

// warmTimes run from a webhook to the finished check. chartBump is zero for a fleet without releases.
type warmTimes struct{ oneFile, chartBump time.Duration }

// beside holds the times against others.
func (w warmTimes) beside(rival string, other warmTimes, target float64) []line {
	lines := []line{versus("One file, webhook to finished check", w.oneFile, rival, other.oneFile, target)}
	if w.chartBump > 0 {
		lines = append(lines, versus("One chart bump, webhook to finished check", w.chartBump, rival, other.chartBump, target))
	}
	return lines
}

func (b *bench) measureWarm(ctx context.Context, l *lab) (times warmTimes, err error) {
	s, err := l.serve(ctx, serving{})
	if err != nil {
		return times, err
	}
	defer s.stop()
	times.oneFile, err = medianOf(b.repeats, func() (time.Duration, error) { return s.checkOneFile(ctx) })
	if err == nil && l.fleet.releases > 0 {
		times.chartBump, err = medianOf(b.repeats, func() (time.Duration, error) { return s.checkChartBump(ctx) })
	}
	return times, err
}

func (b *bench) warmChecks(target float64) measure {
	return func(ctx context.Context, l *lab) ([]line, error) {
		flux, err := b.aimedTime(ctx, l)
		if err != nil {
			return nil, err
		}
		times, err := b.measureWarm(ctx, l)
		if err != nil {
			return nil, err
		}
		b.warm[l.fleet] = times
		return times.beside(aimedDiff, warmTimes{flux, flux}, target), nil
	}
}

func (b *bench) scale(small fleet, target float64) measure {
	return func(ctx context.Context, l *lab) ([]line, error) {
		before, measured := b.warm[small]
		if !measured {
			return nil, errors.New("the warm row left no time to compare with")
		}
		if err := l.checkOut(ctx, "one", l.fleet.bumpImage(0, l.newVersion())); err != nil { // for -keep
			return nil, err
		}
		times, err := b.measureWarm(ctx, l)
		if err != nil {
			return nil, err
		}
		return times.beside(fmt.Sprintf("among %d Kustomizations, not %d", small.apps, l.fleet.apps), before, target), nil
	}
}

func (b *bench) bumpAllCharts(ctx context.Context, l *lab) ([]line, error) {
	e := l.fleet.bumpChart(0, l.fleet.releases, l.newVersion())
	if err := errors.Join(l.publish(e.version), l.checkOut(ctx, "chart", e)); err != nil {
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
		work:     fmt.Sprintf("A chart bump over %d releases, `preflux plan`", l.fleet.releases),
		measured: fmt.Sprintf("%s; fetches of a version: %d", round(took), fetches),
		target:   "one fetch per version",
		met:      fetches == 1,
	}}, nil
}
