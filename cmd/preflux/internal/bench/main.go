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
	apps, objects, factor, clusters       int
	repeats, fluxRepeats, plans, hookRate int
	delay, hookTime, refresh              time.Duration
	keep, replaceCRDs                     bool
}

// A row is one piece of work, measured on a fleet.
type row struct {
	name    string
	fleet   fleet
	measure measure
}

type measure = func(context.Context, *lab) ([]line, error)

// A bench holds the figures that several rows share.
type bench struct {
	options
	// aimed is the time of flux diff aimed by hand, and warm those of the service, by fleet.
	aimed map[fleet]time.Duration
	warm  map[fleet]warmTimes
}

// allRows lists those that share a fleet together, so that each fleet is loaded once.
func (b *bench) allRows() []row {
	realistic := fleet{apps: b.apps, objects: b.objects, releases: max(b.apps*4/5, 1), others: b.apps / 5, secrets: true, delay: b.delay}
	nearby := realistic
	nearby.delay = 0
	plain := fleet{apps: 2 * b.apps, objects: b.objects}
	return []row{
		{"one", realistic, b.coldOneFile(1.0 / 6)},
		{"warm", realistic, b.warmChecks(1.0 / 3)},
		{"all", realistic, b.changeToAll(1.0 / 20)},
		{"scale", realistic.times(b.factor), b.scale(realistic, 1.5)},
		{"memory", nearby, b.memory},
		{"plain-one", plain, b.coldOneFile(1.5)},
		{"plain-warm", plain, b.warmChecks(2)},
		{"plain-all", plain, b.changeToAll(1.0 / 4)},
		{"webhook", plain, b.webhooks},
		{"plain-scale", plain.times(b.factor), b.scale(plain, 3)},
		{"quiet", nearby, b.quietPlans}, // It moves the base branch, and needs a GitHub whose limits are not yet used.
		{"charts", fleet{apps: 1, objects: 1, releases: max(b.apps/2, 1)}, b.bumpAllCharts},
		{"crds", fleet{apps: 1, objects: 2, largeCRDs: true}, b.crdsOnClusters},
		{"large-chart", fleet{apps: 1, objects: 2, releases: 1, largeChart: true, replacesCRDs: b.replaceCRDs}, b.largeChartOnClusters},
	}
}

func main() {
	log.SetFlags(log.Ltime)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	o, err := parseFlags()
	if err == nil {
		err = (&bench{options: o, aimed: map[fleet]time.Duration{}, warm: map[fleet]warmTimes{}}).run(ctx)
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
	rows := flag.String("rows", strings.Join(names, ","), "the rows to measure; a scale row brings its warm row with it")
	flag.StringVar(&o.preflux, "preflux", filepath.Join(kubetest.Root(), "bin", "preflux"), "the program to measure")
	flag.IntVar(&o.apps, "apps", 100, "Kustomizations in the realistic fleet; the plain one has twice as many")
	flag.IntVar(&o.objects, "objects", 20, "objects in each Kustomization, at least 2")
	flag.IntVar(&o.factor, "factor", 10, "how many times as large the fleets of the scale rows are")
	flag.IntVar(&o.clusters, "clusters", 16, "clusters in the crds and large-chart rows")
	flag.DurationVar(&o.delay, "delay", 20*time.Millisecond, "a round trip to the realistic fleet's API server")
	flag.IntVar(&o.repeats, "repeats", 5, "runs behind each median")
	flag.IntVar(&o.fluxRepeats, "flux-repeats", 1, "runs behind each median of flux diff --recursive")
	flag.IntVar(&o.plans, "plans", 500, "plans in the memory row, at least 10")
	flag.IntVar(&o.hookRate, "webhook-rate", 100, "deliveries a second in the webhook row")
	flag.DurationVar(&o.hookTime, "webhook-time", 30*time.Second, "length of the webhook row, at least 1s")
	flag.DurationVar(&o.refresh, "refresh", time.Minute, "refreshInterval in the quiet row, whose first plans must take less than half of it")
	flag.BoolVar(&o.replaceCRDs, "replace-crds", false, "set upgrade.crds to CreateReplace in the large-chart row, which then takes several times as long")
	flag.BoolVar(&o.keep, "keep", false, "leave the last fleet up until interrupted, and print the commands to profile on it")
	flag.Parse()

	o.rows = strings.Split(*rows, ",")
	for _, name := range o.rows {
		if !slices.Contains(names, name) {
			return o, fmt.Errorf("there is no row %q: choose from %s", name, strings.Join(names, ", "))
		}
		if prefix, scales := strings.CutSuffix(name, "scale"); scales {
			o.rows = append(o.rows, prefix+"warm")
		}
	}
	if min(o.apps, o.factor, o.clusters, o.repeats, o.fluxRepeats, o.hookRate) < 1 || o.objects < 2 || o.plans < 2*stretches || o.hookTime < time.Second {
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
		began := time.Now()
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
			log.Printf("%s: %s; %s", line.work, line.measured, line.beside)
			line.row = r.name
			lines = append(lines, line)
		}
		log.Printf("%s took %s", r.name, round(time.Since(began)))
	}
	printTable(lines, b.flux)
	failure := errors.Join(append(errs, ctx.Err())...)
	if b.keep && l != nil {
		l.pause(ctx, failure)
	}
	return failure
}
