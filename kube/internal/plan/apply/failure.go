package apply

import (
	"cmp"
	"slices"

	"github.com/preflux/preflux/kube/fact"
	"github.com/preflux/preflux/kube/internal/cluster/admission"
	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/memo"
	"github.com/preflux/preflux/kube/internal/plan/effect"
	"github.com/preflux/preflux/kube/internal/plan/order"
	"github.com/preflux/preflux/kube/internal/plan/result"
	"github.com/preflux/preflux/kube/internal/secrecy/redact"
)

// Report records a failure or a lasting limit of the whole owner, or of the object of an effect.
func (a *Applier) Report(f *fault.Error, about *effect.Effect) {
	if f.Class == fault.Failed {
		a.FailAt(order.Build, result.NoteOf(f), about, cmp.Or(f.Cause, f.Message))
	} else {
		a.doubt(result.NoteOf(f), about)
	}
}

// FailAt fails the owner at a stage, with a note on it or on the object of an effect. cause is
// the note's unmasked text, by which the same failure is known on the base.
func (a *Applier) FailAt(stage int, note result.Note, about *effect.Effect, cause string) {
	failure := failureOf(note.Kind, about, cause)
	if slices.Contains(a.OwnFailures, failure) {
		a.doubt(ownLimit(note), about)
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.Verdict.Fail(stage); about != nil && about.Status == effect.Accepted {
		about.Status = effect.Refused
	}
	a.Verdict.Notes = append(a.Verdict.Notes, effect.Note{Note: a.Verdict.Complete(note, about), Failure: failure})
}

// doubt records that preflux cannot judge the whole owner, or the object of an effect.
func (a *Applier) doubt(note result.Note, about *effect.Effect) {
	a.mu.Lock()
	defer a.mu.Unlock()
	switch {
	case about != nil:
		about.Status = effect.Unjudged
		note.Place, note.Items = a.Verdict.Merge.Place(about.Manifest, ""), redact.Objects(about.ID)
	case a.Verdict.Outcome == result.Applied:
		a.Verdict.Outcome = result.Unverified
	}
	a.Verdict.Add(note, nil)
}

func failureOf(kind fact.Kind, about *effect.Effect, cause string) effect.Failure {
	failure := effect.Failure{Reason: memo.DigestOf(kind.String(), cause)}
	if about != nil {
		failure.On = about.ID
	}
	return failure
}

// reasonOf returns a refusal, which may be nil, without the object's name.
func reasonOf(refusal error) string {
	if refusal == nil {
		return ""
	}
	return admission.Read(refusal, "").Message
}

// refusesOnlyPreflux reports whether the server refuses some object of the base for the same reason, although Flux has applied that.
func (a *Applier) refusesOnlyPreflux(refusal error) bool {
	return refusal != nil && slices.ContainsFunc(a.OwnFailures, func(own effect.Failure) bool {
		return own.Reason == failureOf(fact.Refused, nil, reasonOf(refusal)).Reason
	})
}

var errOwnRefusal = fault.Unverifiedf("the cluster refuses preflux's dry run of the base branch too, although Flux has applied it")

// ownLimit retells a failure that only preflux meets.
func ownLimit(failure result.Note) result.Note {
	note := result.Note{
		Kind: fact.NotVerified, Place: failure.Place, Detail: redact.Const("the base branch fails for preflux too, although Flux has applied it"),
		Hint: redact.Const("preflux may meet one of its own limits, or a server may refuse it and not Flux. Have that mended, or review this part yourself."),
	}
	if !failure.Detail.IsZero() {
		note.Detail = redact.Sprintf("%s: %s", note.Detail, failure.Detail)
	}
	return note
}
