package review

import (
	"context"
	"time"

	"github.com/preflux/preflux/bot/internal/mirror"
)

// rebase asks for new plans where the base branch has moved under a plan's inputs.
func (j *job) rebase(ctx context.Context) error {
	states, err := j.states.All(ctx)
	if err != nil {
		return err
	}
	pushed := j.task.Branch
	tips := map[string]string{}
	var underWay bool
	for key, s := range states {
		if !s.Open || s.isGroup() || s.Run.Mode != planning || s.mode() != planning || pushed != "" && pushed != s.Branch {
			continue
		}
		if s.Run.Done && s.Run.pending() {
			continue // Its next try fetches the new tip.
		}
		if !s.Run.Done {
			underWay = underWay || s.Run.Begun.Before(j.attempt.Created)
			continue
		}
		if tips[s.Branch] == "" {
			commits, err := j.mirror.Fetch(ctx, 0, mirror.BranchRef(s.Branch))
			if err != nil {
				return err
			}
			tips[s.Branch] = commits[0]
		}
		last, err := j.results.Get(ctx, key)
		if err != nil {
			return err
		}
		// With no base on record, only a push is a reason to plan again.
		if last.Base == "" && pushed == "" || !j.outdated(ctx, last, tips[s.Branch]) {
			continue
		}
		if err := j.askToReplan(ctx, s, tips[s.Branch]); err != nil {
			return err
		}
	}
	if underWay && pushed != "" {
		return later(max(j.service.ReplanDelay, time.Second)) // Such a plan may have fetched before the push.
	}
	return nil
}

func (j *job) outdated(ctx context.Context, last result, tip string) bool {
	return last.Base != tip && (last.Base == "" || last.Partial || j.mirror.Touches(ctx, last.Base, tip, last.Inputs))
}
