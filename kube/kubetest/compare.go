package kubetest

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/preflux/preflux/kube/kubetest/internal/state"
)

// An Exemption is a reason for which a plan may differ from what Flux did. docs/testing.md explains each.
type Exemption string

// The exemptions. They are read from the members of the plan's JSON, and never from its sentences.
const (
	Race           Exemption = "a race"
	FailingRelease Exemption = "a failing release"
	EarlierTrouble Exemption = "trouble from before the merge"
	Untried        Exemption = "an owner that Flux has not tried"
)

// Circumstances are what a generated merge has and a recorded case lacks, since that starts from a healthy cluster.
type Circumstances struct {
	// Failing names the owners that failed before the merge, and Stuck the workloads that lacked Pods.
	Failing, Stuck []string
	// Troubled is set if any owner failed or waited, so that Flux may not have tried all of the base.
	Troubled bool
	// Edited names the objects that were changed by hand, and Contested those that two owners had applied.
	Edited, Contested []string
	// Tried names the owners that exist afterwards, and do not wait for another.
	Tried []string
}

// differs records a difference. It is a fault unless one of the exemptions is set.
func (j *judge) differs(exemption Exemption, format string, args ...any) {
	if exemption == "" {
		j.result.Faults = append(j.result.Faults, fmt.Sprintf(format, args...))
	} else if !slices.Contains(j.result.Exemptions, exemption) {
		j.result.Exemptions = append(j.result.Exemptions, exemption)
	}
}

// differsOn records a difference on one object or owner, and notes whether the plan has said that it could not verify that.
func (j *judge) differsOn(name string, exemption Exemption, format string, args ...any) {
	j.differs(exemption, format, args...)
	listed := j.report.listedBy("unverified")
	if exemption == "" && slices.ContainsFunc(append(j.ownersOf(name), name), func(name string) bool { return among(listed, name) }) {
		j.result.Unverified = append(j.result.Unverified, fmt.Sprintf(format, args...))
	}
}

// ownersOf returns the owners that the cluster's labels or the plan give an object.
func (j *judge) ownersOf(object string) (owners []string) {
	for _, obj := range j.Live {
		if owner := state.Owner(obj); owner != "" && names(object, state.Name(obj)) {
			owners = append(owners, owner)
		}
	}
	for _, c := range slices.Concat(j.report.Changes, j.report.Held) {
		if names(c.id(), object) {
			owners = append(owners, c.Owner)
		}
	}
	return owners
}

// races reports whether the plan says that a race decides about an object or an owner, or about an owner that applies it.
// A recording counts as one that races only if its header says so.
func (j *judge) races(name string) bool {
	if j.Generated == nil && j.Header["racy"] == nil {
		return false
	}
	listed := j.report.listedBy("race")
	for seen, next := sets.New[string](), []string{name}; len(next) > 0; next = next[1:] {
		if among(listed, next[0]) {
			return true
		}
		if !seen.Has(next[0]) {
			next = append(next, j.ownersOf(next[0])...)
			seen.Insert(next[0])
		}
	}
	return false
}

func (j *judge) owners() {
	var predicted []string
	for _, owner := range j.report.Owners {
		if owner.Outcome == "failed" {
			predicted = append(predicted, owner.ID)
		}
	}
	for _, id := range unmatched(predicted, j.Truth.Failed) {
		j.differsOn(id, j.ownerExemption(id), "predicted failures %v, but Flux had %v: %s", predicted, j.Truth.Failed, id)
	}
}

func (j *judge) ownerExemption(id string) Exemption {
	switch {
	case j.races(id):
		return Race
	case slices.Contains(j.before().Failing, id) && slices.Contains([]string{"", "unverified", "blocked"}, j.report.outcomeOf(id)):
		return EarlierTrouble
	}
	return ""
}

func (j *judge) before() Circumstances {
	if j.Generated == nil {
		return Circumstances{}
	}
	return *j.Generated
}

// changes holds the plan's changes to those that were recorded.
func (j *judge) changes() {
	left := slices.Clone(j.report.Changes)
	// The fuller names come first, so that a masked one does not take the place of another.
	slices.SortStableFunc(left, func(a, b reportedChange) int { return shownLength(b.id()) - shownLength(a.id()) })
	for _, want := range j.Truth.Changes {
		if i := slices.IndexFunc(left, want.is); i < 0 {
			j.differsOn(want.Object, j.objectExemption(want.Object), "missing: %s %s", want.Action, want.Object)
		} else {
			j.fields(left[i], want)
			left = slices.Delete(left, i, i+1)
		}
	}
	for _, c := range left {
		j.differsOn(c.id(), j.objectExemption(c.id()), "did not happen: %s %s", c.Action, c.id())
	}
}

// changesAroundFailures is what is compared where an owner fails: no deletion is missed, and nothing that is held back has happened.
func (j *judge) changesAroundFailures() {
	for _, want := range j.Truth.Changes {
		listed := slices.DeleteFunc(slices.Clone(j.report.Changes), func(c reportedChange) bool { return !names(c.id(), want.Object) })
		switch {
		case deletes(want.Action) && !slices.ContainsFunc(listed, func(c reportedChange) bool { return deletes(c.Action) }):
			j.differsOn(want.Object, j.objectExemption(want.Object), "missing: %s %s", want.Action, want.Object)
		case len(listed) == 0 && slices.ContainsFunc(j.report.Held, want.is):
			j.differsOn(want.Object, j.objectExemption(want.Object), "held back, but happened: %s %s", want.Action, want.Object)
		}
	}
}

