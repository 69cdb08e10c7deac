package apply

import (
	"context"
	"errors"
	"slices"

	"github.com/preflux/preflux/kube/fact"
	"github.com/preflux/preflux/kube/internal/cluster"
	"github.com/preflux/preflux/kube/internal/cluster/admission"
	"github.com/preflux/preflux/kube/internal/cluster/crd"
	"github.com/preflux/preflux/kube/internal/cluster/dryrun"
	"github.com/preflux/preflux/kube/internal/cluster/live"
	"github.com/preflux/preflux/kube/internal/cluster/policy"
	"github.com/preflux/preflux/kube/internal/cluster/workload"
	"github.com/preflux/preflux/kube/internal/diff"
	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/build"
	"github.com/preflux/preflux/kube/internal/plan/effect"
	"github.com/preflux/preflux/kube/internal/plan/order"
	"github.com/preflux/preflux/kube/internal/plan/result"
	"github.com/preflux/preflux/kube/internal/plan/view"
	"github.com/preflux/preflux/kube/internal/secrecy/mask"
	"github.com/preflux/preflux/kube/internal/secrecy/redact"
)

// An object is one manifest on its way to the server, with the effect that is being filled in.
type object struct {
	*effect.Effect
	applier *Applier
	method  Method
	target  dryrun.Target
	// definition is the effect that creates or changes the object's CRD, or nil.
	definition *effect.Effect
	// unread is set if preflux may not read the live object.
	unread bool
	// forced is the refusal that makes force delete the live object, or nil.
	forced error
}

// apply fills in what happens to the object. It fails only on a temporary error.
func (o *object) apply(ctx context.Context) error {
	switch err := o.judge(ctx); {
	case errors.Is(err, errWithheld):
		o.Status = effect.Unjudged
		o.guess(ctx)
	case fault.Is(err, fault.Unverified):
		o.giveUp(ctx, fault.Of(err))
	case err != nil:
		return err
	case o.Status == effect.Unjudged && o.Action == result.NoAction:
		o.guess(ctx)
	}
	o.lint(ctx)
	if o.GroupKind == flux.SecretKind {
		o.Secret = o.secretState(ctx)
	}
	return nil
}

func (o *object) judge(ctx context.Context) error {
	obstacle, err := o.findKind(ctx)
	if obstacle == nil && err == nil {
		if o.Resource = o.target.Resource; !o.Resource.Namespaced {
			o.Namespace = ""
		}
		if err := o.read(ctx, true); err != nil {
			return o.judgeUnread(ctx, err)
		}
	}
	if o.Undecrypted() {
		o.takeFromCluster(ctx)
	}
	if o.stopsAtController(ctx) {
		return o.tryAsNew(ctx)
	}
	if obstacle == nil && err == nil {
		obstacle, err = o.findNamespace(ctx)
	}
	switch {
	case err != nil:
		return err
	case o.Manifest.Withheld && !o.Undecrypted():
		return o.tryWithStandIns(ctx, obstacle)
	case obstacle != nil:
		o.applier.refuse(o.Effect, *obstacle, nil)
		return nil
	case o.Undecrypted() && o.staysEncryptedAlike(ctx):
		return nil
	case o.Undecrypted():
		return o.missingKey()
	}
	o.prefetchReaders(ctx)
	return o.dryRun(ctx)
}

// prefetchReaders starts to list the workloads that may read a ConfigMap or a Secret that changes. A check will need them, after the stage has ended.
func (o *object) prefetchReaders(ctx context.Context) {
	if (o.GroupKind == flux.ConfigMapKind || o.GroupKind == flux.SecretKind) && o.Live != nil && !flux.SameAt(o.Live, o.Manifest.Real, "data") {
		o.applier.Cluster().PrefetchLists(context.WithoutCancel(ctx), o.Namespace, workload.Lasting...)
	}
}

// stopsAtController deals with an object that the controller never sends to the server.
func (o *object) stopsAtController(ctx context.Context) bool {
	m, a := o.Manifest, o.applier
	var marker string
	if o.method.Skips != nil {
		marker = o.method.Skips(m.Real, o.Live)
	}
	switch {
	case m.Err != nil:
		a.Report(a.Verdict.Merge.Origin.Locate(m.Err), o.Effect)
	case o.GroupKind == flux.SecretKind && flux.StringAt(m.Real, "sops", "mac") != "" && !flux.NoDecrypt.On(m.Real):
		a.FailAt(order.Build, o.stillEncrypted(ctx, fact.AlsoRefused), o.Effect, "")
	case marker != "":
		o.Status = effect.Skipped
		o.NotRestored = o.NotRestored || o.method.Skips(m.Real, nil) != ""
		if base := o.base(ctx); base == nil && o.Live == nil || base != nil && !base.SameAs(m) {
			o.note(result.Note{Kind: fact.EditSkipped, Subject: redact.Foreign(marker)})
		}
	default:
		return false
	}
	return true
}

