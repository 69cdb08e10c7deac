package review

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/preflux/preflux/bot/internal/ghapp"
	"github.com/preflux/preflux/bot/internal/task"
	"github.com/preflux/preflux/checks"
)

// enqueue checks a merge group. Only people with write access can queue a fork's commit, so none waits.
func (s *subject) enqueue(ctx context.Context) error {
	if s.Open {
		return s.settle(ctx)
	}
	t := s.task
	s.revision = revision{Pull: ghapp.Pull{Number: t.Pull, Open: true, Head: t.Head, Branch: t.Branch}, GroupBase: t.Base}

	// An override would be of no use in an outage if the merge queue did not honour it.
	pull, err := s.revisionOf(ctx, t.Pull)
	if err != nil {
		return err
	}
	if s.Override = pull.Override; s.Override.ID != 0 {
		// Without an answer from Git, the plan's job finds out.
		branches, err := s.mirror.RemoteBranches(ctx)
		s.Behind = err != nil || branches[t.Branch] != t.Base
	}
	return s.begin(ctx, forPeople)
}

// revisionOf returns what people have said about a pull request's current head. It is empty if they have said nothing.
func (j *job) revisionOf(ctx context.Context, number int) (revision, error) {
	stored, err := j.states.Get(ctx, pullKey(number))
	if err != nil || stored.Override.ID == 0 && len(stored.acceptedBy()) == 0 {
		return revision{}, err
	}
	pull, err := j.github.Pull(ctx, number)
	if err != nil || !stored.is(pull) {
		return revision{}, err
	}
	return stored.revision, nil
}

// A span is a change to be planned: head, merged into base.
type span struct {
	base, head string
	// accepted says who accepted each finding of its entries, by key. Only a merge group's span has it.
	accepted map[string]string
	// withheld is set unless each of its pull requests has a clearance for secrets.
	withheld bool
	// tip is set if base holds an entry that nobody has cleared for secrets. It is a commit ahead of that entry, which is trusted.
	tip string
}

// add makes a queue's entry a part of the span. Its revision is empty if that is not known.
func (s *span) add(head string, r revision) {
	if s.head == "" {
		s.head, s.accepted = head, map[string]string{}
	}
	maps.Copy(s.accepted, r.acceptedBy())
	// One entry's template may get the secret that another's clearance is for.
	s.withheld = s.withheld || r.Secrets.By == ""
}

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
	var current span // that the walk towards the tip is in
	for entry := (task.Task{Pull: group.Number, Head: group.Head, Base: group.GroupBase}); ; {
		delete(entries, entry.Head)
		pull, err := j.revisionOf(ctx, entry.Pull)
		if err != nil {
			return nil, err
		}
		if entry.Head == group.Head {
			pull.Override = group.Override // A re-run ends it.
		}
		if pull.Override.ID == 0 {
			current.add(entry.Head, pull)
		} else {
			if current.head != "" {
				current.base = entry.Head
				spans, current = append(spans, current), span{}
			}
			if err := j.distrustBehind(ctx, pull, spans, tip); err != nil {
				return nil, err
			}
		}
		if j.mirror.Contains(ctx, tip, entry.Base) {
			break
		}
		ahead, known := entries[entry.Base]
		if !known {
			current.add(entry.Base, revision{})
			break
		}
		entry = ahead
	}
	if current.base = tip; current.head != "" {
		spans = append(spans, current)
	}
	slices.Reverse(spans)
	return spans, nil
}

// distrustBehind marks the spans behind an overridden entry, unless it has a clearance for secrets or an admin overrode it.
func (j *job) distrustBehind(ctx context.Context, overridden revision, behind []span, tip string) error {
	if len(behind) == 0 || overridden.Secrets.By != "" {
		return nil
	}
	who, err := j.person(ctx, overridden.Override.Author)
	if err != nil || who.isAdmin() {
		return err
	}
	distrust(behind, tip)
	return nil
}

func distrust(spans []span, tip string) {
	for i := range spans {
		spans[i].tip = cmp.Or(spans[i].tip, tip)
	}
}

// planVetted plans a span. A plan gives secrets to all templates of its base, so one with a tip is planned
// only if neither of its ends has a new use of a secret. Otherwise, it is planned from the tip, with stand-ins.
func (j *job) planVetted(ctx context.Context, r revision, change span) verdict {
	if change.tip == "" {
		return j.planSpan(ctx, r, change)
	}
	fromTip := func(head string) (_ verdict, harmless bool) {
		v := j.planSpan(ctx, r, span{base: change.tip, head: head, accepted: change.accepted, withheld: true})
		return v, !v.partial() && v.outage.For == "" && !usesSecret(checks.Evaluate(v.plan, j.Policy))
	}
	whole, harmless := fromTip(change.head)
	if harmless {
		_, harmless = fromTip(change.base)
	}
	if !harmless {
		return whole
	}
	return j.planSpan(ctx, r, change)
}
