// Package merges watches Flux deal with a merged pull request, and adds the outcome to its comment.
package merges

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/preflux/preflux/bot/internal/ghapp"
	"github.com/preflux/preflux/bot/internal/metrics"
	"github.com/preflux/preflux/bot/internal/mirror"
	"github.com/preflux/preflux/bot/internal/queue"
	"github.com/preflux/preflux/kube"
)

const (
	// applyTime is how long Flux has to deal with a merge.
	applyTime = time.Hour
	// confirmTime bounds one look at a cluster.
	confirmTime = 2 * time.Minute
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

// A Repository is what a [Watcher] works with.
type Repository struct {
	Name     string
	Clusters []kube.Cluster
	// Confirm may be nil, and no merge is then confirmed.
	Confirm func(context.Context, kube.Merge) (kube.Confirmation, error)
	GitHub  *ghapp.Repo
	Mirror  *mirror.Mirror
	Metrics *metrics.Metrics
	// Comments holds the text of each pull request's comment. The Watcher deletes what it no longer needs.
	Comments queue.Records[string]
}

// A Watcher confirms one repository's merges. Each key names a pull request.
type Watcher struct {
	repo         Repository
	expectations queue.Records[expectation]
	merges       queue.Records[merge]
}

// New returns a Watcher that keeps its records in a scope of the queue.
func New(q *queue.Queue, scope string, repo Repository) *Watcher {
	return &Watcher{repo, queue.NewRecords[expectation](q, scope, "expectation"), queue.NewRecords[merge](q, scope, "merge")}
}

// Expect stores the plan of a pull request's head. The plan may be nil.
func (w *Watcher) Expect(ctx context.Context, key, head string, plan *kube.Plan) error {
	return w.expectations.Put(ctx, key, expectationOf(head, plan))
}

// Begin takes up a closed pull request, and reports whether it must be watched: it was merged, and its head has a plan and a comment.
func (w *Watcher) Begin(ctx context.Context, key string, pull ghapp.Pull, comment int64) (bool, error) {
	if pull.Merge.Commit == "" || comment == 0 || w.repo.Confirm == nil {
		return false, nil
	}
	if expected, err := w.expectations.Get(ctx, key); err != nil || expected.Head != pull.Head || len(expected.Clusters) == 0 {
		return false, err
	}
	m, err := w.merges.Get(ctx, key)
	if err == nil && m.Number == 0 {
		err = w.merges.Put(ctx, key, merge{Pull: pull, Comment: comment})
	}
	return err == nil, err
}

// Watched returns the numbers of the pull requests whose confirmation is under way.
func (w *Watcher) Watched(ctx context.Context) (pulls []int, _ error) {
	merges, err := w.merges.All(ctx)
	for _, m := range merges {
		pulls = append(pulls, m.Number)
	}
	return pulls, err
}

// Forget deletes what a confirmation would need, unless one is under way.
func (w *Watcher) Forget(ctx context.Context, key string) error {
	if m, err := w.merges.Get(ctx, key); err != nil || m.Number != 0 {
		return err
	}
	return errors.Join(w.expectations.Delete(ctx, key), w.repo.Comments.Delete(ctx, key))
}

// Look looks at the clusters once, tells the news in the comment, and reports whether it must look again.
// Calls for one key must take turns.
func (w *Watcher) Look(ctx context.Context, key string, log *slog.Logger) (watching bool, _ error) {
	m, err := w.merges.Get(ctx, key)
	if err != nil {
		return false, err
	}
	expected, err := w.expectations.Get(ctx, key)
	if err != nil {
		return false, err
	}
	now := map[string]confirmation{}
	for _, plan := range expected.Clusters {
		c := m.Clusters[plan.Name]
		i := slices.IndexFunc(w.repo.Clusters, func(c kube.Cluster) bool { return c.Name == plan.Name })
		if m.Number != 0 && i >= 0 && !c.Done && w.repo.Confirm != nil {
			c = w.lookAt(ctx, log, m, expected, w.repo.Clusters[i], plan)
			watching = watching || !c.Done
		}
		now[plan.Name] = c
	}
	if err := ctx.Err(); err != nil {
		return false, err
	}
	if m.Number != 0 && !maps.Equal(now, m.Clusters) {
		if err := w.tell(ctx, log, key, m, expected, now); err != nil {
			return false, err
		}
	}
	if watching {
		return true, nil
	}
	return false, errors.Join(w.expectations.Delete(ctx, key), w.repo.Comments.Delete(ctx, key), w.merges.Delete(ctx, key))
}

// lookAt returns what there is to say of a cluster now.
func (w *Watcher) lookAt(ctx context.Context, log *slog.Logger, m merge, expected expectation, cluster kube.Cluster, plan kube.ClusterPlan) confirmation {
	ctx, cancel := context.WithTimeout(ctx, confirmTime)
	defer cancel()
	history := history{ctx: ctx, mirror: w.repo.Mirror, merge: m.Pull}
	found, err := w.repo.Confirm(ctx, kube.Merge{
		Cluster: cluster, Plan: plan, URL: w.repo.GitHub.URL(), Branch: m.Branch, At: m.Merge.At, Includes: history.includes,
	})
	c, overdue := m.Clusters[plan.Name], time.Since(m.Merge.At) > applyTime
	if err = errors.Join(err, history.err); err != nil {
		if c.Errors++; c.Errors == 1 {
			log.WarnContext(ctx, "cannot see what Flux has done with a merge", "cluster", plan.Name, "error", err)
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
			if history.later != "" && w.repo.Mirror.Touches(ctx, m.Merge.Commit, history.later, expected.Inputs) {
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
func (w *Watcher) tell(ctx context.Context, log *slog.Logger, key string, m merge, expected expectation, now map[string]confirmation) error {
	before := m.Clusters
	var lines []string
	var news bool
	for _, plan := range expected.Clusters {
		if line := now[plan.Name].Line; line != "" {
			lines, news = append(lines, line), news || line != before[plan.Name].Line
		}
	}
	if news {
		text, err := w.repo.Comments.Get(ctx, key)
		if err != nil {
			return err
		}
		text = strings.TrimRight(text, "\n") + afterMerge(lines, ghapp.MaxText-len(text))
		if m.Comment, err = w.repo.GitHub.SetComment(ctx, ghapp.Comment{Pull: m.Number, ID: m.Comment, Text: text, EditOnly: true}); ghapp.Refused(err) {
			log.WarnContext(ctx, "GitHub refused the comment", "error", err)
		} else if err != nil {
			return err
		}
	}
	m.Clusters = now
	if err := w.merges.Put(ctx, key, m); err != nil {
		return err
	}
	for name, c := range now {
		if c.Outcome != before[name].Outcome {
			w.repo.Metrics.Confirmed(w.repo.Name, name, string(c.Outcome))
			log.InfoContext(ctx, "confirmed a merge", "commit", m.Merge.Commit, "cluster", name, "outcome", c.Outcome)
		}
	}
	return nil
}
