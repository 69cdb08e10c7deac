package checks

import (
	"slices"

	"github.com/preflux/preflux/checks/internal/prose"
	"github.com/preflux/preflux/kube"
	"github.com/preflux/preflux/kube/fact"
)

// missingImage reports new images that their registries do not have.
func missingImage(facts []kube.Fact) []finding {
	image := func(f kube.Fact) string { return f.Subject }
	hint := prose.Say("Correct the name or the tag, or publish the image before you merge.")
	return slices.Concat(
		grouped(ofKind(facts, fact.ImageInvalid), image, func(group []kube.Fact) finding {
			found := aboutAll(group, Error, prose.Say("The name of {} is not valid, so the new Pods of {} will not start.", imagesOf(group), objects(group)),
				prose.Say("Write it as `registry/repository:tag`, with the repository in lower case. Check that no variable or value in it is blank."))
			found.Blocks = false
			return found
		}),
		grouped(ofKind(facts, fact.ImageMissing), image, func(group []kube.Fact) finding {
			found := aboutAll(group, Error, prose.Say("The registry does not have {}, so the new Pods of {} will not start.", imagesOf(group), objects(group)), hint)
			found.Blocks = false // Flux applies the workload.
			return found
		}),
		grouped(ofKind(facts, fact.ImageMissingOrPrivate), image, func(group []kube.Fact) finding {
			return aboutAll(group, Warning,
				prose.Say("The registry does not show {}, so the new Pods of {} may not start. It may only be private, since they have a pull secret that preflux cannot use before the merge.",
					imagesOf(group), objects(group)), hint)
		}))
}

// imagesOf names the images of some facts. A report with counts only has no names.
func imagesOf(facts []kube.Fact) prose.Text {
	var images []string
	for _, f := range facts {
		images = append(images, f.Subject)
	}
	if images = distinct(images); images[0] == "" {
		return prose.Say("a new image")
	}
	return prose.Say("the {} {}", prose.Pick(len(images), "image", "images"), prose.List(images))
}
