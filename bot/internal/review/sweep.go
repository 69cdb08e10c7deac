package review

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/preflux/preflux/bot/internal/ghapp"
	"github.com/preflux/preflux/bot/internal/queue"
	"github.com/preflux/preflux/bot/internal/task"
)

// commentOverlap is how far each sweep looks back, for a comment that GitHub lists later than a younger one.
const commentOverlap = time.Minute

// sweepAll polls each repository. The API and Git are polled apart, so that an outage of one leaves the other's pace alone.
func (s *Service) sweepAll(ctx context.Context) error {
	return s.askAll(ctx, task.Sweep, task.SweepGroups)
}

// askAll adds tasks for each repository.
func (s *Service) askAll(ctx context.Context, kinds ...task.Kind) error {
	for id, r := range s.served() {
		if r.gone.Load() {
			continue
		}
		for _, kind := range kinds {
			if _, err := s.add(ctx, task.Task{Kind: kind, Repo: id}, queue.Job{Lane: eventLane, Priority: forUpkeep}); err != nil {
				return err
			}
		}
	}
	return nil
}

// ask adds a task about a subject of this repository.
func (j *job) ask(ctx context.Context, key string, t task.Task) error {
	t.Repo = j.id
	_, err := j.service.add(ctx, t, queue.Job{Lane: eventLane, Priority: forUpkeep, Key: key})
	return err
}

// sweep finds what webhooks would tell of pull requests. While nothing changes, it costs none of the rate limit.
func (j *job) sweep(ctx context.Context) error {
	if _, err := j.github.DefaultBranch(ctx); ghapp.Unservable(err) != nil {
		return err
	} else if err == nil {
		j.unservable.Store(false)
	}
	states, err := j.states.All(ctx)
	if err != nil {
		return err
	}
	// Comments are read first, so that the pull request of each is in the list.
	comments, read, err := j.newComments(ctx)
	if err != nil {
		return err
	}
	pulls, err := j.github.OpenPulls(ctx)
	if err != nil {
		return err
	}
	_, err = j.service.add(ctx, task.Task{Kind: task.Rebase, Repo: j.id}, queue.Job{Lane: j.lane, Priority: forUpkeep})
	return errors.Join(err, j.sweepPulls(ctx, pulls, states), j.sweepCommands(ctx, pulls, comments, read), j.sweepMerges(ctx), j.forgetOutages(ctx))
}

// sweepPulls compares the open pull requests with what is stored.
func (j *job) sweepPulls(ctx context.Context, pulls []ghapp.Pull, states map[string]state) (err error) {
	for _, pull := range pulls {
		key := pullKey(pull.Number)
		switch s := states[key]; {
		case !s.is(pull) || !s.Run.Done || len(s.Abandoned) > 0:
			err = errors.Join(err, j.ask(ctx, key, task.Task{Kind: task.Discover, Pull: pull.Number, Head: pull.Head, Branch: pull.Branch}))
		case s.Draft != pull.Draft:
			err = errors.Join(err, j.with(ctx, key, func(s *subject, ctx context.Context) error {
				if s.Draft = pull.Draft; !s.Open {
					return nil
				}
				return s.save(ctx)
			}))
		case s.Run.pending():
			err = errors.Join(err, j.with(ctx, key, (*subject).settle))
		}
		delete(states, key)
	}
	for key, s := range states {
		if !s.isGroup() {
			err = errors.Join(err, j.ask(ctx, key, task.Task{Kind: task.Follow, Pull: s.Number}))
		}
	}
	return err
}

// A bookmark says how far a repository's comments have been read.
type bookmark struct {
	// Placed is false until the first sweep.
	Placed bool
	// Since is by GitHub's clock. Of the comments written since, those in Read are dealt with.
	Since time.Time
	Read  []int64
}

const commentBookmark = "comments"

// newComments returns the comments that no sweep has dealt with, and the bookmark
// that follows them. The first sweep finds none: what is there may have been obeyed already.
func (j *job) newComments(ctx context.Context) (unread []ghapp.Posted, next bookmark, err error) {
	last, err := j.bookmarks.Get(ctx, commentBookmark)
	if err != nil {
		return nil, next, err
	}
	comments, err := j.github.CommentsSince(ctx, last.Since, !last.Placed)
	if err != nil {
		return nil, next, err
	}
	next = bookmark{Placed: true, Since: last.Since}
	if n := len(comments); n > 0 {
		// The first sweep reads one page, and what lies before that counts as read.
		start := last.Since
		if !last.Placed {
			start = comments[0].Written
		}
		next.Since = slices.MaxFunc([]time.Time{start, comments[n-1].Written.Add(-commentOverlap)}, time.Time.Compare)
	}
	for _, c := range comments {
		if !c.Written.Before(next.Since) {
			next.Read = append(next.Read, c.ID)
		}
		if last.Placed && !slices.Contains(last.Read, c.ID) {
			unread = append(unread, c)
		}
	}
	return unread, next, nil
}

// sweepCommands obeys commands in the order of their writing. One that is met again,
// after a crash or a webhook, is not obeyed again, since the subject has its id.
func (j *job) sweepCommands(ctx context.Context, pulls []ghapp.Pull, comments []ghapp.Posted, read bookmark) error {
	for _, c := range comments {
		kind, reason := task.ParseCommand(c.Body)
		if kind == "" || c.Bot || !slices.ContainsFunc(pulls, func(p ghapp.Pull) bool { return p.Number == c.Number }) {
			continue
		}
		command := j.newJob(task.Task{
			Kind: kind, Repo: j.id, Pull: c.Number,
			Comment: task.Comment{ID: c.ID, Author: c.Author, Written: c.Written, Reason: reason, Edited: c.Edited},
		}, j.attempt)
		if err := command.command(ctx); ghapp.Refused(err) {
			command.log.WarnContext(ctx, "GitHub refused a step of a command", "error", err)
		} else if err != nil {
			return err
		}
	}
	return j.bookmarks.Put(ctx, commentBookmark, read)
}

// sweepGroups compares the merge queue's branches with the groups that are stored. GitHub's REST API does not list them.
func (j *job) sweepGroups(ctx context.Context) error {
	if j.unservable.Load() {
		return nil
	}
	states, err := j.states.All(ctx)
	if err != nil {
		return err
	}
	branches, err := j.mirror.RemoteBranches(ctx)
	if err != nil {
		return err
	}
	queued := map[string]bool{}
	for branch, head := range branches {
		key := groupKey(head)
		queued[key] = queued[key] || strings.HasPrefix(branch, task.QueuePrefix)
		if group := task.Group(branch, head); group.Kind != "" && !states[key].Run.Done {
			err = errors.Join(err, j.ask(ctx, key, group))
		}
	}
	for key, s := range states {
		// A branch can trail the webhook that tells of it.
		if s.isGroup() && !queued[key] && (s.Run.Done || time.Since(s.Run.Begun) > lateCommitTime) {
			err = errors.Join(err, j.ask(ctx, key, task.Task{Kind: task.Dequeue, Head: s.Head}))
		}
	}
	return err
}
