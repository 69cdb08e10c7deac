package chart

import (
	"cmp"

	"github.com/preflux/preflux/kube/internal/fault"
)

const (
	// MaxSize bounds a chart's unpacked files together, and maxFile each of them, as helm-controller does.
	MaxSize = 100 << 20
	maxFile = 5 << 20

	maxFiles        = 100_000
	maxDependencies = 1000
	maxIgnoreFile   = 64 << 10
)

// Limits are the sizes in bytes that source-controller accepts. A zero field means its default.
type Limits struct {
	// Index is --helm-index-max-size, Archive --helm-chart-max-size, and File --helm-chart-file-max-size.
	Index, Archive, File int64
}

// OrDefault returns l with its zero fields filled in.
func (l Limits) OrDefault() Limits {
	return Limits{Index: cmp.Or(l.Index, 50<<20), Archive: cmp.Or(l.Archive, 10<<20), File: cmp.Or(l.File, maxFile)}
}

// CheckArchive returns an error if source-controller refuses a packaged chart of this size.
func (l Limits) CheckArchive(size int64) error {
	if limit := l.OrDefault().Archive; size > limit {
		return fault.Failf("the packaged chart is past source-controller's limit of %d bytes", limit).
			Fix("Make the chart smaller, or raise the controller's --helm-chart-max-size.")
	}
	return nil
}

// CheckSize returns an error that names the limit, if an unpacked chart of this size is past one.
func CheckSize(files int, size int64) error {
	const fix = "Leave what the templates do not need out of the chart, with .helmignore."
	switch {
	case size > MaxSize:
		return fault.Failf("the chart unpacks past the limit of %d MiB", MaxSize>>20).Fix(fix)
	case files > maxFiles:
		return fault.Failf("the chart unpacks past the limit of %d files", maxFiles).Fix(fix)
	}
	return nil
}
