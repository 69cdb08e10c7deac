package review

import (
	"cmp"
	"context"
	"slices"

	"github.com/preflux/preflux/bot/internal/ghapp"
	"github.com/preflux/preflux/bot/internal/task"
)

// enqueue checks a merge group. Only people with write access can queue a fork's commit, so none waits.
func (s *subject) enqueue(ctx context.Context) (err error) {
	if s.Open {
		return s.settle(ctx)
	}
	t := s.task
	s.revision = revision{Pull: ghapp.Pull{Number: t.Pull, Open: true, Head: t.Head, Branch: t.Branch}, GroupBase: t.Base}

	// An override would be of no use in an outage if the merge queue did not honour it.
	if s.Override, err = s.overrideOf(ctx, t.Pull); err != nil {
		return err
	}
	if s.Override.ID != 0 {
		// Without an answer from Git, the plan's job finds out.
		branches, err := s.mirror.RemoteBranches(ctx)
		s.Behind = err != nil || branches[t.Branch] != t.Base
	}
	return s.begin(ctx, forPeople)
}

// overrideOf returns the override that stands on a pull request's current head, if one does.
func (j *job) overrideOf(ctx context.Context, number int) (task.Comment, error) {
	stored, err := j.states.Get(ctx, pullKey(number))
	if err != nil || stored.Override.ID == 0 {
		return task.Comment{}, err
	}
	pull, err := j.github.Pull(ctx, number)
	if err != nil || !stored.is(pull) {
		return task.Comment{}, err
	}
	return stored.Override, nil
}

// A span is a change to be planned: head, merged into base.
type span struct{ base, head string }

// groupSpans returns what must pass for a merge group to pass, in the queue's order.
//
// A group lands every entry ahead of it too, so without overrides that is one
// span, from the branch's tip. An overridden entry is left out, and becomes the
// base of those behind it: its errors then count as old, and no other entry's do.
func (j *job) groupSpans(ctx context.Context, group revision, tip string) ([]span, error) {
	branches, err := j.mirror.Branches(ctx)
	if err != nil {
		return nil, err
	}
	entries := map[string]task.Task{}
	for branch, head := range branches {
		if entry := task.Group(branch, head); entry.Branch == group.Branch {
			entries[head] = entry
		}
	}

	var spans []span
	var end string // of the span that the walk towards the tip is in
	entry, override := task.Task{Head: group.Head, Base: group.GroupBase}, group.Override
	for {
		delete(entries, entry.Head)
		if override.ID == 0 {
			end = cmp.Or(end, entry.Head)
		} else if end != "" {
			spans, end = append(spans, span{entry.Head, end}), ""
		}
		if j.mirror.Contains(ctx, tip, entry.Base) {
			break
		}
		ahead, known := entries[entry.Base]
		if !known {
			end = cmp.Or(end, entry.Base)
			break
		}
		if override, err = j.overrideOf(ctx, ahead.Pull); err != nil {
			return nil, err
		}
		entry = ahead
	}
	if end != "" {
		spans = append(spans, span{tip, end})
	}
	slices.Reverse(spans)
	return spans, nil
}
