package review

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/preflux/preflux/bot/internal/ghapp"
	"github.com/preflux/preflux/bot/internal/queue"
	"github.com/preflux/preflux/bot/internal/task"
	"github.com/preflux/preflux/kube"
)

const (
	// applyTime is how long Flux has to deal with a merge.
	applyTime = time.Hour
	// The pause between two looks at a cluster grows to confirmPause, and one look may take confirmTime.
	confirmPause = 15 * time.Second
	confirmTime  = 2 * time.Minute
	// lastErrors is how many looks in a row must fail before a cluster is given up on.
	lastErrors = 3
)

// An expectation is what a pull request's last plan says that Flux will do. It is as masked as the plan.
type expectation struct {
	Head     string
	Inputs   []string
	Clusters []kube.ClusterPlan
}

// expectationOf leaves out the clusters on which the plan was not finished, or reaches nothing.
func expectationOf(head string, plan *kube.Plan) expectation {
	e := expectation{Head: head}
	if plan == nil {
		return e
	}
	e.Inputs = plan.Inputs
	for _, c := range plan.Clusters {
		if c.Err == "" && slices.ContainsFunc(c.Owners, watchable) {
			e.Clusters = append(e.Clusters, kube.ClusterPlan{Name: c.Name, Owners: c.Owners, Changes: c.Changes})
		}
	}
	return e
}

// watchable is false for an owner that will do nothing, and for one whose name is masked.
func watchable(o kube.Owner) bool {
	return o.Outcome != kube.Suspended && !strings.Contains(o.ID, "***")
}

// A merge is a merged pull request that is being confirmed.
type merge struct {
	ghapp.Pull
	Comment int64
	// Clusters is by name.
	Clusters map[string]confirmation
}

// A confirmation is what the comment says of one cluster.
type confirmation struct {
	Outcome outcome
	Line    string
	// Failure is the reason of the first failure, if there was one.
	Failure string `json:",omitzero"`
	// Errors counts the last looks, in a row, that found the cluster out of reach.
	Errors int `json:",omitzero"`
	// Differed says that a look has found a difference. It takes a second one to tell of it, since the cluster may be catching up.
	Differed bool `json:",omitzero"`
	// Done says that the cluster is no longer watched. A failure is, since Flux tries again.
	Done bool
}

// An outcome is a metric's label.
type outcome string

const (
	asPlanned outcome = "as_planned"
	differs   outcome = "differs"
	// superseded is a difference that a later commit may have made.
	superseded outcome = "superseded"
	failed     outcome = "failed"
	notApplied outcome = "not_applied"
	unknown    outcome = "unknown"
)

// watchMerge starts the confirmation of a merged pull request, if its head has a plan and a comment.
func (s *subject) watchMerge(ctx context.Context) error {
	if s.Merge.Commit == "" || s.Comment == 0 || s.service.Confirm == nil {
		return nil
	}
	if expected, err := s.expectations.Get(ctx, s.key); err != nil || expected.Head != s.Head || len(expected.Clusters) == 0 {
		return err
	}
	m, err := s.merges.Get(ctx, s.key)
	if err == nil && m.Number == 0 {
		err = s.merges.Put(ctx, s.key, merge{Pull: s.Pull, Comment: s.Comment})
	}
	if err != nil {
		return err
	}
	return s.askToConfirm(ctx, s.Number)
}

func (j *job) askToConfirm(ctx context.Context, pull int) error {
	t := task.Task{Kind: task.Confirm, Delivery: j.task.Delivery, Repo: j.id, Pull: pull}
	_, err := j.service.add(ctx, t, queue.Job{Lane: mergeLane, Priority: forUpkeep, Key: pullKey(pull)})
	return err
}

// sweepMerges makes sure that each merge has its job.
func (j *job) sweepMerges(ctx context.Context) error {
	merges, err := j.merges.All(ctx)
	for _, m := range merges {
		err = errors.Join(err, j.askToConfirm(ctx, m.Number))
	}
	return err
}

// forgetPlan deletes what a confirmation would need, unless one is under way.
func (j *job) forgetPlan(ctx context.Context, key string) error {
	if m, err := j.merges.Get(ctx, key); err != nil || m.Number != 0 {
		return err
	}
	return errors.Join(j.expectations.Delete(ctx, key), j.comments.Delete(ctx, key))
}

