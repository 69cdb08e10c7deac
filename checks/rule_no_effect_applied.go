package checks

import (
	"github.com/preflux/preflux/checks/internal/prose"
	"github.com/preflux/preflux/kube"
)

// These edits are applied, and do not have the effect that they seem to.

func notReloaded(f kube.Fact) finding {
	return about(f, Notice,
		prose.Say("The running Pods of {} keep the old values of {} until they restart, since they read it through their environment or a `subPath`.", prose.Objects(f.Items), object(f)),
		prose.Say("Run `kubectl rollout restart` after the merge. To have that happen by itself, use a kustomize generator, a checksum annotation or Reloader."))
}

func fieldKept(group []kube.Fact) finding {
	f := group[0]
	hint := prose.Say("Set `serviceAccountName` and the older `serviceAccount` to `default`.")
	if f.Object.Kind == "Service" {
		hint = prose.Say("A Service stays headless for as long as it exists. Add one under another name, and move its clients over.")
	}
	return aboutAll(group, Notice, prose.Say("Removing {} from {} has no effect, because the server keeps its value.", f.Subject, objects(group)), hint)
}

func valueOverridden(f kube.Fact) finding {
	return about(f, Notice,
		prose.Say("The edit of {} in {} has no effect on {}, whose own `spec.values` override it.", fields(f.Items), object(f), prose.Object(f.Other)),
		prose.Say("Edit the value in the HelmRelease, or remove it there."))
}

func imageUnmatched(f kube.Fact) finding {
	return about(f, Notice,
		prose.Say("{} of `images` matches no image that {} builds, so the edit has no effect.", prose.Say("The entry").Then("{}", f.Subject), owner(f)),
		prose.Say("Make its `name` the image's name as the manifests spell it, without the tag."))
}

func patchIdle(f kube.Fact) finding {
	return about(f, Notice,
		prose.Say("The patch changes none of the objects of {}. Its target matches nothing, or its values are set already or overridden later.", owner(f)),
		prose.Say("Check the kind, name and namespace of its `target`."))
}
