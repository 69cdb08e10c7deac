package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/preflux/preflux/kube"
	"github.com/preflux/preflux/kube/kubetest"
	"github.com/preflux/preflux/kube/kubetest/internal/controllers"
	"github.com/preflux/preflux/kube/kubetest/internal/recorder"
)

// The results of a replay that are not a reason why it could not be played.
const (
	agrees     = "agree"
	agreesAnew = "agree, where Flux did otherwise than recorded"
	unverified = "differ only in what the plan calls unverified"
	disagrees  = "disagree"
	broken     = "ended in an error"
)

// A replayer plays recorded cases, and counts their results.
type replayer struct {
	planner *kube.Planner
	out     string

	mu     sync.Mutex
	counts map[string]int
}

// replay plans recorded cases on a live cluster, and fails if a plan and the controllers disagree.
// The controllers may well differ from the recording, since they may be of another version.
func replay(ctx context.Context, args []string) (err error) {
	r := &replayer{counts: map[string]int{}}
	flags := flag.NewFlagSet("fidelity replay", flag.ExitOnError)
	parallel := flags.Int("parallel", 3, "how many cases to play at once, each on an API server of its own")
	flags.StringVar(&r.out, "out", filepath.Join(".tools", "disagreements"), "the folder for the plan and the truth of each case that differs")
	_ = flags.Parse(args) // It exits on an error.
	if flags.NArg() == 0 || *parallel < 1 {
		return errors.New("name the cases to replay, and play at least one at a time")
	}
	cases := make([]caseFile, flags.NArg())
	for i, path := range flags.Args() {
		if cases[i], err = readCase(path); err != nil {
			return err
		}
	}
	stop, err := serveRegistry(cases...)
	if err != nil {
		return err
	}
	defer stop()
	if r.planner, err = kube.NewPlanner(kube.Settings{}); err != nil {
		return err
	}
	defer r.planner.Close()
	if err := r.playAll(ctx, cases, *parallel); err != nil {
		return err
	}
	fmt.Printf("\n%5d cases\n", len(cases))
	for _, result := range slices.Sorted(maps.Keys(r.counts)) {
		fmt.Printf("%5d %s\n", r.counts[result], result)
	}
	if failed := r.counts[disagrees] + r.counts[broken]; failed > 0 {
		return fmt.Errorf("%d of %d cases disagree with the controllers, or ended in an error", failed, len(cases))
	}
	return nil
}

func (r *replayer) playAll(ctx context.Context, cases []caseFile, parallel int) error {
	slices.SortStableFunc(cases, func(a, b caseFile) int { return cmp.Compare(recorder.Setup(a.Case), recorder.Setup(b.Case)) })
	queue, players := make(chan caseFile, len(cases)), make([]recorder.Player, parallel)
	for _, c := range cases {
		queue <- c
	}
	close(queue)
	var group sync.WaitGroup
	errs := make([]error, parallel)
	for i := range players {
		group.Go(func() {
			for c := range queue {
				result, details := r.play(ctx, &players[i], c)
				if ctx.Err() != nil {
					break
				}
				r.count(c, result, details)
				if result == broken { // Its cluster may be the cause.
					errs[i] = errors.Join(errs[i], players[i].Stop())
				}
			}
			errs[i] = errors.Join(errs[i], players[i].Stop())
		})
	}
	group.Wait()
	return errors.Join(append(errs, ctx.Err())...)
}

func (r *replayer) count(c caseFile, result string, details []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.counts[result]++
	fmt.Println(strings.Join(append([]string{c.Name + ": " + result}, details...), "\n  "))
}

func (r *replayer) play(ctx context.Context, player *recorder.Player, c caseFile) (result string, details []string) {
	var output kubetest.Output
	recording, err := player.Play(ctx, c.Case, c.scenario, func(run *recorder.Run) (err error) {
		output, err = plan(ctx, r.planner, run, c.scenario.Head())
		return err
	})
	if needs, ok := errors.AsType[recorder.Unplayable](err); ok {
		return "need " + string(needs), []string{err.Error()}
	} else if errors.Is(err, controllers.ErrUnknownFlag) {
		return "need a flag that this Flux lacks", []string{err.Error()}
	} else if err != nil {
		return broken, []string{err.Error()}
	}
	asRecorded := truthDiff(c.Case, c.Truth, recording.Truth) == ""
	compared := comparison{asPlayed(c.Case, recording).Compare(output), recording.Truth, output.Text}
	switch {
	case len(compared.Faults) == 0 && asRecorded:
		return agrees, nil
	case len(compared.Faults) == 0:
		result = agreesAnew
	case len(compared.Faults) == len(compared.Unverified):
		result = unverified
	default:
		result = disagrees
	}
	if err := errors.Join(os.MkdirAll(r.out, 0o750), os.WriteFile(filepath.Join(r.out, c.Name+".txt"), []byte(compared.describe()), 0o644)); err != nil {
		return broken, []string{err.Error()}
	}
	return result, compared.Faults
}

// asPlayed returns a case with the truth of a new recording. Of its header, only what says nothing of
// the recorded cluster still holds.
func asPlayed(c *kubetest.Case, recording *recorder.Recording) *kubetest.Case {
	before, after := recording.Outcome.Before, recording.Outcome.After
	played := &kubetest.Case{
		Truth: recording.Truth, Live: slices.AppendSeq(slices.Collect(maps.Values(before)), maps.Values(after)),
		Header: map[string][]string{"canary": c.Header["canary"], "racy": c.Header["racy"]},
	}
	// These two say which conclusion goes with the recorded failures. No flag is given, so a rule that needs one is silent.
	if slices.Equal(c.Truth.Failed, played.Truth.Failed) && c.Header["flag"] == nil {
		played.Header["passes"] = c.Header["passes"]
		played.Header["rule"] = slices.DeleteFunc(slices.Clone(c.Header["rule"]), func(rule string) bool { return !strings.HasSuffix(rule, " error") })
	}
	return played
}
