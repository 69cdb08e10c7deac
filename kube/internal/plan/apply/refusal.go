package apply

import (
	"context"
	"strings"

	"github.com/preflux/preflux/kube/fact"
	"github.com/preflux/preflux/kube/internal/cluster"
	"github.com/preflux/preflux/kube/internal/cluster/dryrun"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/effect"
	"github.com/preflux/preflux/kube/internal/plan/order"
	"github.com/preflux/preflux/kube/internal/plan/result"
	"github.com/preflux/preflux/kube/internal/secrecy/mask"
	"github.com/preflux/preflux/kube/internal/secrecy/redact"
)

// refuse records that the owner fails on an object. refusal is the server's, if it was asked.
func (a *Applier) refuse(e *effect.Effect, note result.Note, refusal error) {
	if note = a.located(note, e, refusal); e.At.Stage == order.Prune && a.Traits.ForgetsFailedPrunes && !note.Temporary {
		a.Note(result.Note{
			Kind: fact.NotVerified, Items: redact.Objects(e.ID), Place: note.Place,
			Detail: redact.Sprintf("its deletion is refused, so this kustomize-controller fails once and then leaves it behind for good: %s", note.Detail),
			Hint:   redact.Const("Allow the deletion in an earlier pull request, or keep the object in Git."),
		}, nil)
		return
	}
	if !note.Temporary {
		a.FailAt(e.At.Stage, note, e, reasonOf(refusal))
		return
	}
	e.Status = effect.Refused
	a.Fail(e.At.Stage)
	a.Note(note, e) // It says nothing about the object, so it must not pass as old.
}

// located returns a note with the place that a refusal, which may be nil, is about, and with whether it may pass.
func (a *Applier) located(note result.Note, e *effect.Effect, refusal error) result.Note {
	var field string
	if refusal != nil {
		field = mask.Field(refusal)
	}
	note.Place, note.Temporary = a.Verdict.Merge.Place(e.Manifest, field), cluster.WebhookDown(refusal)
	return note
}

// refusedBy records the server's refusal.
func (o *object) refusedBy(ctx context.Context, answer dryrun.Result) {
	o.applier.refuse(o.Effect, o.explain(ctx, answer), answer.Refusal)
	if answer.Recreated { // The live object is gone by then.
		o.Action, o.At, o.Drift = result.Delete, o.At.Early(), o.isDrift(ctx)
	}
}

// explain returns the note on the server's refusal, with the advice that fits it.
func (o *object) explain(ctx context.Context, answer dryrun.Result) result.Note {
	note := result.Note{Kind: fact.Refused, Cause: o.causeOf(ctx, answer), Detail: o.redactRefusal(ctx, answer.Refusal)}
	message := answer.Refusal.Error()
	switch definition, waiting := o.applier.Arriving(effect.DefinitionOf(o.Host, o.GroupKind)); {
	case len(answer.Stripped) > 0:
		note.Kind, note.Items, note.Listing = fact.RefusedOnceStripped, o.lens(ctx).Paths(answer.Stripped), result.Distinct
	case strings.Contains(message, "may not be specified when strategy `type` is 'Recreate'"):
		note.Hint = redact.Const("The server filled rollingUpdate in, and an apply cannot remove it. First merge a change that sets rollingUpdate in Git, and then this one.")
	case note.Cause != fact.Invalid: // The rule knows the advice.
	case dryrun.AboutManagers(answer.Refusal):
		note.Hint = redact.Const("The live object's managedFields name an older API version. Keep that version in the CRD until they no longer do. " +
			"With --feature-gates=MigrateAPIVersion=true, kustomize-controller moves them itself.")
	case o.Manifest.Encrypted:
		note = o.stillEncrypted(ctx, fact.AlsoRefused)
	case o.Manifest.Substituted && strings.Contains(message, "expected string, got"):
		note.Hint = redact.Const("If the field holds a variable, kustomize drops the quotes around it, so a value like 80 or true is not read as a string. " +
			"Write ${quote}${NAME}${quote}, with a variable named quote that holds a double quote.")
	case waiting != flux.ID{}:
		note.Hint = redact.Sprintf("%s changes its CRD, but waits for this owner: move the object to a Kustomization that depends on it.", redact.Object(waiting))
	case definition != nil && definition.Action == result.Update && o.unedited(ctx):
		note.Hint = redact.Const("This change edits the object's CRD: make the object fit the new schema, or keep the old one.")
	}
	return note
}

// noteForce records that force deletes the live object. That is done during the dry run,
// so nothing takes its place if any object of the stage is refused.
func (o *object) noteForce(ctx context.Context, stageFails bool) {
	if o.forced == nil {
		return
	}
	note := result.Note{Kind: fact.ForceDeletes, Detail: o.redactRefusal(ctx, o.forced)}
	if o.Status == effect.Refused {
		note.Case = fact.AlsoRefused
	} else if stageFails {
		note.Case = fact.NotReplaced
		o.DeleteAt(o.At.Early())
	}
	o.note(note)
}

// redactRefusal returns what may be told of a refusal.
func (o *object) redactRefusal(ctx context.Context, refusal error) redact.Text {
	return o.quote(ctx, o.lens(ctx).Refusal(refusal, flux.BuiltIn(o.Resource.GroupVersionKind) != nil, o.Live))
}

// quote passes on the cluster's words about the object.
func (o *object) quote(ctx context.Context, words redact.Text) redact.Text {
	about := o.Live
	if o.Manifest != nil {
		about = o.Manifest.Real
	}
	return o.applier.View.Env.QuoteOn(ctx, o.applier.Cluster(), about, words)
}
