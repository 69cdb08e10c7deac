package main

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/preflux/preflux/kube/kubetest"
	"github.com/preflux/preflux/kube/kubetest/internal/generator"
	"github.com/preflux/preflux/kube/kubetest/internal/recorder"
	"github.com/preflux/preflux/kube/kubetest/internal/scenario"
	"github.com/preflux/preflux/kube/kubetest/internal/state"
)

// A comparison is how a plan fared against one merge.
type comparison struct {
	faults []string
	// race is true if the plan warned of one: for a quota or a right, between two owners of an object, or between an owner and its new spec.
	race bool
	// unverified is true if an object changed in a way that the plan said it cannot know.
	unverified bool
	// truth is what the plan was held to, and text the plan as a user reads it.
	truth kubetest.Truth
	text  string
}

// compare holds a plan to an outcome as to a recorded case. A case starts from a healthy cluster and
// a generated merge may not, so what was wrong before the merge is set aside first.
func compare(output kubetest.Output, outcome *recorder.Outcome, edits []scenario.Edit) (comparison, error) {
	var p plan
	if err := json.Unmarshal([]byte(output.JSON), &p); err != nil {
		return comparison{}, err
	}
	c := &kubetest.Case{Truth: outcome.Truth, Header: map[string][]string{"canary": generator.Canaries()}}
	p.allowOldFailures(c, outcome)
	p.allowErrorsOfBlocked(c, outcome)
	p.allowUnreachedDrift(c, outcome, edits)
	allowOldContests(c, outcome)
	unknown := p.allowUnstoredDefaults(c)
	p.allowOldStuckWorkloads(c, outcome)
	p.allowUnblockedWorkloads(c, outcome)
	race := p.allowPruningRaces(c) || p.raises("ownership", "warning") && changedOwners(outcome) || p.warnsOfTwoOwners() || len(p.racingWithParent()) > 0
	if race {
		c.Header["racy"] = []string{"yes"}
		p.allowRacingFailures(c)
	}
	quotaRace := p.allowQuotaRaces(c)
	// Which Pods there are depends on how far a failing owner got, or on who won.
	if race || len(c.Truth.Failed) > 0 {
		c.Truth.Stuck, c.Truth.Restarted = nil, nil
		if p.raises("pod-refused", "error") {
			c.Header["rule"] = append(c.Header["rule"], "pod-refused error")
		}
	}
	return comparison{faults: c.Faults(output), race: race || quotaRace, unverified: unknown, truth: c.Truth, text: output.Text}, nil
}

// allowOldFailures lets the plan leave out a failing owner that the change does not reach or that it calls
// unverified or blocked, and pass if every failing owner failed or was blocked before.
// It may fail for a dependency only if an owner waits for one.
func (p plan) allowOldFailures(c *kubetest.Case, outcome *recorder.Outcome) {
	old := outcome.Before.Failures()
	c.Truth.Failed = slices.DeleteFunc(slices.Clone(c.Truth.Failed), func(id string) bool {
		return old[id] != "" && (!p.reaches(id) || slices.Contains(p.Owners, owner{id, "unverified"}) || slices.Contains(p.Owners, owner{id, "blocked"}))
	})
	blocked := state.Names(outcome.Before.Select(state.Blocked))
	if p.Conclusion == "success" && !slices.ContainsFunc(c.Truth.Failed, func(id string) bool { return old[id] == "" && !slices.Contains(blocked, id) }) {
		c.Header["passes"] = []string{"yes"}
	}
	if p.raises("dependency", "error") && len(outcome.After.Select(state.Blocked)) > 0 {
		c.Header["rule"] = append(c.Header["rule"], "dependency error")
	}
}

// allowErrorsOfBlocked lets the plan fail for an owner that Flux has not tried, because it still waits for another or has not been created.
func (p plan) allowErrorsOfBlocked(c *kubetest.Case, outcome *recorder.Outcome) {
	tried := state.Names(outcome.After.Select(func(obj state.Object) bool { return state.IsFlux(obj) && !state.Blocked(obj) }))
	for _, f := range p.Findings {
		if f.Level != "error" || slices.Contains(tried, f.Owner) || !slices.Contains(p.Owners, owner{f.Owner, "blocked"}) {
			continue
		}
		c.Header["rule"] = append(c.Header["rule"], f.Rule+" error")
		if f.Rule == "pod-refused" {
			for _, workload := range append(f.Objects, f.Object) {
				c.Truth.Stuck = withMember(c.Truth.Stuck, workload, true)
			}
		}
	}
}

// allowUnreachedDrift lets the plan leave out that an owner which the change does not reach undoes an edit by hand.
func (p plan) allowUnreachedDrift(c *kubetest.Case, outcome *recorder.Outcome, edits []scenario.Edit) {
	for _, edit := range edits {
		if obj := outcome.After[state.Key(edit.Object())]; obj != nil && !p.reaches(state.Owner(obj)) {
			name := state.Name(obj)
			c.Truth.Changes = slices.DeleteFunc(slices.Clone(c.Truth.Changes), func(change kubetest.Change) bool { return change.Object == name })
			c.Truth.Restarted = withMember(c.Truth.Restarted, name, false)
		}
	}
}

