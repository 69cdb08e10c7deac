package checks

import (
	"fmt"
	"slices"
	"strings"

	"github.com/preflux/preflux/checks/internal/prose"
	"github.com/preflux/preflux/kube"
	"github.com/preflux/preflux/kube/fact"
)

// dataLoss reports deletions that Git cannot undo.
func dataLoss(facts []kube.Fact) []finding {
	forced := map[kube.Object]bool{}
	for _, f := range ofKind(facts, fact.ForceDeletes) {
		forced[f.Object] = true
	}
	key := func(f kube.Fact) string { return fmt.Sprint(causeAndKind(f), forced[f.Object]) }
	return slices.Concat(
		grouped(ofKind(facts, fact.DataDeleted), key, func(group []kube.Fact) finding {
			found := dataDeleted(group)
			if forced[group[0].Object] {
				found.Hint = prose.Say("Force deletes an object whatever its annotations say. Undo the change to the field that cannot change in place.")
			}
			return found
		}),
		each(facts, fact.BuildEmptied, buildEmptied),
	)
}

func dataDeleted(group []kube.Fact) finding {
	f, n := group[0], len(group)
	them := prose.Pick(n, "it", "them")
	will := prose.Words("will")
	hint := prose.Say("To keep {}, first merge a change that annotates {} with {}, and wait until Flux has applied it.", them, them, keepMarker(f.Owner))
	if f.Subject != "" {
		hint = prose.Say("To keep {}, first remove the owner reference from {}, in a way that its controller does not undo, or back the data up.", them, them)
	}
	if strings.HasPrefix(f.Subject, "StatefulSet/") {
		hint = prose.Say("To keep {}, first merge a change that sets the StatefulSet's `persistentVolumeClaimRetentionPolicy` to `Retain`, and wait until Flux has applied it.", them)
	}
	switch {
	case isRelease(f.Other):
		will = "may"
		hint = prose.Say("That happens if {} is upgraded before the rest of this change takes effect.", prose.Object(f.Other)).Then("{}", hint)
	case isOperators(f.Other):
		will = "may"
		hint = prose.Say("That happens if {} prunes before the rest of this change takes effect.", prose.Object(f.Other)).Then("{}", hint)
	case f.Other != "":
		will = "may"
		hint = prose.Say("That happens if {} prunes before the rest of this change takes effect, as it usually does. "+
			"First merge a change that sets `prune: false` on it and removes any `deletionPolicy`, and wait until Flux has applied it.", prose.Object(f.Other))
	}
	message := prose.Say("{} {} be deleted.", objects(group), will)
	switch {
	case len(f.Items) > 0:
		message = prose.Say("{} {} be deleted, and {} with {}: {}.",
			objects(group), will, prose.Count(len(f.Items), "object"), them, prose.Objects(f.Items))
	case f.Subject != "":
		message = prose.Say("{} {} be deleted through the change to {}, which owns {}.", objects(group), will, prose.Object(f.Subject), them).Then("{}", fateOfData(f))
	case isVolume(f.Object):
		message = message.Then("{}", fateOfData(f))
	}
	return aboutAll(group, Warning, message, hint)
}

// fateOfData says what a deletion costs, by the volume's reclaim policy where that was read.
func fateOfData(f kube.Fact) prose.Text {
	switch f.Case {
	case fact.Retained:
		return prose.Say("The data stays, because the volume's reclaim policy is `Retain`, but no new claim gets it by itself.")
	case fact.Reclaimed:
		return prose.Say("The data on the volume is lost, because its reclaim policy is not `Retain`.")
	default:
		return costOfDeleting(f.Object)
	}
}

func buildEmptied(f kube.Fact) finding {
	hint := prose.Say("If you did not intend that, check its `spec.path` and the `resources` of its kustomization file.")
	if isOperators(f.Owner) {
		hint = prose.Say("If you did not intend that, check its templates, and that `spec.inputsFrom` still picks a provider with inputs.")
	}
	return about(f, Warning, prose.Say("{} no longer has any objects, so Flux will delete all that it applied: {}.", owner(f), prose.Objects(f.Items)), hint)
}
