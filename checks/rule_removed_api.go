package checks

import (
	"slices"

	"github.com/preflux/preflux/checks/internal/prose"
	"github.com/preflux/preflux/kube"
	"github.com/preflux/preflux/kube/fact"
)

// removedAPI reports API versions that are gone, or going.
func removedAPI(facts []kube.Fact) []finding {
	return slices.Concat(
		grouped(ofKind(facts, fact.APIRemoved), causeAndKind, apiRemoved),
		grouped(ofKind(facts, fact.StoredAPIRemoved), causeAndKind, storedAPIRemoved),
		grouped(ofKind(facts, fact.APIDeprecated), causeAndKind, apiDeprecated),
	)
}

func apiRemoved(group []kube.Fact) finding {
	f := group[0]
	return aboutAll(group, Error,
		prose.Say("The cluster no longer serves {}, so {} will fail to apply {}.", kindOf(f.Object), owner(f), objects(group)),
		newerAPIHint(f))
}

func storedAPIRemoved(group []kube.Fact) finding {
	f := group[0]
	action := prose.Words("upgrade")
	if f.Case == fact.Uninstall {
		action = "uninstall"
	}
	return aboutAll(group, Error,
		prose.Say("Helm will fail to {} {}. Its stored release holds {} as {}, which the cluster will not serve.", action, owner(f), objects(group), kindOf(f.Object)),
		prose.Say("Keep that version served, or bring it back, until the release no longer holds it. "+
			"If that cannot be done, correct the stored release with Helm's `mapkubeapis` plugin."))
}

func apiDeprecated(group []kube.Fact) finding {
	f := group[0]
	return aboutAll(group, Warning,
		prose.Say("{} is deprecated, and a later upgrade of the cluster will break {}.", kindOf(f.Object), objects(group)),
		newerAPIHint(f))
}

func newerAPIHint(f kube.Fact) prose.Text {
	successor := prose.Say("a current API version")
	if f.Subject != "" {
		successor = prose.Code(f.Subject)
	}
	if isRelease(f.Owner) {
		return prose.Say("Upgrade to a chart that uses {}.", successor)
	}
	return prose.Say("Change the manifest to {}, and also any patch that targets it. Check that the new version has the same fields.", successor)
}
