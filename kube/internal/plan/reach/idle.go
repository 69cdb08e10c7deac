package reach

import (
	"bytes"
	"cmp"
	"context"
	"io/fs"
	"path"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/yaml"

	"github.com/preflux/preflux/kube/fact"
	"github.com/preflux/preflux/kube/internal/diff"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/build"
	"github.com/preflux/preflux/kube/internal/plan/effect"
	"github.com/preflux/preflux/kube/internal/plan/overlay"
	"github.com/preflux/preflux/kube/internal/plan/result"
	"github.com/preflux/preflux/kube/internal/plan/view"
	"github.com/preflux/preflux/kube/internal/render/anchors"
	"github.com/preflux/preflux/kube/internal/render/kustfile"
	"github.com/preflux/preflux/kube/internal/render/locate"
	"github.com/preflux/preflux/kube/internal/secrecy/redact"
	"github.com/preflux/preflux/kube/internal/source/tree"
)

// IdleEdits returns a note for each edit of a kustomization's images or patches that changes no object of the owners which read it.
func (f *Finder) IdleEdits(ctx context.Context, o *overlay.Overlay, verdicts []*effect.Verdict) (notes []result.Note, _ error) {
	revisions := f.env.Revisions
	if !allBuilt(verdicts) || f.env.Mode.Audit || f.env.Mode.Bootstraps() {
		return nil, nil
	}
	for _, name := range revisions.Changed {
		images, patches := editedImages(revisions, name), editsPatches(revisions, name)
		if len(images) == 0 && !patches {
			continue
		}
		readers, err := f.readersOf(ctx, o, verdicts, name)
		if err != nil {
			return notes, err
		}
		if len(readers) == 0 {
			continue
		}
		note := readers[0].Complete(result.Note{}, nil)
		data, _ := fs.ReadFile(revisions.Merge, name)
		for _, image := range images {
			if !slices.ContainsFunc(readers, func(v *effect.Verdict) bool { return mayHaveImage(v.Merge, image) }) {
				note.Kind, note.Subject, note.Place = fact.ImageUnmatched, redact.Reference(image.Name), result.At(name, locate.Text(data, image.Name))
				notes = append(notes, note)
			}
		}
		if patches && !slices.ContainsFunc(readers, altersObjects) {
			note.Kind, note.Subject, note.Place = fact.PatchIdle, redact.Text{}, result.At(name, locate.Text(data, "patches"))
			notes = append(notes, note)
		}
	}
	return notes, nil
}

// readersOf returns the built Kustomizations that read a changed file of the repository.
func (f *Finder) readersOf(ctx context.Context, o *overlay.Overlay, verdicts []*effect.Verdict, file string) (readers []*effect.Verdict, _ error) {
	for _, v := range verdicts {
		if v.Merge == nil || v.Owner.ID.GroupKind != flux.KustomizationKind {
			continue
		}
		reading, err := f.readingOf(ctx, o, v.Owner, view.Merge)
		if err != nil {
			return nil, err
		}
		for name, inRepo := range reading.changed {
			if inRepo == file && reading.Touches(name) {
				readers = append(readers, v)
			}
		}
	}
	return readers, nil
}

// altersObjects reports whether an owner's objects differ from the base's.
func altersObjects(v *effect.Verdict) bool {
	return slices.ContainsFunc(v.Effects, func(e *effect.Effect) bool { return e.Changes() && !e.Drift || e.Status != effect.Accepted })
}

func kustomizationIn(files *tree.Tree, name string) *types.Kustomization {
	if data, err := fs.ReadFile(files, name); err == nil && kustfile.IsName(name) && anchors.Check(data) == nil {
		if parsed, err := kustfile.Parse(data); err == nil {
			return parsed
		}
	}
	return &types.Kustomization{}
}

// editedImages returns the entries of a kustomization's images that are new or changed, and hold no variable or pattern.
func editedImages(revisions *view.Revisions, name string) []types.Image {
	before := kustomizationIn(revisions.Base, name).Images
	return slices.DeleteFunc(kustomizationIn(revisions.Merge, name).Images, func(image types.Image) bool {
		return slices.Contains(before, image) || strings.ContainsAny(image.Name+image.NewName+image.NewTag+image.Digest, "$*[(")
	})
}

// mayHaveImage reports whether a build has an image with the name, the tag or the digest that an entry gives.
// An overlay may have changed the other parts again.
func mayHaveImage(built *build.Build, entry types.Image) (found bool) {
	for _, m := range built.All() {
		diff.Walk(m.StandIn.Object, func(_ diff.Path, leaf any) {
			text, _ := leaf.(string)
			rest, named := strings.CutPrefix(text, cmp.Or(entry.NewName, entry.Name))
			found = found || named && (rest == "" || rest[0] == ':' || rest[0] == '@') ||
				entry.NewTag != "" && strings.HasSuffix(text, ":"+entry.NewTag) || entry.Digest != "" && strings.HasSuffix(text, entry.Digest)
		})
	}
	return found
}

// editsPatches reports whether a change does nothing but add or edit a patch, in a kustomization or in a file of its own.
// Beside other edits, a patch that changes nothing may be one that has taken their place.
func editsPatches(revisions *view.Revisions, name string) bool {
	if kustfile.IsName(name) {
		before, after := kustomizationIn(revisions.Base, name), kustomizationIn(revisions.Merge, name)
		added := slices.DeleteFunc(slices.Clone(after.Patches), func(patch types.Patch) bool { return slices.ContainsFunc(before.Patches, patch.Equals) })
		return len(added) > 0 && len(before.Patches) <= len(after.Patches) && !slices.ContainsFunc(revisions.Changed, func(other string) bool {
			return other != name && !slices.ContainsFunc(added, func(patch types.Patch) bool { return path.Join(path.Dir(name), patch.Path) == other })
		})
	}
	above := kustomizationAbove(revisions.Merge, name)
	return len(revisions.Changed) == 1 && !sameYAML(revisions, name) && slices.ContainsFunc(kustomizationIn(revisions.Merge, above).Patches, func(patch types.Patch) bool {
		return path.Join(path.Dir(above), patch.Path) == name
	})
}

// sameYAML reports whether the two sides of a file differ in no more than comments and layout.
func sameYAML(revisions *view.Revisions, name string) bool {
	asJSON := func(files *tree.Tree) (parsed []byte) {
		if data, err := fs.ReadFile(files, name); err == nil && anchors.Check(data) == nil {
			parsed, _ = yaml.YAMLToJSON(data) // The build reports a malformed file.
		}
		return parsed
	}
	return bytes.Equal(asJSON(revisions.Base), asJSON(revisions.Merge))
}