// allowOldContests lets the plan leave out that an object passes between two owners that both applied it before the merge, and still do.
func allowOldContests(c *kubetest.Case, outcome *recorder.Outcome) {
	contested := state.Names(outcome.After.Select(func(obj state.Object) bool { return outcome.Before.Contested(obj) && outcome.After.Contested(obj) }))
	c.Truth.Changes = slices.DeleteFunc(slices.Clone(c.Truth.Changes), func(change kubetest.Change) bool {
		return change.Action == "adopt" && slices.Contains(contested, change.Object)
	})
}

// allowUnstoredDefaults lets an object change in further fields if the plan warns that it may follow a changed default, and reports whether one did.
func (p plan) allowUnstoredDefaults(c *kubetest.Case) (followed bool) {
	var warned []string
	for _, f := range p.Findings {
		if f.Rule == "unverified" && strings.Contains(f.Message, "changes a default") {
			warned = append(warned, f.Items...)
		}
	}
	var changes []kubetest.Change
	for _, change := range c.Truth.Changes {
		if change.Action == "update" && slices.Contains(warned, change.Object) {
			listed := slices.DeleteFunc(slices.Clone(change.Fields), func(field string) bool { return !p.lists(change.Object, field) })
			followed, change.Fields = followed || len(listed) < len(change.Fields), listed
			if len(listed) == 0 {
				continue
			}
		}
		changes = append(changes, change)
	}
	c.Truth.Changes = changes
	return followed
}

// allowOldStuckWorkloads accepts any word on restarts of a workload that was stuck before. If it still
// is, the plan need not fail for it.
func (p plan) allowOldStuckWorkloads(c *kubetest.Case, outcome *recorder.Outcome) {
	for _, workload := range append(outcome.Before.Stuck(), outcome.FailingBefore...) {
		c.Truth.Restarted = withMember(c.Truth.Restarted, workload, p.restarts(workload))
		if !p.refuses(workload) {
			c.Truth.Stuck = withMember(c.Truth.Stuck, workload, false)
		}
	}
}

// allowUnblockedWorkloads lets a warning do for a stuck workload that the base branch has too, and that a failing owner held back.
func (p plan) allowUnblockedWorkloads(c *kubetest.Case, outcome *recorder.Outcome) {
	for _, f := range p.Findings {
		if f.Rule != "pod-refused" || !strings.Contains(f.Message, "on the base branch too") || len(outcome.Before.Failures()) == 0 {
			continue
		}
		for _, workload := range append(f.Objects, f.Object) {
			if slices.Contains(c.Truth.Stuck, workload) { // Restarts are never compared for a stuck rollout.
				c.Truth.Restarted = withMember(c.Truth.Restarted, workload, p.restarts(workload))
			}
			c.Truth.Stuck = withMember(c.Truth.Stuck, workload, false)
		}
	}
}

// allowQuotaRaces lets a workload win a race for a quota that the plan warned it may lose, and reports whether one did.
func (p plan) allowQuotaRaces(c *kubetest.Case) (won bool) {
	for _, f := range p.Findings {
		if f.Rule != "pod-refused" || f.Level != "error" || !strings.Contains(f.Message, "use up the quota first") {
			continue
		}
		for _, workload := range append(f.Objects, f.Object) {
			won = won || !slices.Contains(c.Truth.Stuck, workload)
			c.Truth.Stuck = withMember(c.Truth.Stuck, workload, true)
		}
	}
	return won
}

// allowPruningRaces lets an owner prune in time where the plan says that it may lose the right or the API version first, and reports whether one did.
func (p plan) allowPruningRaces(c *kubetest.Case) (won bool) {
	for _, f := range p.Findings {
		for _, o := range p.Owners {
			if o.Outcome == "failed" && !slices.Contains(c.Truth.Failed, o.ID) &&
				strings.Contains(f.Message, "may be before Flux prunes") && strings.Contains(f.Message, strings.Replace(o.ID, "/", " ", 1)) {
				c.Truth.Failed, won = withMember(c.Truth.Failed, o.ID, true), true
			}
		}
	}
	return won
}

// allowRacingFailures lets an owner escape its failure by being deleted in a race.
// One that changes in a race that the plan names it for may fail or not.
func (p plan) allowRacingFailures(c *kubetest.Case) {
	racing := p.racingWithParent()
	for _, change := range c.Truth.Changes {
		fails, deleted := slices.Contains(p.Owners, owner{change.Object, "failed"}), change.Action == "delete" || change.Action == "recreate"
		if !slices.Contains(racing, change.Object) && (!deleted || !fails) {
			continue
		}
		c.Truth.Failed = withMember(c.Truth.Failed, change.Object, fails)
		if fails && p.Conclusion == "success" {
			c.Header["passes"] = []string{"yes"}
		}
	}
}

// withMember returns a sorted list with or without a name. It is never nil.
func withMember(list []string, name string, member bool) []string {
	list = slices.DeleteFunc(append([]string{}, list...), func(other string) bool { return other == name })
	if member {
		list = append(list, name)
	}
	slices.Sort(list)
	return list
}

func changedOwners(outcome *recorder.Outcome) bool {
	for key, old := range outcome.Before {
		if obj := outcome.After[key]; obj != nil && state.Owner(old) != "" && state.Owner(obj) != state.Owner(old) {
			return true
		}
	}
	return false
}
