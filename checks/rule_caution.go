package checks

import (
	"slices"

	"github.com/preflux/preflux/checks/internal/prose"
	"github.com/preflux/preflux/kube"
	"github.com/preflux/preflux/kube/fact"
)

// namedSettings is the number of settings or rights that a caution names. The diff has them all.
const namedSettings = 6

// caution points at changes that will work, and deserve a second look.
func caution(facts []kube.Fact) []finding {
	// The owner is no part of the cause: a shared chart or base does the same under each.
	alike := func(kind fact.Kind, judge func([]kube.Fact) finding) []finding {
		return grouped(ofKind(facts, kind), func(f kube.Fact) string { f.Owner = ""; return cause(f) }, judge)
	}
	return slices.Concat(
		alike(fact.PrivilegeGained, privilegeGained),
		alike(fact.PodSecurityLowered, podSecurityLowered),
		alike(fact.RightsGained, rightsGained),
		alike(fact.RoleGranted, roleGranted),
		grouped(ofKind(facts, fact.NotableRemoved), func(f kube.Fact) string { return f.Object.Kind }, notableRemoved),
		alike(fact.ScaledToZero, scaledToZero),
		runningApps(facts),
		alike(fact.MajorVersion, majorVersion),
	)
}

// namely ends a sentence with a list, which a report without values lacks.
func namely(items []string) prose.Text {
	if len(items) == 0 {
		return prose.Say(".")
	}
	return prose.Say(": {}.", prose.ListUpTo(items, namedSettings))
}

func privilegeGained(group []kube.Fact) finding {
	return aboutAll(group, Notice,
		prose.Say("The Pods of {} gain privilege or access to their node{}", objects(group), namely(group[0].Items)),
		prose.Say("Check that they need it."))
}

func podSecurityLowered(group []kube.Fact) finding {
	level := prose.Say("a lower level")
	if name := group[0].Subject; name != "" {
		level = prose.Say("the lower level {}", name)
	}
	return aboutAll(group, Notice,
		prose.Say("Pod Security will enforce {} in {}.", level, objects(group)),
		prose.Say("Check that every Pod there may have that much privilege."))
}

func rightsGained(group []kube.Fact) finding {
	return aboutAll(group, Notice,
		prose.Say("{} will allow more{}", objects(group), namely(group[0].Items)),
		prose.Say("Check that everyone with {} should have these rights.", prose.Pick(len(group), "this role", "these roles")))
}

func roleGranted(group []kube.Fact) finding {
	f := group[0]
	role, subjects := prose.Say("a role"), prose.Say("someone new")
	if len(f.Items) > 0 {
		role, subjects = prose.Object(f.Subject), prose.ObjectsUpTo(f.Items, namedSettings)
	}
	return aboutAll(group, Notice,
		prose.Say("{} will give {} to {}.", objects(group), role, subjects),
		prose.Say("Check that they should have all of the role's rights."))
}

func notableRemoved(group []kube.Fact) finding {
	switch group[0].Object.Kind {
	case "StatefulSet":
		return aboutAll(group, Notice,
			prose.Say("{} will be deleted.", objects(group)).Then("{}", costOfDeleting(group[0].Object)),
			prose.Say("Back up any data that you still need."))
	case "NetworkPolicy":
		return aboutAll(group, Notice,
			prose.Say("{} will be deleted. A Pod that no other policy selects is then open to all traffic, "+
				"and one that another policy selects may lose traffic that it needs.", objects(group)),
			prose.Say("Check which policies remain for those Pods."))
	default:
		return aboutAll(group, Notice,
			prose.Say("The load balancer of {} will be removed, and its external address may be lost for good.", objects(group)),
			prose.Say("Check that no DNS record or client still uses that address."))
	}
}

func scaledToZero(group []kube.Fact) finding {
	return aboutAll(group, Notice,
		prose.Say("{} will be scaled to zero, which stops all {} Pods.", objects(group), prose.Pick(len(group), "its", "their")),
		prose.Say("Check that nothing still depends on them."))
}

func majorVersion(group []kube.Fact) finding {
	f := group[0]
	message := prose.Say("{} will move to another major version.", objects(group))
	if len(f.Items) == 2 {
		message = prose.Say("{} will move {} to another major version, from {} to {}.", objects(group), f.Subject, f.Items[0], f.Items[1])
	}
	found := aboutAll(group, Notice, message, prose.Say("Read its release notes for breaking changes."))
	found.InVersions = true
	return found
}
