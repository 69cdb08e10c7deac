package checks

import (
	"cmp"
	"slices"
	"strings"

	"github.com/preflux/preflux/checks/internal/prose"
	"github.com/preflux/preflux/kube"
)

// freshCluster reports what works today, and would not on a cluster rebuilt from nothing.
func freshCluster(facts []kube.Fact) []finding {
	subject := func(f kube.Fact) string { return f.Subject }
	pair := func(f kube.Fact) string { return f.Owner + " " + f.Other }
	all := func(kube.Fact) string { return "" }
	return slices.Concat(
		grouped(ofKind(facts, kube.FreshDeadlock), pair, freshDeadlock),
		grouped(ofKind(facts, kube.FreshUnprovided), subject, freshUnprovided),
		grouped(ofKind(facts, kube.FreshStaysFailed), pair, freshStaysFailed),
		grouped(ofKind(facts, kube.FreshServiceMissing), subject, freshServiceMissing),
		grouped(ofKind(facts, kube.FreshUnordered), func(f kube.Fact) string { return f.Other }, freshUnordered),
		grouped(ofKind(facts, kube.FreshNamespaceByHand), all, freshNamespaceByHand),
	)
}

// rebuildFault is a warning if this change brings the fault, and else a notice.
func rebuildFault(group []kube.Fact, message, hint prose.Text) finding {
	level := Warning
	if group[0].Old {
		level = Notice
	}
	return aboutAll(group, level, prose.Say("On a cluster rebuilt from nothing, {}", message), hint)
}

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
	return withDeadlock(rebuildFault(group, prose.Say("{} would fail at {}, for want of {}.", owner(f), objects(group), needs(group)), nil), f)
}

func freshUnprovided(group []kube.Fact) finding {
	f := group[0]
	_, apiGroup, _ := strings.Cut(f.Subject, ".")
	return rebuildFault(group,
		prose.Say("{} would fail at {}: nothing in Git provides the kind {}.", prose.Objects(ownerIDs(group)), objects(group), f.Subject),
		prose.Say("Install its CRD from Git, and wait for that with `dependsOn`. If it comes with the cluster, "+
			"list {} under the cluster's `provides` in preflux's configuration.", cmp.Or(apiGroup, f.Subject)))
}

func freshStaysFailed(group []kube.Fact) finding {
	f := group[0]
	return withoutRetries(rebuildFault(group,
		prose.Say("{} may be installed before {} has provided {}.", owner(f), prose.Object(f.Other), needs(group)),
		prose.Say("Have the release, or the Kustomization that holds it, wait for the provider with `dependsOn`.")))
}

func freshServiceMissing(group []kube.Fact) finding {
	return rebuildFault(group,
		prose.Say("{} would call the Service {}, which nothing in Git provides, and the requests that go there would fail.", objects(group), group[0].Subject),
		prose.Say("Add the Service and its workload to Git, or correct its name and namespace."))
}

func freshUnordered(group []kube.Fact) finding {
	f, owners := group[0], ownerIDs(group)
	found := rebuildFault(group,
		prose.Say("{} would fail until {} has provided {}. Flux's retries get there in the end.", prose.Objects(owners), prose.Object(f.Other), needs(group)),
		prose.Say("To spare the wait, order them with `dependsOn`."))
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
		prose.Say("the {} {} would have to be made by hand: nothing in Git creates {}.",
			prose.Pick(n, "namespace", "namespaces"), prose.List(namespaces), prose.Pick(n, "it", "them")),
		prose.Say("Add {} to Git.", prose.Pick(n, "a Namespace", "a Namespace for each")))
	found.Level, found.Items = Notice, namespaces
	return found
}
