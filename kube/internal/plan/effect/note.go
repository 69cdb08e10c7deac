package effect

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/memo"
	"github.com/preflux/preflux/kube/internal/plan/result"
	"github.com/preflux/preflux/kube/internal/secrecy/redact"
)

// A Note is a [result.Note] with what the planner must know of it, and never shows.
type Note struct {
	result.Note
	// Failure is set if the note fails the owner.
	Failure Failure
	// SpecField is the field of the owner's own manifest that it is about, as a JSON pointer.
	SpecField string
}

// A Failure tells the ways in which an owner fails apart. Two whose masked words are equal need not be the same.
type Failure struct {
	// On is the object that it fails on, if there is one.
	On flux.ID
	// Reason stands for the kind of note and its unmasked words.
	Reason memo.Digest
}

// Fails reports whether the note fails its owner.
func (n Note) Fails() bool { return n.Failure != Failure{} }

// FailsLike reports whether the owner has the failure that a note tells of.
func (v *Verdict) FailsLike(other Note) bool {
	return other.Fails() && slices.ContainsFunc(v.Notes, func(n Note) bool { return n.Failure == other.Failure })
}

// Add records a note about the owner or, if about is not nil, about the object of an effect.
func (v *Verdict) Add(note result.Note, about *Effect) {
	v.Notes = append(v.Notes, Note{Note: v.Complete(note, about)})
}

// Complete fills in a note's owner, object, place and opt-outs.
func (v *Verdict) Complete(note result.Note, about *Effect) result.Note {
	note.Owner = redact.Object(v.Owner.ID)
	if about != nil {
		onBase := about.Live
		if about.Base != nil {
			onBase = about.Base.Real
		}
		declared := onBase
		if about.Manifest != nil {
			declared = about.Manifest.Real
		}
		note.Object, note.OptOut = result.ObjectOf(about.ID, about.Resource.Version), OptOutOf(declared, onBase)
		if note.Place.IsZero() {
			note.Place = v.Merge.Place(about.Manifest, "")
		}
	}
	note.OptOut = note.OptOut.And(v.OptOut())
	return note
}

// OptOut returns the rules that the owner opts out of.
func (v *Verdict) OptOut() result.OptOut {
	return result.OptOutOf(v.Owner.OptOut, cmp.Or(v.Today, &flux.Owner{}).OptOut)
}

// OptOutOf returns the rules that an object opts out of, with the change and without. Either form may be nil.
func OptOutOf(object, onBase *unstructured.Unstructured) result.OptOut {
	annotation := func(form *unstructured.Unstructured) string {
		return cmp.Or(form, &unstructured.Unstructured{}).GetAnnotations()[flux.OptOutAnnotation]
	}
	return result.OptOutOf(annotation(object), annotation(onBase))
}