// confirm looks at the clusters once, and tells the news in the comment. A merge has one such job, so it takes no lock.
func (j *job) confirm(ctx context.Context) error {
	if err := j.github.Short(); err != nil {
		return err
	}
	key := pullKey(j.task.Pull)
	m, err := j.merges.Get(ctx, key)
	if err != nil {
		return err
	}
	expected, err := j.expectations.Get(ctx, key)
	if err != nil {
		return err
	}
	now := map[string]confirmation{}
	var watching bool
	for _, plan := range expected.Clusters {
		c := m.Clusters[plan.Name]
		i := slices.IndexFunc(j.Clusters, func(c kube.Cluster) bool { return c.Name == plan.Name })
		if m.Number != 0 && i >= 0 && !c.Done && j.service.Confirm != nil {
			c = j.look(ctx, m, expected, j.Clusters[i], plan)
			watching = watching || !c.Done
		}
		now[plan.Name] = c
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	if m.Number != 0 && !maps.Equal(now, m.Clusters) {
		if err := j.tell(ctx, m, expected, now); err != nil {
			return err
		}
	}
	if watching {
		return later(queue.Pause(j.attempt.Delays+1, confirmPause))
	}
	return errors.Join(j.expectations.Delete(ctx, key), j.comments.Delete(ctx, key), j.merges.Delete(ctx, key))
}

// look returns what there is to say of a cluster now.
func (j *job) look(ctx context.Context, m merge, expected expectation, cluster kube.Cluster, plan kube.ClusterPlan) confirmation {
	ctx, cancel := context.WithTimeout(ctx, confirmTime)
	defer cancel()
	history := history{ctx: ctx, mirror: j.mirror, merge: m.Pull}
	found, err := j.service.Confirm(ctx, kube.Merge{
		Cluster: cluster, Plan: plan, URL: j.github.URL(), Branch: m.Branch, At: m.Merge.At, Includes: history.includes,
	})
	c, overdue := m.Clusters[plan.Name], time.Since(m.Merge.At) > applyTime
	if err = errors.Join(err, history.err); err != nil {
		if c.Errors++; c.Errors == 1 {
			j.log.WarnContext(ctx, "cannot see what Flux has done with a merge", "cluster", plan.Name, "error", err)
		}
		if c.Done = overdue && c.Errors >= lastErrors; c.Done && c.Outcome == "" {
			c.Outcome, c.Line = unknown, unknownLine(plan.Name, m.Merge.Commit)
		}
		return c
	}

	c.Errors, c.Done = 0, overdue
	switch {
	case len(found.Failed) > 0:
		c.Outcome, c.Line = failed, failedLine(plan.Name, found.Failed)
		if c.Failure == "" {
			c.Failure = found.Failed[0].Reason
		}
	case len(found.Differing) > 0 && !c.Differed:
		c.Differed, c.Done = true, false
	case len(found.Pending) == 0:
		c.Outcome, c.Done = asPlanned, true
		if len(found.Differing) > 0 {
			c.Outcome = differs
			if history.later != "" && j.outdated(ctx, result{Base: m.Merge.Commit, Inputs: expected.Inputs}, history.later) {
				c.Outcome = superseded
			}
		}
		c.Line = appliedLine(plan.Name, c, found, history.later)
	case overdue && c.Outcome == "":
		c.Outcome, c.Line = notApplied, notAppliedLine(plan.Name, found.Pending)
	}
	return c
}

// tell edits the comment if a line has changed, and then stores the lines.
func (j *job) tell(ctx context.Context, m merge, expected expectation, now map[string]confirmation) error {
	key, before := pullKey(m.Number), m.Clusters
	var lines []string
	var news bool
	for _, plan := range expected.Clusters {
		if line := now[plan.Name].Line; line != "" {
			lines, news = append(lines, line), news || line != before[plan.Name].Line
		}
	}
	if news {
		text, err := j.comments.Get(ctx, key)
		if err != nil {
			return err
		}
		text = strings.TrimRight(text, "\n") + afterMerge(lines, ghapp.MaxText-len(text))
		if m.Comment, err = j.github.SetComment(ctx, ghapp.Comment{Pull: m.Number, ID: m.Comment, Text: text, EditOnly: true}); ghapp.Refused(err) {
			j.log.WarnContext(ctx, "GitHub refused the comment", "error", err)
		} else if err != nil {
			return err
		}
	}
	m.Clusters = now
	if err := j.merges.Put(ctx, key, m); err != nil {
		return err
	}
	for name, c := range now {
		if c.Outcome != before[name].Outcome {
			j.service.Metrics.Confirmed(j.Name, name, string(c.Outcome))
			j.log.InfoContext(ctx, "confirmed a merge", "commit", m.Merge.Commit, "cluster", name, "outcome", c.Outcome)
		}
	}
	return nil
}
