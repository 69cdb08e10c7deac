package summary

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/preflux/preflux/kube/fact"
	"github.com/preflux/preflux/kube/internal/diff"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/after"
	"github.com/preflux/preflux/kube/internal/plan/build"
	"github.com/preflux/preflux/kube/internal/plan/effect"
	"github.com/preflux/preflux/kube/internal/plan/result"
	"github.com/preflux/preflux/kube/internal/plan/view"
	"github.com/preflux/preflux/kube/internal/render/locate"
)

// causedBy holds the field of its owner that a kind of note is about.
var causedBy = map[fact.Kind]string{
	fact.DependencyMissing: "spec.dependsOn", fact.DependencyCycle: "spec.dependsOn", fact.DependencyStuck: "spec.dependsOn",
	fact.HealthCheckMissing: "spec.healthChecks",
}

// setOffBySpec are the kinds of notes on an object that an edit to its owner's spec may cause.
var setOffBySpec = []fact.Kind{fact.Refused, fact.PodRefused, fact.ImageMissing, fact.ImageMissingOrPrivate, fact.ImageInvalid}

// placed points those of an owner's notes that have no place at its own manifest, and so too
// those that an edit there has caused. It leaves out the notes on what the owner's author has not written.
func placed(ctx context.Context, c *after.Cluster, v *effect.Verdict, told []effect.Note) []result.Note {
	parent := sync.OnceValue(func() *build.Build {
		id := v.Owner.Parent
		if known := c.Outcome.Verdict(id); known != nil {
			return known.Merge
		}
		if c.Overlay.Owner(id) == nil {
			return nil
		}
		side := view.New(c.Env, c.Overlay, view.Merge, id)
		side.Only = v.Owner.ID.Name
		built, _ := c.Env.Build(ctx, side, id) // A note can do without a place.
		return built
	})
	var notes []result.Note
	for _, note := range told {
		if note.Kind == fact.ValueUnused && isFleetDefault(c, parent(), v, note) {
			continue
		}
		if !note.Place.Edited && !note.OnBase && slices.Contains(setOffBySpec, note.Kind) {
			if edit := editToSpec(c, v, note); edit.Edited {
				note.Place = edit
			}
		}
		if note.Kind == fact.Refused {
			note.Edits = editsBehind(ctx, v, note)
		}
		if note.Place.IsZero() {
			note.Place = parent().Place(parent().Find(v.Owner.ID), cmp.Or(note.SpecField, causedBy[note.Kind]))
		}
		notes = append(notes, note.Note)
	}
	return notes
}

// editToSpec returns the line in an owner's spec that has the value which a note is about.
// A release's objects seldom have a value as it was written, so there any edit to the spec will do.
func editToSpec(c *after.Cluster, v *effect.Verdict, note effect.Note) result.Place {
	parent := c.Outcome.Verdict(v.Owner.Parent)
	own := effectOn(parent, v.Owner.ID)
	if own == nil || own.Drift {
		return result.Place{}
	}
	var values []locate.Value
	if refused := effectOn(v, note.Failure.On); refused != nil {
		values = refused.Manifest.ValuesAt(refused.RefusedField)
	}
	place := parent.Merge.PlaceOfEdit(own.Manifest, values)
	if place.Edited || v.Owner.ID.GroupKind != flux.HelmReleaseKind {
		return place
	}
	values = nil
	for _, field := range own.Fields {
		if effect.BearsOnBuild(field.Path) {
			values = append(values, own.Manifest.ValuesAt(field.Path.Pointer())...)
		}
	}
	return parent.Merge.PlaceOfEdit(own.Manifest, values)
}

// effectOn returns the effect by which a verdict, which may be nil, declares an object, or nil.
func effectOn(v *effect.Verdict, id flux.ID) *effect.Effect {
	if v != nil {
		if i := slices.IndexFunc(v.Effects, func(e *effect.Effect) bool { return e.ID == id && e.Manifest != nil }); i >= 0 {
			return v.Effects[i]
		}
	}
	return nil
}

// isFleetDefault reports whether a release has an unused value from a patch that is not meant for it alone:
// one that the change leaves as it is, or that gives the value to another release too, whose chart reads it.
func isFleetDefault(c *after.Cluster, parent *build.Build, v *effect.Verdict, note effect.Note) bool {
	m := parent.Find(v.Owner.ID)
	if m == nil {
		return false
	}
	path, inSpec := diff.Resolve(m.StandIn.Object, note.SpecField)
	if !inSpec || len(path) == 0 || parent.Spells(m, path[len(path)-1].Key) {
		return false
	}
	if !c.Env.Mode.Audit && !c.Env.Revisions.Writes(path[len(path)-1].Key) {
		return true
	}
	for applier, e := range c.Outcome.Effects(func(e *effect.Effect) bool { return e.GroupKind == flux.HelmReleaseKind && e.Declares() }) {
		_, has := path.Get(e.Manifest.StandIn.Object)
		other := c.Outcome.Verdict(e.ID)
		if has && other != nil && other.Merge != nil && !applier.Merge.Spells(e.Manifest, path[len(path)-1].Key) &&
			!slices.ContainsFunc(other.Notes, func(n effect.Note) bool { return n.SpecField == note.SpecField }) {
			return true
		}
	}
	return false
}