// tryAsNew judges the creation of an object that is skipped only because it exists.
// It keeps the labels of its former owner, which may therefore prune it.
func (o *object) tryAsNew(ctx context.Context) error {
	if o.Status != effect.Skipped || o.NotRestored || o.MadeUp() || o.FormerOwner() == (flux.ID{}) {
		return nil
	}
	o.target.Deleted = true
	answer, err := o.asFlux(ctx)
	if answer.Refusal != nil && !o.admittedLater(answer.Refusal) {
		o.RefusedIfDeleted = new(o.applier.located(o.explain(ctx, answer), o.Effect, answer.Refusal))
	}
	if fault.Is(err, fault.Unverified) {
		return nil // It stays skipped, unless it is deleted.
	}
	return err
}

// read sets the live object, from a list if that will do.
func (o *object) read(ctx context.Context, listedWillDo bool) (err error) {
	a, resource := o.applier, o.target.Resource
	if o.Live = nil; o.target.NewKind {
		var served bool
		if resource, served = a.Cluster().Catalog.Preferred(o.GroupKind); !served {
			return nil
		}
	}
	if resource.Namespaced && o.Namespace == "" {
		return nil
	}
	if listedWillDo {
		o.Live = a.shared.Lists.Get(ctx, a.Cluster(), resource, o.Owner, o.ID)
	}
	if o.Live == nil {
		o.Live, err = a.Cluster().Client.Get(ctx, resource, o.Namespace, o.Name)
	}
	if o.Live != nil {
		o.Live.SetGroupVersionKind(o.target.Resource.GroupVersionKind) // As a CRD without a conversion webhook converts it.
	}
	if cluster.Refusal(err) && !cluster.Denied(err) {
		return fault.Unverifiedf("the API server returns an error when the live objects are read")
	}
	return live.UnlessDenied(err, resource)
}

// dryRun has the object applied over its live form. If that has changed since
// it was read, the difference would pass for a change, so it is read again.
func (o *object) dryRun(ctx context.Context) error {
	const attempts = 3
	for attempt := 1; ; attempt++ {
		answer, err := o.asFlux(ctx)
		if err == nil && answer.Immutable() && o.deletedByFormerOwner() {
			o.target.Deleted = true
			answer, err = o.asFlux(ctx)
		}
		if err == nil {
			answer, err = o.atStep(ctx, answer)
		}
		if err == nil && o.applier.refusesOnlyPreflux(answer.Refusal) {
			// That is told even of an unaltered object, since Flux may yet fail on it, and so not apply the rest.
			limit := ownLimit(result.Note{Detail: o.redactRefusal(ctx, answer.Refusal), Place: o.applier.Verdict.Merge.Place(o.Manifest, "")})
			limit.Items = redact.Objects(o.ID)
			if admission.Read(answer.Refusal, o.Namespace).Cause == admission.Webhook {
				limit.Hint = redact.Sprintf("The webhook probably refuses preflux, and not the object. %s", redact.Const(policy.Exemption))
			}
			o.applier.Note(limit, nil)
			answer, err = o.withoutServer(ctx, result.Note{}, errOwnRefusal)
		}
		if err != nil {
			return err
		}
		if attempt < attempts && len(answer.Fields) > 0 && !answer.Recreated && answer.After.GetResourceVersion() != o.Live.GetResourceVersion() {
			if err := o.read(ctx, false); err != nil {
				return err
			}
			continue
		}
		o.interpret(ctx, answer)
		return nil
	}
}

// deletedByFormerOwner reports whether another owner prunes the object without waiting for this one, which then creates it on a later try.
func (o *object) deletedByFormerOwner() bool {
	v := o.applier.View
	for _, deletion := range v.Lookup(effect.MoveOf(o.Key)) {
		if deletion.Owner != o.Owner && !v.Overlay.Order().May(o.At, deletion.At) {
			v.Use(deletion)
			return true
		}
	}
	return false
}

