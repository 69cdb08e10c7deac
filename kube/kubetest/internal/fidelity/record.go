package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"slices"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"golang.org/x/tools/txtar"

	"github.com/preflux/preflux/kube/kubetest"
	"github.com/preflux/preflux/kube/kubetest/internal/recorder"
	"github.com/preflux/preflux/kube/kubetest/internal/registry"
	"github.com/preflux/preflux/kube/kubetest/internal/scenario"
)

// record turns scenarios into cases, and holds cases against what the controllers do today.
func record(ctx context.Context, args []string) error {
	flags := flag.NewFlagSet("fidelity record", flag.ExitOnError)
	repeat := flags.Int("repeat", 3, "how often to play each file; every time must give the same truth")
	update := flags.Bool("update", false, "replace the recording of a case that has one, instead of comparing with it")
	_ = flags.Parse(args) // It exits on an error.
	if flags.NArg() == 0 || *repeat < 1 {
		return errors.New("name the files to record, and play each at least once")
	}
	failed := 0
	for _, path := range flags.Args() {
		verdict, err := recordFile(ctx, path, *repeat, *update)
		if ctx.Err() != nil {
			return ctx.Err()
		} else if err != nil {
			failed++
			verdict = err.Error()
		}
		fmt.Printf("%s: %s\n", path, verdict)
	}
	if failed > 0 {
		return fmt.Errorf("%d of %d files could not be recorded, or differ from their recording", failed, flags.NArg())
	}
	return nil
}

// A caseFile is a case, or a scenario that is to become one.
type caseFile struct {
	*kubetest.Case
	archive  *txtar.Archive
	scenario *scenario.Scenario
}

func readCase(path string) (c caseFile, err error) {
	if c.Case, err = kubetest.ReadCase(path); err != nil {
		return c, err
	}
	if c.archive, err = txtar.ParseFile(path); err != nil {
		return c, err
	}
	c.scenario, err = scenario.Parse(c.archive)
	return c, err
}

// serveRegistry runs the registry that some cases name, if one of these does, until stop is called.
func serveRegistry(cases ...caseFile) (stop func(), err error) {
	if !slices.ContainsFunc(cases, func(c caseFile) bool { return c.scenario.Has(registry.NamedIn) }) {
		return func() {}, nil
	}
	server, err := registry.StartForControllers()
	if err != nil {
		return nil, err
	}
	return server.Close, nil
}

// recordOnce plays a case on a new cluster.
func recordOnce(ctx context.Context, c caseFile) (*recorder.Recording, error) {
	var player recorder.Player
	recording, err := player.Play(ctx, c.Case, c.scenario, nil)
	return recording, errors.Join(err, player.Stop())
}

func recordFile(ctx context.Context, path string, repeat int, update bool) (verdict string, err error) {
	c, err := readCase(path)
	if err != nil {
		return "", err
	}
	stop, err := serveRegistry(c)
	if err != nil {
		return "", err
	}
	defer stop()
	var last *recorder.Recording
	for range repeat {
		recording, err := recordOnce(ctx, c)
		if err != nil {
			return "", err
		}
		if last != nil {
			if diff := truthDiff(c.Case, last.Truth, recording.Truth); diff != "" {
				return "", fmt.Errorf("two runs differ; if Flux races here, add the header line \"racy: yes\":\n%s", diff)
			}
		}
		last = recording
	}
	if len(c.Live) > 0 && !update {
		if diff := truthDiff(c.Case, c.Truth, last.Truth); diff != "" {
			return "", fmt.Errorf("differs from its recording (-recorded +now); -update replaces that:\n%s", diff)
		}
		return "same as its recording", nil
	}
	if err := last.Fill(c.archive); err != nil {
		return "", err
	}
	return "recorded", os.WriteFile(path, txtar.Format(c.archive), 0o644)
}

// truthDiff compares as much of two truths as a plan is held to.
func truthDiff(c *kubetest.Case, a, b kubetest.Truth) string {
	ignored := []string{"Messages"}
	if len(a.Failed) > 0 || c.Header["racy"] != nil {
		ignored = append(ignored, "Changes")
	}
	return cmp.Diff(a, b, cmpopts.IgnoreFields(kubetest.Truth{}, ignored...), cmpopts.EquateEmpty())
}
