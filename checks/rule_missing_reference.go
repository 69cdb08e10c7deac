package checks

import (
	"github.com/preflux/preflux/checks/internal/prose"
	"github.com/preflux/preflux/kube"
)

// missingReference reports classes that objects name and the cluster lacks.
func missingReference(facts []kube.Fact) []finding {
	class := func(f kube.Fact) string { return f.Subject }
	return grouped(ofKind(facts, kube.ClassMissing), class, func(group []kube.Fact) finding {
		f, n := group[0], len(group)
		hint := prose.Say("Add the class. The cluster has none of that kind.")
		if len(f.Items) > 0 {
			hint = prose.Say("Add the class, or use one that the cluster has: {}.", prose.List(f.Items))
		}
		return aboutAll(group, Warning,
			prose.Say("{} {} {}, which will not exist. The cluster accepts that, but {} not work.",
				objects(group), prose.Pick(n, "names", "name"), prose.Object(f.Subject), prose.Pick(n, "the object will", "the objects will")),
			hint)
	})
}