// interpret turns the result of a dry run into the effect, and into notes.
func (o *object) interpret(ctx context.Context, answer dryrun.Result) {
	if o.Verified = result.ByServer; answer.BySchema {
		o.Verified = result.BySchema
	}
	if o.forced = answer.Forced; answer.Refusal != nil {
		o.RefusedField = mask.Field(answer.Refusal)
		o.refusedBy(ctx, answer)
		return
	}
	if answer.After == nil {
		return
	}
	o.Fields = answer.Fields
	switch {
	case o.Live == nil:
		o.Action = result.Create
		o.BaseCreates = o.IsOwner() && !o.applier.SetOff && o.applier.baseOf(ctx, o.Effect) != nil
	case answer.Recreated:
		o.Action = result.Recreate
		// A new object has no defaults yet, so only what Git no longer sets counts as removed.
		o.Fields = slices.DeleteFunc(o.Fields, func(field diff.Field) bool {
			if field.After != nil {
				return false
			}
			_, declared := o.onBase(ctx, field.Path)
			return !declared
		})
	case len(o.Fields) > 0:
		o.Action = result.Update
	case !o.Incidental && !flux.SameOwner(o.Live, answer.After), flux.OwnerIn(o.Live.GetLabels()) != flux.OwnerIn(answer.After.GetLabels()):
		o.Action = result.Adopt
	}
	if o.Action != result.NoAction {
		o.Drift = o.isDrift(ctx) && (!answer.Redefined || o.definition.Drift)
		o.Become(mask.PropagateTaint(answer.After, o.Manifest.Object, view.Suspects(o.ID)...))
		o.Narrows = o.GroupKind == flux.CRDKind && o.Live != nil && crd.Narrows(o.Live, answer.After)
	} else if answer.Ignored && !o.unedited(ctx) {
		o.note(result.Note{Kind: fact.EditSkipped, Subject: redact.Const("spec.ignore")})
	}
	o.noteWarnings(ctx, answer.Warnings)
	o.noteDroppedByServer(ctx, answer)
	if o.Live != nil && !o.Incidental && !answer.Recreated {
		o.noteTakeover(ctx, answer)
	}
}

// giveUp deals with an object that a lasting limit keeps from being judged. That is told only if the change alters it.
func (o *object) giveUp(ctx context.Context, limit *fault.Error) {
	switch {
	case o.Undecrypted() && o.applier.Verdict.Merge.WrongKey():
		o.Status = effect.Unjudged // The owner fails on that.
	case o.altered(ctx):
		o.applier.Report(limit, o.Effect)
	}
	o.guess(ctx)
}

// altered reports whether the change has a bearing on the object: on its manifest, on its CRD, or on whether it is applied.
func (o *object) altered(ctx context.Context) bool {
	env := o.applier.View.Env
	return env.Mode.Audit || !o.isDrift(ctx) || o.definition != nil && !o.definition.Drift ||
		o.Undecrypted() && o.applier.Verdict.Merge.Touched(o.Manifest, env.Revisions.Changed)
}

// guess fills in an effect that cannot be judged. A new object is certainly
// created, and one whose manifest changes is followed as Git has it.
func (o *object) guess(ctx context.Context) {
	m := o.Manifest
	_, name := m.Names()
	switch base := o.base(ctx); {
	case m.Any() && name != o.Name: // Its real name is not known.
	case o.Live == nil && (!o.unread || base == nil):
		o.Action, o.Drift = result.Create, o.isDrift(ctx)
		o.Become(m.Object)
	case !base.SameAs(m):
		o.Become(m.Object)
	}
}

func (o *object) missingKey() error {
	if f := o.applier.Verdict.Merge.KeyFault; f != nil {
		return &fault.Error{Class: fault.Unverified, Message: f.Message, Hint: f.Hint}
	}
	return fault.Unverifiedf("some values are encrypted to a key that preflux lacks")
}

func (o *object) note(note result.Note) { o.applier.Note(note, o.Effect) }

// base returns the object's manifest on the base, or nil.
func (o *object) base(ctx context.Context) *build.Manifest { return o.applier.baseOf(ctx, o.Effect) }

func (o *object) lens(ctx context.Context) redact.Lens { return o.Lens(o.base(ctx)) }

// unedited reports whether the base has the same manifest.
func (o *object) unedited(ctx context.Context) bool { return o.base(ctx).SameAs(o.Manifest) }

// isDrift reports whether a change to the object would happen without the pull request too.
func (o *object) isDrift(ctx context.Context) bool {
	return (o.unedited(ctx) || o.method.Stored) && !o.applier.SetOff
}

// onBase returns what the base declares at a path.
func (o *object) onBase(ctx context.Context, path diff.Path) (value any, declared bool) {
	if base := o.base(ctx); base != nil {
		return path.Get(base.Real.Object)
	}
	return nil, false
}
