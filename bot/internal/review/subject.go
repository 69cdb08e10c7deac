package review

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/preflux/preflux/bot/internal/ghapp"
	"github.com/preflux/preflux/bot/internal/queue"
	"github.com/preflux/preflux/bot/internal/task"
	"github.com/preflux/preflux/checks"
)

func pullKey(number int) string   { return fmt.Sprint("pull/", number) }
func groupKey(head string) string { return "group/" + head }

// A state is what is stored about a subject. Its field names last from one version to the next.
type state struct {
	revision
	// Run is the one that counts. Abandoned are those that must yet be cancelled.
	Run       run
	Abandoned []run
	// Comment is the id of the App's comment, and LastCommand that of the last /recheck or override obeyed.
	Comment, LastCommand int64
	// Commands says of each command that was dealt with, by its id, whether it was obeyed.
	Commands map[int64]bool `json:",omitzero"`
	// Unwritten says that there is a text for the comment, and no comment yet.
	Unwritten bool `json:",omitzero"`
	// Replaced are the last heads that a webhook has shown a push over.
	Replaced []string `json:",omitzero"`
	// Page is the token of the report's page, once there is one.
	Page string `json:",omitzero"`
}

// A revision is what is checked, and what people have said about it. A new head or branch starts afresh.
type revision struct {
	ghapp.Pull
	// GroupBase is the commit that a merge group is made on: the branch's tip, or the
	// entry ahead of it in the queue. It is empty for a pull request.
	GroupBase string
	// Behind is set for an overridden merge group that may hold other entries, which the override does not pass.
	Behind bool `json:",omitzero"`
	// Shown is when its first run began, by GitHub's clock.
	Shown time.Time
	// Approved lets a fork's commit be planned.
	Approved bool
	// Override is the comment that passes the check, if its id is not 0.
	Override task.Comment
	// Findings are those that wait for a person or were accepted, by key. Reviews are the ids of the approvals that were weighed.
	Findings map[string]finding `json:",omitzero"`
	Reviews  []int64            `json:",omitzero"`
	Secrets  clearance          `json:",omitzero"`
}

// A run is a check run, and the work behind it.
type run struct {
	ghapp.Run
	Mode mode
	// Cause is the delivery that asked for the run.
	Cause    string
	Priority int
	// Begun is by preflux's clock.
	Begun time.Time
	// Job is the id of the job that plans. JobTag is set if that began with an earlier run, and is that run's tag.
	Job    int64
	JobTag string `json:",omitzero"`
	// Done says that GitHub has the run's outcome. If it has a Wait, its job goes on all the same.
	Done bool
	Wait wait `json:",omitzero"`
	// Verdict and Basis are those of a plan that is done.
	Verdict checks.Conclusion `json:",omitzero"`
	Basis   basis             `json:",omitzero"`
}

func (r run) jobTag() string { return cmp.Or(r.JobTag, r.Tag) }

// pending reports whether there is work left to do.
func (r run) pending() bool { return !r.Done || r.Wait.For != "" }

// awaits reports whether the run needs the job that was added for a tag.
func (r run) awaits(tag string) bool { return r.jobTag() == tag && r.pending() }

// mode says how a run comes to its conclusion.
type mode string

const (
	planning   mode = "plan"
	waiting    mode = "wait"
	overriding mode = "override"
)

func (r revision) mode() mode {
	switch {
	case r.Override.ID != 0 && !r.Behind:
		return overriding
	case r.Fork && !r.Approved:
		return waiting
	}
	return planning
}

func (r revision) isGroup() bool { return r.GroupBase != "" }

// is reports whether the pull request is still open at this revision.
func (r revision) is(p ghapp.Pull) bool {
	return r.Open && p.Open && r.Head == p.Head && r.Branch == p.Branch
}

// A subject is a locked state, in the hands of one job.
type subject struct {
	*job
	state
	key string
	// begun is set if this job made Run, so that GitHub cannot have it yet.
	begun bool
}

// with locks a subject for the time of a change.
func (j *job) with(ctx context.Context, key string, change func(*subject, context.Context) error) error {
	unlock, err := j.service.Queue.Lock(ctx, j.id+" "+key)
	if err != nil {
		return err
	}
	defer unlock()
	stored, err := j.states.Get(ctx, key)
	if err != nil {
		return err
	}
	return change(&subject{job: j, state: stored, key: key}, ctx)
}

func (s *subject) save(ctx context.Context) error { return s.states.Put(ctx, s.key, s.state) }

func (s *subject) abandon() {
	if s.Run.Tag != "" && !s.Run.Done {
		s.Abandoned = append(s.Abandoned, s.Run)
	}
	s.Run = run{}
}

