package review

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/preflux/preflux/bot/internal/ghapp"
	"github.com/preflux/preflux/bot/internal/mirror"
	"github.com/preflux/preflux/checks"
	"github.com/preflux/preflux/kube"
)

// maxCrashes is how often the process may die during a check before that fails.
const maxCrashes = 5

// A verdict is how one try at a check ended.
type verdict struct {
	began time.Time
	// base is the commit that was merged into, if the try got so far.
	base string
	// plan is nil if err kept it from being made, or if overrides pass all of a merge group.
	plan *kube.Plan
	err  error
	// outage is set if a temporary error kept the check from being finished.
	outage outage
	// secrets is set if the try found that only admins pushed.
	secrets clearance
	// accepted says who accepted findings, by key: those of a merge group's entries, or the uses of secrets that such admins stand for.
	accepted map[string]string
}

// plan does the work behind a run, and publishes it if the run still counts.
func (j *job) plan(ctx context.Context) error {
	stored, err := j.states.Get(ctx, j.task.Subject)
	if err != nil || !stored.Run.awaits(j.task.Run) {
		return err
	}
	if err := j.github.Short(); err != nil && !stored.isGroup() {
		return err
	}
	if err := j.awaitTurn(ctx, stored.Run.Wait); err != nil {
		return err
	}
	j.service.Metrics.Stage("queue", j.attempt.Waited)
	v, err := j.evaluate(ctx, stored.revision)
	if err != nil {
		return err
	}

	defer j.service.Metrics.Time("publish")()
	return j.with(ctx, j.task.Subject, func(s *subject, ctx context.Context) error {
		switch {
		case !s.Run.awaits(j.task.Run):
			return nil
		case v.outage.For != "":
			return s.wait(ctx, v)
		}
		if err := s.endWait(ctx); err != nil {
			return err
		}
		return s.publish(ctx, v)
	})
}

// evaluate makes one try at a revision. It fails only if there is no verdict to give.
func (j *job) evaluate(ctx context.Context, r revision) (v verdict, err error) {
	began := time.Now()
	if j.attempt.Crashes >= maxCrashes {
		return verdict{began: began, err: fmt.Errorf("preflux died %d times during this check: look at its log and its memory limit", j.attempt.Crashes)}, nil
	}
	spans, err := j.fetch(ctx, r)
	_, limited := errors.AsType[*ghapp.LimitError](err)
	switch {
	case limited || ghapp.Unservable(err) != nil:
		return v, err
	case errors.Is(err, mirror.ErrMissing):
		v = verdict{err: err, outage: newOutage(lateCommit, err.Error())}
	case ghapp.Refused(err):
		v = verdict{err: fmt.Errorf("cannot fetch the repository, so run `preflux doctor`: %w", err)}
	case err != nil:
		v = verdict{err: fmt.Errorf("cannot fetch the repository: %w", err), outage: newOutage(gitServer, err.Error())}
	default:
		if v, err = j.planSpans(ctx, r, spans); err != nil {
			return v, err
		}
	}
	if failure := v.failure(); strings.Contains(strings.ToLower(failure), syscall.ENOSPC.Error()) && v.err != nil {
		v.outage = newOutage("free space on preflux's disk", failure)
	} else if err == nil && j.mirror.Mend(ctx, failure) {
		j.log.WarnContext(ctx, "the copy of the repository was damaged, and is fetched anew")
		v.outage = newOutage("a new copy of the repository", "preflux's copy was damaged")
	}
	if v.began = began; v.plan != nil {
		v.plan.Took = time.Since(began)
	}
	return v, ctx.Err()
}

// planSpans returns the verdict of the first span that does not pass, or else of the last.
func (j *job) planSpans(ctx context.Context, r revision, spans []span) (v verdict, err error) {
	defer j.service.Metrics.Time("plan")()
	for i, change := range spans {
		if v = j.planVetted(ctx, r, change); v.err != nil || v.outage.For != "" {
			break
		}
		report := checks.Evaluate(v.plan, j.Policy).Accepted(change.accepted)
		if !r.isGroup() && usesSecret(report) {
			return j.planForAdmins(ctx, r, change, v, report)
		}
		if report.Conclusion() != checks.Success {
			break
		}
		if usesSecret(report) { // It has passed on stand-ins.
			distrust(spans[i+1:], v.base)
		}
	}
	return v, nil
}

func (j *job) planSpan(ctx context.Context, r revision, change span) verdict {
	v := verdict{base: change.base, accepted: change.accepted}
	v.plan, v.err = j.planSafely(ctx, kube.Request{
		Dir: j.mirror.Dir, Base: change.base, Head: change.head, Branch: r.Branch, URL: j.github.URL(),
		Clusters: j.Clusters, ShowLiveValues: j.ShowLiveValues, CheckImages: j.CheckImages,
		WithholdNewSecretUses: change.withheld && j.Policy.Levels[checks.SecretUse] != checks.Off,
	})
	v.outage = outageOf(v.plan)
	return v
}

// planForAdmins follows a plan that has withheld secrets with the real one, if only admins pushed.
func (j *job) planForAdmins(ctx context.Context, r revision, change span, withheld verdict, report *checks.Report) (verdict, error) {
	secrets, err := j.adminsClearance(ctx, r)
	if err != nil || secrets.By == "" {
		return withheld, err
	}
	change.withheld, change.accepted = false, map[string]string{}
	for _, w := range waitsOf(report) {
		if w.Rule == checks.SecretUse {
			change.accepted[w.Key] = secrets.By
		}
	}
	v := j.planSpan(ctx, r, change)
	v.secrets = secrets
	return v, nil
}

// fetch returns what to plan. It merges into the branch's tip, since a pull request's base.sha can trail it.
func (j *job) fetch(ctx context.Context, r revision) ([]span, error) {
	defer j.service.Metrics.Time("fetch")()
	pull := r.Number
	if r.isGroup() {
		pull = 0
	}
	commits, err := j.mirror.Fetch(ctx, pull, mirror.BranchRef(r.Branch), r.Head)
	if err != nil {
		return nil, err
	}
	if r.isGroup() {
		return j.groupSpans(ctx, r, commits[0])
	}
	return []span{{base: commits[0], head: r.Head, withheld: r.Secrets.By == ""}}, nil
}

// planSafely keeps a panic from ending the service.
func (j *job) planSafely(ctx context.Context, request kube.Request) (plan *kube.Plan, err error) {
	defer func() {
		if recover() != nil {
			// The value may quote a secret. The stack cannot.
			j.log.ErrorContext(ctx, "planning panicked", "stack", string(debug.Stack()))
			plan, err = nil, errors.New("preflux has a bug that this change brings out: report the stack trace in its log")
		}
	}()
	return j.service.Plan(ctx, request)
}

// partial reports whether something was left unchecked, so that any file may matter.
func (v verdict) partial() bool {
	return v.plan == nil || slices.ContainsFunc(v.plan.Clusters, func(c kube.ClusterPlan) bool { return c.Err != "" })
}

// failure returns the words of all that went wrong.
func (v verdict) failure() string {
	if v.err != nil {
		return v.err.Error()
	}
	var words []string
	if v.plan != nil {
		for _, c := range v.plan.Clusters {
			words = append(words, c.Err)
			for _, f := range c.Facts {
				words = append(words, f.Detail)
			}
		}
	}
	return strings.Join(words, "\n")
}
