package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"golang.org/x/tools/txtar"

	"github.com/preflux/preflux/kube/kubetest"
	"github.com/preflux/preflux/kube/kubetest/internal/recorder"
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

func recordFile(ctx context.Context, path string, repeat int, update bool) (verdict string, err error) {
	recorded, err := kubetest.ReadCase(path)
	if err != nil {
		return "", err
	}
	archive, err := txtar.ParseFile(path)
	if err != nil {
		return "", err
	}
	s, err := scenario.Parse(archive)
	if err != nil {
		return "", err
	}
	var last *recorder.Recording
	for range repeat {
		recording, err := recorder.Record(ctx, recorded, s)
		if err != nil {
			return "", err
		}
		if last != nil {
			if diff := truthDiff(recorded, last.Truth, recording.Truth); diff != "" {
				return "", fmt.Errorf("two runs differ; if Flux races here, add the header line \"racy: yes\":\n%s", diff)
			}
		}
		last = recording
	}
	if len(recorded.Live) > 0 && !update {
		if diff := truthDiff(recorded, recorded.Truth, last.Truth); diff != "" {
			return "", fmt.Errorf("differs from its recording (-recorded +now); -update replaces that:\n%s", diff)
		}
		return "same as its recording", nil
	}
	if err := last.Fill(archive); err != nil {
		return "", err
	}
	return "recorded", os.WriteFile(path, txtar.Format(archive), 0o644)
}

// truthDiff compares as much of two truths as a plan is held to.
func truthDiff(c *kubetest.Case, a, b kubetest.Truth) string {
	ignored := []string{"Messages"}
	if len(a.Failed) > 0 || c.Header["racy"] != nil {
		ignored = append(ignored, "Changes")
	}
	return cmp.Diff(a, b, cmpopts.IgnoreFields(kubetest.Truth{}, ignored...), cmpopts.EquateEmpty())
}
