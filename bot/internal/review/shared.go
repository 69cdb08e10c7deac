package review

import (
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/preflux/preflux/bot/internal/ghapp"
	"github.com/preflux/preflux/bot/internal/queue"
	"github.com/preflux/preflux/bot/internal/task"
	"github.com/preflux/preflux/checks"
)

// GitHub keeps checks by commit, and goes by the newest run. So where several
// pull requests have one head, every run there shows the worst of their verdicts.

// undecided is the verdict of a run that is under way.
const undecided checks.Conclusion = ""

// severity lists the verdicts from the best to the worst.
var severity = []checks.Conclusion{checks.Success, undecided, checks.ActionRequired, checks.Failure}

func compareVerdicts(a, b checks.Conclusion) int {
	return slices.Index(severity, a) - slices.Index(severity, b)
}

// verdict returns what the subject's own run concludes, whatever others have its head.
func (s state) verdict() checks.Conclusion {
	switch {
	case s.Run.Mode == overriding:
		return checks.Success
	case s.Run.Mode == waiting:
		return checks.ActionRequired
	case !s.Run.Done:
		return undecided
	}
	return s.Run.Verdict
}

// pullsAt returns the open pull requests that have a head, by key.
func (j *job) pullsAt(ctx context.Context, head string) (map[string]state, error) {
	states, err := j.states.Mentioning(ctx, head)
	maps.DeleteFunc(states, func(_ string, s state) bool { return !s.Open || s.isGroup() || s.Head != head })
	return states, err
}

// worstOf returns the pull request with the worst verdict, and of several the oldest. There must be one.
func worstOf(pulls map[string]state) state {
	byNumber := slices.SortedFunc(maps.Values(pulls), func(a, b state) int { return a.Number - b.Number })
	return slices.MaxFunc(byNumber, func(a, b state) int { return compareVerdicts(a.verdict(), b.verdict()) })
}

// sharers returns the other pull requests that have a head. If there are any, the head is aligned once this subject is stored.
func (s *subject) sharers(ctx context.Context, head string) (map[string]state, error) {
	if s.isGroup() {
		return nil, nil
	}
	others, err := s.pullsAt(ctx, head)
	if delete(others, s.key); err != nil || len(others) == 0 {
		return nil, err
	}
	align := task.Task{Kind: task.Align, Delivery: s.task.Delivery, Repo: s.id, Pull: s.Number, Subject: s.key, Head: head}
	_, err = s.service.add(ctx, align, queue.Job{Lane: eventLane, Priority: forPeople, Key: rand.Text()})
	return others, err
}

// shared returns what the subject's run may show of its output. That is in progress while a worse verdict may yet come.
func (s *subject) shared(ctx context.Context, own ghapp.Output) (ghapp.Output, error) {
	others, err := s.sharers(ctx, s.Head)
	if len(others) == 0 {
		return own, err
	}
	if worst := worstOf(others); compareVerdicts(worst.verdict(), checks.Conclusion(own.Conclusion)) > 0 {
		own = sharedOutput(worst, own)
	}
	return own, err
}

// align sees to it that a head's newest run has the worst verdict, and that none is left in progress for another's sake.
func (j *job) align(ctx context.Context) error {
	// The subject that asked is stored once its lock is free.
	if err := j.with(ctx, j.task.Subject, func(*subject, context.Context) error { return nil }); err != nil {
		return err
	}
	head := j.task.Head
	unlock, err := j.service.Queue.Lock(ctx, j.id+" head/"+head)
	if err != nil {
		return err
	}
	defer unlock()
	// The runs are read first, so that the pull request of each is known.
	runs, err := j.github.Runs(ctx, head)
	if err != nil {
		return err
	}
	pulls, err := j.pullsAt(ctx, head)
	if err != nil {
		return err
	}
	output := cancelledOutput(false)
	if len(pulls) > 0 {
		if output, err = j.worstOutput(ctx, pulls); err != nil {
			return err
		}
	}
	var newest string
	for _, run := range runs {
		underWay := slices.ContainsFunc(slices.Collect(maps.Values(pulls)), func(s state) bool { return s.Run.Tag == run.Tag && !s.Run.Done })
		if newest = run.Conclusion; newest != "" || underWay || output.Conclusion == "" {
			continue
		}
		if _, err := j.github.UpdateRun(ctx, run, output, false); err != nil {
			return err
		}
		newest = output.Conclusion
	}
	if len(pulls) == 0 || newest == "" || newest == output.Conclusion {
		return nil
	}
	_, err = j.github.CreateRun(ctx, ghapp.Run{Head: head, Tag: "head/" + rand.Text()}, output, false)
	return err
}

// worstOutput returns the output of the pull request with the worst verdict.
func (j *job) worstOutput(ctx context.Context, pulls map[string]state) (ghapp.Output, error) {
	worst := worstOf(pulls)
	last, err := j.results.Get(ctx, pullKey(worst.Number))
	var output ghapp.Output
	switch {
	case worst.Run.Mode == overriding:
		output = overriddenOutput(worst.revision, last)
	case worst.Run.Mode == waiting:
		output = waitingOutput(worst.revision)
	case worst.verdict() == undecided:
		output = planningOutput(worst.revision)
	default:
		output = ghapp.Output{Conclusion: string(worst.verdict()), Title: last.Title, Summary: last.Report}
	}
	if output.Details = fmt.Sprint(j.github.URL(), "/pull/", worst.Number); len(pulls) > 1 && worst.verdict() != checks.Success {
		output = sharedOutput(worst, output)
	}
	return output, err
}

// sharedOutput gives an output the verdict of a pull request that has the same head.
func sharedOutput(worst state, output ghapp.Output) ghapp.Output {
	output.Conclusion = string(worst.verdict())
	output.Title = fmt.Sprintf("The check of #%d, which has this commit, %s", worst.Number, verdictWords[worst.verdict()])
	output.Summary = strings.Join([]string{
		"**" + output.Title + ".** GitHub shows one check for a commit, so the pull requests that share one get the worst of their verdicts.",
		"---", output.Summary,
	}, "\n\n")
	return output
}
