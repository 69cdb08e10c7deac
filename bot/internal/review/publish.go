package review

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/preflux/preflux/bot/internal/ghapp"
	"github.com/preflux/preflux/bot/internal/queue"
	"github.com/preflux/preflux/bot/internal/task"
	"github.com/preflux/preflux/checks"
	"github.com/preflux/preflux/kube"
)

// A result is what is stored of a subject's last plan.
type result struct {
	Head, Base string
	// Inputs are the plan's. Partial says that any other file may matter too.
	Inputs  []string
	Partial bool
	// Title and Report are the check's text.
	Title  string `json:",omitzero"`
	Report string
}

// A judgement is a verdict as people will see it.
type judgement struct {
	verdict
	report *checks.Report
	output ghapp.Output
	// digest is the same for two judgements that differ only in when, and on which commit of the base, they were made.
	digest string
}

// judge applies the rules, and what people have accepted, to a verdict.
func (s *subject) judge(ctx context.Context, v verdict) (judgement, error) {
	if err := s.reservePage(ctx); err != nil {
		return judgement{}, err
	}
	s.noteClearance(ctx, v)
	accepted := v.accepted
	if !s.isGroup() {
		accepted = s.acceptedBy()
	}
	evaluate := func(plan *kube.Plan) *checks.Report {
		if v.err != nil {
			return checks.Unchecked(v.err).WithPage(s.pages.URL(s.Page))
		}
		return checks.Evaluate(plan, s.Policy).Accepted(accepted).WithPage(s.pages.URL(s.Page))
	}
	j := judgement{verdict: v, report: evaluate(v.plan).WithTime(v.began)}
	j.output = reportOutput(s.revision, j.report)
	j.output.Details = s.pages.URL(s.Page)
	if v.outage.For != "" {
		j.output = retryingOutput(v.outage, j.output)
		j.output.Conclusion = string(checks.Failure) // whatever level the operator gave the rule that reports it
	}
	timeless := reportOutput(s.revision, evaluate(withoutCircumstances(v.plan)))
	j.digest = fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, timeless.Conclusion, timeless.Summary, waitsOf(j.report))))
	return j, nil
}

// withoutCircumstances leaves out of a plan, which may be nil, what changes with others' work and is not worth an edit.
func withoutCircumstances(plan *kube.Plan) *kube.Plan {
	if plan == nil {
		return nil
	}
	bare := *plan
	bare.Took, bare.Clusters = 0, slices.Clone(plan.Clusters)
	for i := range bare.Clusters {
		c := &bare.Clusters[i]
		c.Unchanged, c.Unapplied, c.Images = 0, 0, kube.ImageCount{}
	}
	return &bare
}

// noteClearance records that only admins pushed, if the plan has found that out. A merge group goes by the findings' keys.
func (s *subject) noteClearance(ctx context.Context, v verdict) {
	if v.secrets.By == "" || s.Secrets.By != "" {
		return
	}
	s.Secrets = v.secrets
	if s.Findings == nil {
		s.Findings = map[string]finding{}
	}
	for key, by := range v.accepted {
		s.Findings[key] = finding{Rule: checks.SecretUse, By: by}
	}
	s.log.InfoContext(ctx, "a new use of a secret does not wait, since only admins pushed", "head", s.Head, "author", v.secrets.By)
}

// publish finishes the run with a verdict.
func (s *subject) publish(ctx context.Context, v verdict) error {
	if err := s.stillCurrent(ctx); err != nil {
		return err
	}
	if err := errors.Join(s.cancelAbandoned(ctx), s.show(ctx)); err != nil {
		return err
	}
	if v.plan == nil && v.err == nil {
		return s.finish(ctx, overriddenOutput(s.revision, result{}), "overridden", nil)
	}
	j, err := s.judge(ctx, v)
	if err != nil {
		return err
	}
	return s.announce(ctx, j)
}

// announce writes the comment and then the conclusion, so that a finished check has its comment.
func (s *subject) announce(ctx context.Context, j judgement) error {
	if err := s.store(ctx, j); err != nil {
		return err
	}
	if err := s.comment(ctx, j.output.Summary, j.report.Empty()); err != nil {
		return err
	}
	outcome := j.output.Conclusion
	if !j.report.Complete() || j.outage.For != "" {
		outcome = "unchecked"
	}
	return s.finish(ctx, j.output, outcome, waitsOf(j.report))
}

// store keeps all of a judgement that GitHub does not. The state is left for the caller to save.
func (s *subject) store(ctx context.Context, j judgement) error {
	s.Run.Basis = basis{Planned: j.began, Digest: j.digest, Marks: marksOf(j.plan)}
	planned := result{
		Head: s.Head, Base: j.base, Title: j.output.Title, Report: j.output.Summary,
		// What a finding misses, or an owner that would read the change, may arrive in any file.
		Partial: j.partial() || j.report.Empty() || j.output.Conclusion != string(checks.Success),
	}
	if j.plan != nil {
		planned.Inputs = j.plan.Inputs
	}
	err := errors.Join(s.storePage(ctx, j.report), s.results.Put(ctx, s.key, planned))
	if err != nil || s.isGroup() {
		return err
	}
	return s.merges.Expect(ctx, s.key, s.Head, j.plan)
}

// finish completes the run, counts it under the outcome, and records what it asks people to look at.
func (s *subject) finish(ctx context.Context, own ghapp.Output, outcome string, waits []checks.Wait) error {
	output, err := s.shared(ctx, own)
	if err != nil {
		return err
	}
	shown, err := s.complete(ctx, output)
	if ghapp.Status(err) == http.StatusUnprocessableEntity {
		s.log.ErrorContext(ctx, "GitHub refused the check's text, so it gets the conclusion alone", "error", err)
		shown, err = s.complete(ctx, bareOutput(output))
	}
	if err != nil {
		return err
	}
	if !s.Run.Done {
		s.concluded(ctx, s.Run, outcome)
	}
	s.Run.Done, s.Run.Verdict = true, checks.Conclusion(own.Conclusion)
	s.noteShown(waits, shown)
	return s.save(ctx)
}

// complete gives the run its output, and creates it if GitHub lacks it. It returns when that was, by GitHub's clock.
func (s *subject) complete(ctx context.Context, output ghapp.Output) (time.Time, error) {
	created := !s.Run.Started.IsZero()
	if created {
		at, err := s.github.UpdateRun(ctx, s.Run.Run, output, s.Run.Done || s.attempt.Failures+s.attempt.Crashes > 0)
		if !errors.Is(err, ghapp.ErrNoRun) {
			return at, err
		}
	}
	if output.Details == "" {
		output.Details = s.pullURL()
	}
	run, err := s.github.CreateRun(ctx, s.Run.Run, output, created)
	if err == nil {
		s.Run.Run = run
	}
	return run.Started, err
}

// stillCurrent returns an error if the pull request has moved on, and its webhook is late or lost.
func (s *subject) stillCurrent(ctx context.Context) error {
	if s.isGroup() {
		return nil
	}
	pull, err := s.github.Pull(ctx, s.Number)
	if err != nil {
		return err
	}
	if s.is(pull) {
		s.Draft = pull.Draft
		return nil
	}
	// Following cancels this job, so another does it.
	follow := task.Task{Kind: task.Follow, Delivery: s.task.Delivery, Repo: s.id, Pull: s.Number}
	if _, err := s.service.add(ctx, follow, queue.Job{Lane: eventLane, Priority: forPeople, Key: s.Run.Tag}); err != nil {
		return err
	}
	return later(2 * time.Second)
}
