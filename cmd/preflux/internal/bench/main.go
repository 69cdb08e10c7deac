// Bench times preflux beside `flux diff` on a generated fleet in a real API server.
// docs/performance.md gives the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/preflux/preflux/kube/kubetest"
)

type options struct {
	preflux, flux                         string
	rows                                  []string
	small, large, objects, releases       int
	repeats, fluxRepeats, plans, hookRate int
	hookTime                              time.Duration
	keep                                  bool
}

// A row is one piece of work, measured on a fleet.
type row struct {
	name    string
	fleet   fleet
	measure func(context.Context, *lab) ([]line, error)
}

// A bench holds the figures that several rows share.
type bench struct {
	options
	warmSmall time.Duration
}

// allRows lists those that share a fleet together, so that each fleet is loaded once.
func (b *bench) allRows() []row {
	small := fleet{apps: b.small, objects: b.objects}
	return []row{
		{"one", small, b.oneFile},
		{"warm", small, b.warm},
		{"all", small, b.sharedComponent},
		{"webhook", small, b.webhooks},
		{"memory", small, b.memory},
		{"chart", fleet{releases: b.releases}, b.chartBump},
		{"scale", fleet{apps: b.large, objects: b.objects}, b.scale},
	}
}

func main() {
	log.SetFlags(log.Ltime)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	o, err := parseFlags()
	if err == nil {
		err = (&bench{options: o}).run(ctx)
	}
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func parseFlags() (o options, err error) {
	var names []string
	for _, r := range new(bench).allRows() {
		names = append(names, r.name)
	}
	rows := flag.String("rows", strings.Join(names, ","), "the rows to measure; scale brings warm with it")
	flag.StringVar(&o.preflux, "preflux", filepath.Join(kubetest.Root(), "bin", "preflux"), "the program to measure")
	flag.IntVar(&o.small, "small", 200, "Kustomizations in the fleet")
	flag.IntVar(&o.large, "large", 2000, "Kustomizations in the fleet of the scale row")
	flag.IntVar(&o.objects, "objects", 20, "objects in each Kustomization, at least 2")
	flag.IntVar(&o.releases, "releases", 50, "HelmReleases in the chart row")
	flag.IntVar(&o.repeats, "repeats", 9, "runs behind each median")
	flag.IntVar(&o.fluxRepeats, "flux-repeats", 3, "runs behind each median of flux diff --recursive")
	flag.IntVar(&o.plans, "plans", 500, "plans in the memory row, at least 10")
	flag.IntVar(&o.hookRate, "webhook-rate", 100, "deliveries a second in the webhook row")
	flag.DurationVar(&o.hookTime, "webhook-time", 30*time.Second, "length of the webhook row, at least 1s")
	flag.BoolVar(&o.keep, "keep", false, "leave the last fleet up until interrupted, and print the commands to profile on it")
	flag.Parse()

	o.rows = strings.Split(*rows, ",")
	for _, name := range o.rows {
		if !slices.Contains(names, name) {
			return o, fmt.Errorf("there is no row %q: choose from %s", name, strings.Join(names, ", "))
		}
	}
	if slices.Contains(o.rows, "scale") {
		o.rows = append(o.rows, "warm")
	}
	if min(o.small, o.large, o.releases, o.repeats, o.fluxRepeats, o.hookRate) < 1 || o.objects < 2 || o.plans < 2*stretches || o.hookTime < time.Second {
		return o, errors.New("a size or a count is too small: see -h")
	}
	if o.preflux, err = filepath.Abs(o.preflux); err != nil {
		return o, err
	}
	o.flux, err = kubetest.Program("flux")
	return o, err
}

// run fails if a row could not be measured. A missed target is a result, not a failure.
func (b *bench) run(ctx context.Context) error {
	var (
		l     *lab
		lines []line
		errs  []error
	)
	defer func() { l.close() }()
	for _, r := range b.allRows() {
		if !slices.Contains(b.rows, r.name) || ctx.Err() != nil {
			continue
		}
		var err error
		if l == nil || l.fleet != r.fleet {
			l.close()
			log.Printf("loading %s", r.fleet)
			l, err = openLab(ctx, b.options, r.fleet)
		}
		var measured []line
		if err == nil {
			log.Printf("measuring %s", r.name)
			measured, err = r.measure(ctx, l)
		}
		if err != nil {
			errs = append(errs, fmt.Errorf("row %s: %w", r.name, err))
		}
		for _, line := range measured {
			log.Printf("%s: %s", line.work, line.measured)
		}
		lines = append(lines, measured...)
	}
	printTable(lines, b.flux)
	failure := errors.Join(append(errs, ctx.Err())...)
	if b.keep && l != nil {
		l.pause(ctx, failure)
	}
	return failure
}
