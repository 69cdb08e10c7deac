package checks

import (
	"path"
	"slices"
	"strings"

	"github.com/preflux/preflux/checks/internal/prose"
	"github.com/preflux/preflux/kube"
	"github.com/preflux/preflux/kube/fact"
)

// noEffect reports edits that never reach the cluster.
func noEffect(facts []kube.Fact) []finding {
	pin := func(f kube.Fact) string { return f.Other + " " + f.Subject }
	file := func(f kube.Fact) string { return f.File }
	key := func(f kube.Fact) string { return f.File + " " + f.Subject }
	return slices.Concat(
		grouped(ofKind(facts, fact.SourcePinned), pin, sourcePinned),
		each(facts, fact.OwnerSuspended, ownerSuspended),
		each(facts, fact.NotReloaded, notReloaded),
		together(facts, fact.FieldKept, fieldKept),
		each(facts, fact.ValueOverridden, valueOverridden),
		each(facts, fact.ImageUnmatched, imageUnmatched),
		each(facts, fact.PatchIdle, patchIdle),
		each(facts, fact.FilesUnread, filesUnread),
		each(facts, fact.ChartNotBumped, chartNotBumped),
		together(facts, fact.EditSkipped, editSkipped),
		grouped(ofKind(facts, fact.FieldDropped), key, fieldDropped),
		grouped(ofKind(facts, fact.FileMisnamed), file, fileMisnamed),
		grouped(ofKind(facts, fact.FileUnlisted), func(f kube.Fact) string { return f.Other }, fileUnlisted),
	)
}

func sourcePinned(group []kube.Fact) finding {
	f, owners := group[0], ownerIDs(group)
	found := about(f, Notice,
		prose.Say("This edit does not reach {}: {} is pinned to {}.", prose.Objects(owners), prose.Object(f.Other), f.Subject),
		prose.Say("It takes effect when the source's `spec.ref` points at a revision that contains the merged commit."))
	found.Items = owners
	return found
}

func ownerSuspended(f kube.Fact) finding {
	hint := prose.Say("It takes effect when you remove `spec.suspend` in Git, or run `flux resume`.")
	if isOperators(f.Owner) {
		hint = prose.Say("It takes effect when you remove the annotation `fluxcd.controlplane.io/reconcile: disabled`.")
	}
	return about(f, Notice, prose.Say("{} is suspended, so Flux does not apply this change.", owner(f)), hint)
}

func chartNotBumped(f kube.Fact) finding {
	return about(f, Notice,
		prose.Say("The chart of {} changes, but its version stays {}, so Flux keeps using the old chart.", owner(f), f.Subject),
		prose.Say("Raise `version` in `Chart.yaml`, or set `spec.chart.spec.reconcileStrategy: Revision`."))
}

func editSkipped(group []kube.Fact) finding {
	return aboutAll(group, Notice,
		prose.Say("Flux does not apply the edit to {}, because of {}.", objects(group), group[0].Subject),
		prose.Say("Remove that setting if you want the edit to take effect."))
}

func fieldDropped(group []kube.Fact) finding {
	f := group[0]
	name := fields([]string{f.Subject})
	message := prose.Say("Flux drops the unknown field {} of {}, so it has no effect.", name, objects(group))
	if f.Object.Kind == "" {
		message = prose.Say("Flux drops the unknown key {} of the kustomization file, so it has no effect.", name)
	}
	hint := prose.Say("Check its spelling and indentation, or remove it.")
	if f.Other != "" {
		hint = prose.Say("Did you mean {}?", f.Other)
	}
	return aboutAll(group, Notice, message, hint)
}

func fileMisnamed(group []kube.Fact) finding {
	f := group[0]
	return about(f, Notice,
		prose.Say("{} is not read as a kustomization file, because of its name.", f.File),
		prose.Say("Did you mean {}?", f.Other))
}

func fileUnlisted(group []kube.Fact) finding {
	f, n := group[0], len(group)
	var files, entries []string
	for _, given := range group {
		entry := strings.TrimPrefix(given.File, path.Dir(f.Other)+"/")
		if strings.HasPrefix(strings.ToLower(path.Base(entry)), "kustomization") && path.Dir(entry) != "." {
			entry = path.Dir(entry)
		}
		files, entries = append(files, given.File), append(entries, entry)
	}
	return about(f, Notice,
		prose.Say("No kustomization lists {}, so Flux does not apply {}.", prose.List(files), prose.Pick(n, "it", "them")),
		prose.Say("Add {} to {}, under `resources` or, for a patch, under `patches`.", prose.List(entries), f.Other))
}

func filesUnread(f kube.Fact) finding {
	return about(f, Notice,
		prose.Say("No connected cluster reads {}, so preflux has not checked {}.", prose.ListUpTo(f.Items, 6), prose.Pick(len(f.Items), "it", "them")),
		prose.Say("If another cluster does, add that to the repository's `clusters` in preflux's configuration."))
}
