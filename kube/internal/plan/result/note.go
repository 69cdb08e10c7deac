package result

import (
	"slices"
	"strings"

	"github.com/preflux/preflux/kube/fact"
	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/secrecy/redact"
)

// A Note is something that planning found out. It is published as a kube.Fact,
// whose kinds say what Subject, Other, Items, Detail and Hint hold.
type Note struct {
	Kind   fact.Kind
	Case   fact.Case
	Cause  fact.Cause
	Owner  redact.Text
	Object Object
	Place  Place
	// OnBase is set if it holds without the change too.
	OnBase bool
	// Temporary is set if it may be over without a change, as a webhook's outage may.
	Temporary bool
	OptOut    OptOut

	Subject, Other redact.Text
	// Items are published without the empty ones.
	Items        []redact.Text
	Listing      Listing
	Detail, Hint redact.Text
	// Edits say how the change alters the manifest of an object that is refused.
	Edits []Field
}

// A Listing says how a note's items are published.
type Listing int

// The listings. Items are sorted by their masked words, so that their order tells nothing of a secret.
const (
	Sorted Listing = iota
	// Distinct is Sorted without repeats, for items whose number may be secret too.
	Distinct
	// InOrder is for items whose order is what the note tells.
	InOrder
)

// NoteOf returns a failure as [fact.BuildFailed], and a lasting limit as [fact.NotVerified].
func NoteOf(f *fault.Error) Note {
	note := Note{Kind: fact.NotVerified, Detail: redact.Foreign(f.Message), Hint: redact.Foreign(f.Hint), Place: At(f.File, f.Line)}
	if f.Class == fault.Failed {
		note.Kind = fact.BuildFailed
	}
	return note
}

// An OptOut lists the rules in the preflux.dev/ignore annotations of an object and its owner, with the change and without.
type OptOut struct{ Rules, OnBase []redact.Text }

// OptOutOf reads the value of one annotation, as it is with the change and without.
func OptOutOf(annotation, onBase string) OptOut {
	rules := func(list string) []redact.Text {
		return redact.Each(strings.FieldsFunc(list, func(r rune) bool { return r == ',' || r == ' ' }), redact.Foreign)
	}
	return OptOut{rules(annotation), rules(onBase)}
}

// And joins two annotations.
func (o OptOut) And(other OptOut) OptOut {
	return OptOut{slices.Concat(o.Rules, other.Rules), slices.Concat(o.OnBase, other.OnBase)}
}
