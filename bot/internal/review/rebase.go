package review

import (
	"context"
	"slices"
	"strings"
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
	if last.Base == tip {
		return false
	}
	if last.Base == "" || last.Partial {
		return true
	}
	// A base that the mirror no longer has was pushed over by force.
	changed, err := j.mirror.Changed(ctx, last.Base, tip)
	return err != nil || touches(changed, last.Inputs)
}

// touches reports whether any of the files is an input, or lies in a folder that is.
func touches(files, inputs []string) bool {
	isInput := make(map[string]bool, len(inputs))
	for _, input := range inputs {
		isInput[input] = true
	}
	whole := isInput["/"] || isInput["./"] || isInput[""]
	return slices.ContainsFunc(files, func(file string) bool {
		var folder string
		for part := range strings.SplitAfterSeq(file, "/") {
			if folder += part; isInput[folder] {
				return true
			}
		}
		return whole
	})
}
