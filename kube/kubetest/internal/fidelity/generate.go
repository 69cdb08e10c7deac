package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/preflux/preflux/kube/kubetest"
	"github.com/preflux/preflux/kube/kubetest/internal/generator"
)

// A search plays generated fleets, and keeps what disagrees.
type search struct {
	seed                             uint64
	fleets, merges, parallel, shrink int
	out                              string
	workloads                        bool

	bench *bench
	mu    sync.Mutex
	tally tally
	found []disagreement
}

// generate plans and merges generated changes, and fails if a plan and the controllers disagree.
func generate(ctx context.Context, args []string) (err error) {
	s := &search{tally: tally{exemptions: map[kubetest.Exemption]int{}}}
	flags := flag.NewFlagSet("fidelity generate", flag.ExitOnError)
	flags.Uint64Var(&s.seed, "seed", rand.Uint64N(1e9), "the first fleet's seed; each further fleet has the next number (default: a random one)")
	flags.IntVar(&s.fleets, "fleets", 10, "the number of fleets")
	flags.IntVar(&s.merges, "merges", 10, "the number of merges to each fleet")
	flags.IntVar(&s.parallel, "parallel", 10, "how many fleets use the cluster at once")
	flags.IntVar(&s.shrink, "shrink", 30, "how many smaller histories to try for each disagreement")
	flags.StringVar(&s.out, "out", filepath.Join(".tools", "disagreements"), "the folder for each disagreement's scenario and plan")
	flags.BoolVar(&s.workloads, "workloads", false, "draw nothing but workloads and what constrains their Pods")
	_ = flags.Parse(args) // It exits on an error.
	if min(s.fleets, s.merges, s.parallel) < 1 || flags.NArg() > 0 {
		return errors.New("-fleets, -merges and -parallel must be at least 1, and generate takes no arguments")
	}
	started := time.Now()
	if s.bench, err = startBench(ctx); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.bench.stop()) }()
	fmt.Printf("Playing %d merges to each fleet of the seeds %d to %d.\n", s.merges, s.seed, s.seed+uint64(s.fleets)-1)
	played := s.each(ctx, s.fleets, func(i int) error { return s.playFleet(ctx, s.seed+uint64(i)) })
	fmt.Printf("\n%sThe merges took %s.\n", s.tally, time.Since(started).Round(time.Second))
	if err := errors.Join(played, s.each(ctx, len(s.found), func(i int) error { return s.shrinkAndSave(ctx, s.found[i]) })); err != nil {
		return err
	}
	if len(s.found) > 0 {
		return fmt.Errorf("%d of %d plans disagree with the controllers", len(s.found), s.tally.merges)
	}
	return nil
}

// each calls a function with the numbers below a count, some at once. An error stops no other call.
func (s *search) each(ctx context.Context, count int, call func(i int) error) error {
	var group errgroup.Group
	group.SetLimit(s.parallel)
	errs := make([]error, count)
	for i := 0; i < count && ctx.Err() == nil; i++ {
		group.Go(func() error {
			errs[i] = call(i)
			return nil
		})
	}
	return errors.Join(append(errs, group.Wait(), ctx.Err())...)
}

func (s *search) playFleet(ctx context.Context, seed uint64) error {
	draw := generator.Draw
	if s.workloads {
		draw = generator.DrawWorkloads
	}
	history := draw(seed, s.merges)
	var unsaved error
	err := s.bench.play(ctx, history, 1, func(revision int, c comparison) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.tally.count(c)
		if len(c.Faults) > 0 {
			d := disagreement{filepath.Join(s.out, fmt.Sprintf("seed-%d-merge-%d", seed, revision)), history[:revision+1], c}
			s.found, unsaved = append(s.found, d), errors.Join(unsaved, d.save())
			fmt.Printf("Seed %d, merge %d disagrees:\n  %s\n", seed, revision, strings.Join(c.Faults, "\n  "))
		}
		if s.tally.merges%50 == 0 {
			fmt.Printf("%d merges are done.\n", s.tally.merges)
		}
	})
	if err = errors.Join(err, unsaved); err != nil {
		return fmt.Errorf("seed %d: %w", seed, err)
	}
	return nil
}

// shrinkAndSave replaces a saved disagreement with the smallest history that is found to have its first fault.
func (s *search) shrinkAndSave(ctx context.Context, d disagreement) error {
	anyFleet := func(fault string) string { return fleetPrefix.ReplaceAllString(fault, "") }
	wanted := anyFleet(d.Faults[0])
	d.history = d.history.Shrink(s.shrink, func(smaller generator.History) (holds bool) {
		err := s.bench.play(ctx, smaller, len(smaller)-1, func(_ int, c comparison) {
			if holds = slices.ContainsFunc(c.Faults, func(fault string) bool { return anyFleet(fault) == wanted }); holds {
				d.comparison = c
			}
		})
		return holds && err == nil
	})
	fmt.Printf("Saved %s.txtar, with %d revisions.\n", d.file, len(d.history))
	return d.save()
}
