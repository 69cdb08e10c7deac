package main

import (
	"maps"
	"slices"

	"github.com/preflux/preflux/kube/kubetest"
	"github.com/preflux/preflux/kube/kubetest/internal/generator"
	"github.com/preflux/preflux/kube/kubetest/internal/recorder"
	"github.com/preflux/preflux/kube/kubetest/internal/scenario"
	"github.com/preflux/preflux/kube/kubetest/internal/state"
)

// A comparison is how a plan fared against one merge.
type comparison struct {
	kubetest.Comparison
	// truth is what the controllers did, and text the plan as a user reads it.
	truth kubetest.Truth
	text  string
}

// compare holds a plan to an outcome as to a recorded case, and tells it what was amiss before the merge.
func compare(output kubetest.Output, outcome *recorder.Outcome, edits []scenario.Edit) comparison {
	before, after := outcome.Before, outcome.After
	circumstances := &kubetest.Circumstances{
		Failing:   slices.Collect(maps.Keys(before.Failures())),
		Troubled:  len(before.Failures())+len(before.Select(state.Blocked)) > 0,
		Stuck:     append(before.Stuck(), outcome.FailingBefore...),
		Contested: state.Names(after.Select(func(obj state.Object) bool { return before.Contested(obj) && after.Contested(obj) })),
		Tried:     state.Names(after.Select(func(obj state.Object) bool { return state.IsOwner(obj) && !state.Blocked(obj) })),
	}
	for _, edit := range edits {
		circumstances.Edited = append(circumstances.Edited, state.Name(edit.Object()))
	}
	c := &kubetest.Case{
		Truth: outcome.Truth, Generated: circumstances, Header: map[string][]string{"canary": generator.Canaries()},
		Live: slices.AppendSeq(slices.Collect(maps.Values(before)), maps.Values(after)),
	}
	return comparison{c.Compare(output), outcome.Truth, output.Text}
}
