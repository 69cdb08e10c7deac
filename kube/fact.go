package kube

import "github.com/preflux/preflux/kube/fact"

// A Fact is something that planning found out, for a rule to judge. Its Kind
// says what Subject, Other, Items, Detail and Hint hold; any may be empty.
type Fact struct {
	Kind fact.Kind
	Case fact.Case
	// Cause says why the cluster refuses, for the kinds that tell of a refusal.
	Cause fact.Cause
	// Owner and Object are what the fact is about. Either may be zero.
	Owner  string
	Object Object
	// File and Line locate the cause in the repository, where it has a place.
	File string
	Line int
	// Old is set if Flux has the fault today, without the change.
	Old bool
	// OnceResumed is set if the fact holds only once the suspended owners and sources are resumed.
	OnceResumed bool
	// Temporary is set if it comes from an outage, such as that of an admission webhook.
	Temporary bool
	// OptOut lists the rules in the object's or the owner's preflux.dev/ignore annotation,
	// and OptOutOnBase those that it lists without the change.
	OptOut, OptOutOnBase []string

	Subject, Other string
	Items          []string
	// Detail and Hint are another program's or a lower layer's words for the cause and the fix.
	Detail, Hint string
	// Edits say how the change alters the manifest of an object that is refused.
	Edits []Field
}
