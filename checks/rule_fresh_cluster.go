package checks

import (
	"cmp"
	"slices"
	"strings"

	"github.com/preflux/preflux/checks/internal/prose"
	"github.com/preflux/preflux/kube"
	"github.com/preflux/preflux/kube/fact"
)

// freshCluster reports what works today, and would not on a cluster rebuilt
// from nothing. It is silent on what the base has too.
func freshCluster(facts []kube.Fact) []finding {
	facts = slices.DeleteFunc(slices.Clone(facts), func(f kube.Fact) bool { return f.Old })
	subject := func(f kube.Fact) string { return f.Subject }
	provider := func(f kube.Fact) string { return f.Other }
	pair := func(f kube.Fact) string { return f.Owner + " " + f.Other }
	all := func(kube.Fact) string { return "" }
	return slices.Concat(
		grouped(ofKind(facts, fact.FreshDeadlock), pair, freshDeadlock),
		grouped(ofKind(facts, fact.FreshUnprovided), apiGroup, freshUnprovided),
		grouped(ofKind(facts, fact.FreshStaysFailed), provider, freshStaysFailed),
		grouped(ofKind(facts, fact.FreshServiceMissing), subject, freshServiceMissing),
		grouped(ofKind(facts, fact.FreshUnordered), provider, freshUnordered),
		grouped(ofKind(facts, fact.FreshNamespaceByHand), all, freshNamespaceByHand),
	)
}

func rebuildFault(group []kube.Fact, message, hint prose.Text) finding {
	return aboutAll(group, Warning, prose.Say("On a cluster rebuilt from nothing, {}", message), hint)
}

// apiGroup returns the group of the kind that a fact is about. One provider installs all of a group's CRDs.
func apiGroup(f kube.Fact) string {
	_, group, _ := strings.Cut(f.Subject, ".")
	return cmp.Or(group, f.Subject)
}

// someOwners names the first few owners of some facts.
func someOwners(group []kube.Fact) prose.Text { return prose.ObjectsUpTo(ownerIDs(group), 4) }

// needs names the kinds and namespaces that some facts are about.
func needs(group []kube.Fact) prose.Text {
	var subjects []string
	for _, f := range group {
		subjects = append(subjects, f.Subject)
	}
	return prose.Objects(distinct(subjects))
}

func freshDeadlock(group []kube.Fact) finding {
	f := group[0]
	return withDeadlock(rebuildFault(group, prose.Say("{} would fail to apply {}, because {} would not exist yet.", owner(f), objects(group), needs(group)), nil), f)
}

func freshUnprovided(group []kube.Fact) finding {
	found := rebuildFault(group,
		prose.Say("{} would fail, because nothing in Git installs the CRD for {}.", someOwners(group), needs(group)),
		prose.Say("Install it from Git, and wait for it with `dependsOn`. If it is installed outside Flux, "+
			"add this to the cluster's entry in preflux's configuration:"))
	found.Example, found.Items = "provides: ["+apiGroup(group[0])+"]", ownerIDs(group)
	return found
}

func freshStaysFailed(group []kube.Fact) finding {
	return withoutRetries(rebuildFault(group,
		prose.Say("{} may be installed before {} has provided {}.", someOwners(group), prose.Object(group[0].Other), needs(group)),
		prose.Say("Make the release, or the Kustomization that holds it, wait for the provider with `dependsOn`.")))
}

func freshServiceMissing(group []kube.Fact) finding {
	return rebuildFault(group,
		prose.Say("{} would call the Service {}, which nothing in Git provides, and the requests that go there would fail.", objects(group), group[0].Subject),
		prose.Say("Add the Service and its workload to Git, or correct its name and namespace."))
}

func freshUnordered(group []kube.Fact) finding {
	f, owners := group[0], ownerIDs(group)
	found := rebuildFault(group,
		prose.Say("{} would fail until {} has provided {}. Flux retries, so it would succeed in the end.", someOwners(group), prose.Object(f.Other), needs(group)),
		prose.Say("To avoid the delay, order them with `dependsOn`."))
	found.Level, found.Items = Notice, owners
	return found
}

func freshNamespaceByHand(group []kube.Fact) finding {
	var namespaces []string
	for _, f := range group {
		namespaces = append(namespaces, f.Items...)
	}
	namespaces = distinct(namespaces)
	n := len(namespaces)
	found := rebuildFault(group,
		prose.Say("the {} {} would have to be created by hand, because nothing in Git creates {}.",
			prose.Pick(n, "namespace", "namespaces"), prose.List(namespaces), prose.Pick(n, "it", "them")),
		prose.Say("Add {} to Git. Annotate it with {}, so that removing the file later does not delete all that is in it.",
			prose.Pick(n, "a Namespace", "a Namespace for each"), keepMarker("")))
	found.Level, found.Items = Notice, namespaces
	return found
}
