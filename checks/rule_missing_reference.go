package checks

import (
	"path"
	"slices"
	"strings"

	"github.com/preflux/preflux/checks/internal/prose"
	"github.com/preflux/preflux/kube"
	"github.com/preflux/preflux/kube/fact"
)

// missingReference reports what objects name and the cluster will lack.
func missingReference(facts []kube.Fact) []finding {
	target := func(f kube.Fact) string { return f.Kind.String() + "\x00" + f.Subject + "\x00" + f.Other }
	return slices.Concat(
		grouped(ofKind(facts, fact.ObjectMissing, fact.PullSecretMissing), target, objectMissing),
		grouped(ofKind(facts, fact.PartMissing), target, partMissing),
		each(facts, fact.SelectsNothing, selectsNothing),
		each(facts, fact.TargetPortMissing, targetPortMissing),
		together(facts, fact.ProbePortMissing, probePortMissing),
		each(facts, fact.VolumeStillClaimed, volumeStillClaimed),
		classesMissing(facts),
	)
}

func objectMissing(group []kube.Fact) finding {
	f := group[0]
	why, hint := prose.Say("which will not exist"), prose.Say("Correct the name, or add it.")
	if kind := kindIn(f.Subject); f.Kind == fact.ObjectMissing && (kind == "Secret" || kind == "ConfigMap") {
		hint = hint.Then("If the Pods can do without it, set `optional: true`.")
	}
	switch {
	case len(f.Items) == 0:
	case kindIn(f.Items[0]) == kindIn(f.Subject):
		why, hint = prose.Say("which this change deletes"), prose.Say("Keep it until nothing names it, or change the name here too.")
	default:
		why = prose.Say("which is deleted because {} no longer makes it", prose.Object(f.Items[0]))
		hint = prose.Say("Keep making it until nothing names it, or change the name here too.")
	}
	if f.Other != "" {
		hint = prose.Say("Did you mean {}?", prose.Object(f.Other))
		if kind := kindIn(f.Subject); (kind == "Secret" || kind == "ConfigMap") && namespaceIn(f.Other) != namespaceIn(f.Subject) {
			hint = prose.Say("{} is in another namespace. Put both in the same one; kustomize adds a generator's hash to a reference only then.", prose.Object(f.Other))
		}
	}
	found := aboutAll(group, Warning,
		prose.Say("{} {} {}, {}.", objects(group), prose.Pick(len(group), "names", "name"), prose.Object(f.Subject), why).Then(harm(f)), hint)
	found.Items = nil
	return found
}

func partMissing(group []kube.Fact) finding {
	f := group[0]
	var part prose.Words
	var hint prose.Text
	switch kindIn(f.Subject) {
	case "Service":
		part, hint = "port", prose.Say("Correct the port, or add it to the Service.")
	case "Gateway":
		part, hint = "listener", prose.Say("Correct the listener, or add it to the Gateway.")
	default:
		part, hint = "key", prose.Say("Correct the key, or add it. If the Pods can do without it, set `optional: true`.")
	}
	switch {
	case len(f.Items) == 0:
	case part == "key":
		hint = prose.Say("Did you mean {}?", f.Items[0])
	default:
		hint = hint.Then("It will have {}.", prose.List(f.Items))
	}
	return aboutAll(group, Warning,
		prose.Say("{} {} the {} {} of {}, which will not exist.", objects(group), prose.Pick(len(group), "names", "name"), part, f.Other, prose.Object(f.Subject)).Then(harm(f)),
		hint)
}

// harm says what comes of a reference that is not met.
func harm(f kube.Fact) prose.Words {
	switch kind := kindIn(f.Subject); {
	case f.Kind == fact.PullSecretMissing:
		return "New Pods cannot pull a private image."
	case kind == "Service":
		return "Requests for that backend will fail."
	case kind == "Gateway":
		return "No traffic will come that way."
	default:
		return "New Pods will not start."
	}
}

// kindIn and namespaceIn take apart Kind/namespace/name.
func kindIn(id string) string {
	kind, _, _ := strings.Cut(id, "/")
	return kind
}

func namespaceIn(id string) string { return path.Base(path.Dir(id)) }

func selectsNothing(f kube.Fact) finding {
	message := prose.Say("{} selects Pods now, and its new selector will match none.", object(f))
	hint := prose.Say("Make `spec.selector` match the labels of a Pod template.")
	if f.Other != "" {
		message = prose.Say("{} selects the Pods of {} now, and will select none.", object(f), prose.Object(f.Other))
		hint = prose.Say("Make its `spec.selector` match the labels of a Pod template, or remove the Service too.")
	}
	return about(f, Warning, message.Then("Connections to it will fail."), hint)
}

func classesMissing(facts []kube.Fact) []finding {
	class := func(f kube.Fact) string { return f.Subject }
	return grouped(ofKind(facts, fact.ClassMissing), class, func(group []kube.Fact) finding {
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

// portNamed names a port, which a report without values cannot.
func portNamed(f kube.Fact) prose.Text { return prose.Say("port").Then("{}", f.Subject) }

func targetPortMissing(f kube.Fact) finding {
	return about(f, Warning,
		prose.Say("The `targetPort` of {} names the {}, which none of its Pods will have. Connections to it will fail.", prose.Object(f.Other), portNamed(f)),
		prose.Say("Give the container's port and the Service's `targetPort` the same name."))
}

func probePortMissing(group []kube.Fact) finding {
	return aboutAll(group, Warning,
		prose.Say("A probe of {} names the {}, which its container will not have. The probe cannot succeed.", objects(group), portNamed(group[0])),
		prose.Say("Use the name of one of the container's `ports`, or the number."))
}

func volumeStillClaimed(f kube.Fact) finding {
	return about(f, Warning,
		prose.Say("{} will not bind, because the `claimRef` of {} still names an earlier claim. Pods that mount it will not start.", object(f), prose.Object(f.Other)),
		prose.Say("Keep the earlier claim. Or, if the volume's reclaim policy is `Retain`, remove its `spec.claimRef` with kubectl once the earlier claim is gone."))
}