func (c Change) is(reported reportedChange) bool {
	return reported.Action == c.Action && names(reported.id(), c.Object)
}

func deletes(action string) bool { return action == "delete" || action == "recreate" }

func (j *judge) objectExemption(object string) Exemption {
	owners := j.ownersOf(object)
	unreached := !slices.ContainsFunc(owners, func(id string) bool { return j.report.outcomeOf(id) != "" })
	switch {
	case j.races(object):
		return Race
	case slices.ContainsFunc(owners, func(id string) bool {
		return strings.HasPrefix(id, "HelmRelease/") && slices.Contains(j.Truth.Failed, id)
	}):
		return FailingRelease
	case unreached && slices.Contains(j.before().Edited, object), slices.Contains(j.before().Contested, object), j.mayFollowDefault(object):
		return EarlierTrouble
	}
	return ""
}

// mayFollowDefault reports whether a generated merge edits the CRD of an object that the plan calls unverified.
func (j *judge) mayFollowDefault(object string) bool {
	kind, _, _ := strings.Cut(strings.ToLower(object), "/")
	return j.Generated != nil && among(j.report.listedBy("unverified"), object) && slices.ContainsFunc(j.report.Changes, func(c reportedChange) bool {
		return c.Kind == kindCRD && c.Action == "update" && strings.HasPrefix(c.Name, kind)
	})
}

func (j *judge) fields(got reportedChange, want Change) {
	if want.Fields == nil {
		return
	}
	seen := map[string]bool{}
	for _, field := range got.Fields {
		if i := slices.IndexFunc(want.Fields, func(path string) bool { return strings.HasPrefix(field.Path+"/", path+"/") }); i >= 0 {
			seen[want.Fields[i]] = true
		} else {
			j.differsOn(want.Object, j.objectExemption(want.Object), "%s: %s did not change", want.Object, field.Path)
		}
	}
	for _, path := range want.Fields {
		if !seen[path] {
			j.differsOn(want.Object, j.objectExemption(want.Object), "%s: missing field %s", want.Object, path)
		}
	}
}

func (j *judge) pods() {
	var restarts []string
	for _, c := range j.report.Changes {
		if c.Restarts {
			restarts = append(restarts, c.id())
		}
	}
	j.workloads(j.report.refused("error"), j.Truth.Stuck, "pod-refused error for %v, but stuck were %v: %s")
	j.workloads(j.report.refused("warning"), j.Truth.Fragile, "pod-refused warning for %v, but fragile were %v: %s")
	if len(j.Truth.Stuck) == 0 {
		j.workloads(restarts, j.Truth.Restarted, "restarts for %v, but Pods were replaced in %v: %s")
	}
}

// workloads compares two lists, unless the second was not recorded.
func (j *judge) workloads(predicted, recorded []string, format string) {
	if recorded == nil {
		return
	}
	for _, name := range unmatched(predicted, recorded) {
		j.differsOn(name, j.workloadExemption(name), format, predicted, recorded, name)
	}
}

func (j *judge) workloadExemption(name string) Exemption {
	switch {
	case slices.Contains(j.before().Stuck, name):
		return EarlierTrouble
	case slices.ContainsFunc(j.ownersOf(name), j.untried):
		return Untried
	}
	return j.objectExemption(name)
}

// untried reports whether the plan and a generated merge agree that an owner waits, for a dependency or for its new spec.
func (j *judge) untried(id string) bool {
	specHeld := slices.ContainsFunc(j.report.Held, func(c reportedChange) bool { return names(c.id(), id) })
	return j.Generated != nil && j.report.outcomeOf(id) == "blocked" && (specHeld || !slices.Contains(j.Generated.Tried, id))
}

// generatedConclusion demands a failure where the merge has brought a fault, and a reason for each error.
func (j *judge) generatedConclusion() {
	before := j.before()
	for _, name := range slices.Concat(j.Truth.Failed, j.Truth.Stuck) {
		exemption := j.objectExemption(name)
		if slices.Contains(slices.Concat(before.Failing, before.Stuck), name) || before.Troubled && j.report.callsOld(name) {
			exemption = EarlierTrouble
		}
		if j.report.Conclusion != "failure" {
			j.differs(exemption, "conclusion %s, want failure for %s", j.report.Conclusion, name)
		}
	}
	for _, f := range j.report.Findings {
		switch {
		case f.Level != "error", f.Rule == "pod-refused", among(j.Truth.Failed, f.Owner): // Workloads have their own comparison.
		case j.untried(f.Owner):
			j.differs(Untried, "")
		default:
			j.differs(j.ownerExemption(f.Owner), "false alarm: %s error for %s", f.Rule, f.Owner)
		}
	}
}

// among reports whether a list has a name. Either side may be masked.
func among(list []string, name string) bool {
	return slices.ContainsFunc(list, func(other string) bool { return names(other, name) || names(name, other) })
}

// unmatched returns the names that only one of two lists has.
func unmatched(a, b []string) []string {
	return slices.DeleteFunc(slices.Concat(a, b), func(name string) bool { return among(a, name) && among(b, name) })
}