// begin replaces the run. GitHub cannot put a completed one back in progress, so it is always a new one.
func (s *subject) begin(ctx context.Context, priority int) error {
	s.abandon()
	s.Run = run{Run: s.newCheckRun(s.mode()), Mode: s.mode(), Cause: s.task.Delivery, Priority: priority, Begun: time.Now()}
	s.begun = true
	if err := s.save(ctx); err != nil {
		return err
	}
	return s.settle(ctx)
}

func (s *subject) newCheckRun(m mode) ghapp.Run {
	return ghapp.Run{Head: s.Head, Tag: s.key + "/" + string(m) + "/" + rand.Text()}
}

// close cancels what is under way, and forgets the subject.
func (s *subject) close(ctx context.Context) error {
	if err := s.watchMerge(ctx); err != nil {
		return err
	}
	s.abandon()
	s.revision = revision{Pull: ghapp.Pull{Number: s.Number, Head: s.Head}, GroupBase: s.GroupBase}
	if len(s.Abandoned) > 0 {
		if err := s.save(ctx); err != nil {
			return err
		}
	}
	return s.settle(ctx)
}

// settle brings the queue and GitHub in line with the state. It can be repeated from any point.
func (s *subject) settle(ctx context.Context) error {
	if s.Open && !s.Run.pending() && len(s.Abandoned) == 0 {
		return nil
	}
	if err := s.cancelAbandoned(ctx); err != nil {
		return err
	}
	if !s.Open {
		return s.forget(ctx)
	}
	if s.Run.Mode == planning && s.Run.pending() {
		// The job goes first, so that it fetches while the run is created.
		var err error
		if s.Run.Job, err = s.service.add(ctx,
			task.Task{Kind: task.Plan, Delivery: s.Run.Cause, Repo: s.id, Pull: s.Number, Subject: s.key, Run: s.Run.jobTag()},
			queue.Job{Lane: s.lane, Priority: s.Run.Priority, Key: s.Run.jobTag()},
		); err != nil {
			return err
		}
	}
	return errors.Join(s.show(ctx), s.save(ctx))
}

// settleIfOpen is settle for a task that does not know whether the subject is still there.
func (s *subject) settleIfOpen(ctx context.Context) error {
	if !s.Open {
		return nil
	}
	return s.settle(ctx)
}

// forget deletes the state last, so that a sweep finds what is left after a crash.
func (s *subject) forget(ctx context.Context) error {
	if err := errors.Join(s.pages.Expire(ctx, s.key, s.Page), s.merges.Forget(ctx, s.key), s.results.Delete(ctx, s.key)); err != nil {
		return err
	}
	return s.states.Delete(ctx, s.key)
}

func (s *subject) cancelAbandoned(ctx context.Context) error {
	for ; len(s.Abandoned) > 0; s.Abandoned = s.Abandoned[1:] {
		old := s.Abandoned[0]
		if err := s.service.Queue.Cancel(ctx, old.Job); err != nil {
			return err
		}
		if _, err := s.sharers(ctx, old.Head); err != nil {
			return err
		}
		switch _, err := s.github.UpdateRun(ctx, old.Run, cancelledOutput(s.Open), false); {
		case err == nil:
			s.concluded(ctx, old, "cancelled")
		case !errors.Is(err, ghapp.ErrNoRun) && !ghapp.Refused(err):
			return err
		}
	}
	return nil
}

// show creates the run on GitHub, unless it is there. One that needs no plan is finished with that.
func (s *subject) show(ctx context.Context) error {
	if !s.Run.Started.IsZero() {
		return nil
	}
	output, conclusion := planningOutput(s.revision), ""
	switch s.Run.Mode {
	case planning:
	case waiting:
		output, conclusion = waitingOutput(s.revision), "action_required"
	case overriding:
		last, err := s.results.Get(ctx, s.key)
		if err != nil {
			return err
		}
		output, conclusion = overriddenOutput(s.revision, last), "overridden"
		if err := s.comment(ctx, output.Summary, false); err != nil {
			return err
		}
	}
	if output.Details = s.pullURL(); conclusion != "" {
		var err error
		if output, err = s.shared(ctx, output); err != nil {
			return err
		}
	}
	created, err := s.github.CreateRun(ctx, s.Run.Run, output, !s.begun)
	if err != nil {
		return err
	}
	s.Run.Run = created
	if s.Shown.IsZero() {
		s.Shown = created.Started
	}
	if s.Run.Done = conclusion != ""; s.Run.Done {
		s.concluded(ctx, s.Run, conclusion)
	}
	return nil
}

// pullURL is where a run links to while it has no page. GitHub would choose the App's homepage.
func (s *subject) pullURL() string {
	if s.Number == 0 {
		return s.github.URL() + "/commit/" + s.Head
	}
	return fmt.Sprint(s.github.URL(), "/pull/", s.Number)
}

func (s *subject) concluded(ctx context.Context, r run, conclusion string) {
	s.service.Metrics.Concluded(s.Name, conclusion)
	s.log.InfoContext(ctx, "finished a check", "head", r.Head, "conclusion", conclusion)
}
