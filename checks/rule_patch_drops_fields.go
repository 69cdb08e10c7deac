package checks

import (
	"strings"

	"github.com/preflux/preflux/checks/internal/fielddiff"
	"github.com/preflux/preflux/checks/internal/prose"
	"github.com/preflux/preflux/kube"
	"github.com/preflux/preflux/kube/fact"
)

// patchDropsFields reports merge patches that replace a list which they seem to add to.
func patchDropsFields(facts []kube.Fact) []finding {
	patchAndLoss := func(f kube.Fact) string { return f.File + "\x00" + causeAndKind(f) }
	return grouped(ofKind(facts, fact.PatchDropsFields), patchAndLoss, func(group []kube.Fact) finding {
		f := group[0]
		patch := prose.Say("A patch")
		if f.File != "" {
			patch = prose.Say("The patch in {}", f.File)
		}
		list := fielddiff.Path(f.Subject)
		lost := make([]string, len(f.Items))
		for i, item := range f.Items {
			lost[i] = strings.TrimPrefix(fielddiff.Path(item), list[:strings.LastIndex(list, ".")+1])
		}
		return aboutAll(group, Warning,
			prose.Say("{} replaces the whole list {} of {}, and so drops {}. Kustomize has no schema for {}, so it cannot merge its lists.",
				patch, list, objects(group), fields(lost), kindOf(f.Object)),
			prose.Say("Use the current API version if the kind is built in. Otherwise use a JSON patch (`op: add`), "+
				"or give kustomize the schema with `openapi`."))
	})
}
