package apply

import (
	"cmp"
	"context"
	"slices"

	"github.com/preflux/preflux/kube/fact"
	"github.com/preflux/preflux/kube/internal/cluster/crd"
	"github.com/preflux/preflux/kube/internal/cluster/policy"
	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/effect"
	"github.com/preflux/preflux/kube/internal/plan/result"
	"github.com/preflux/preflux/kube/internal/plan/secretuse"
	"github.com/preflux/preflux/kube/internal/secrecy/redact"
)

// tryWithStandIns shows what becomes of an object that has stand-ins in the place of secrets.
// They may be the cause of any refusal, so none fails the owner.
func (o *object) tryWithStandIns(ctx context.Context, obstacle *result.Note) error {
	defer func() { o.Status, o.Verified = effect.Unjudged, result.ByNobody }()
	doubt := func(why redact.Text) {
		o.applier.doubt(result.Note{Kind: fact.NotVerified, Detail: redact.Sprintf("with stand-ins for its secrets, %s", why)}, o.Effect)
	}
	if obstacle != nil {
		doubt(redact.Const("its kind or its namespace will not exist"))
		return nil
	}
	if _, name := o.Manifest.Names(); name != o.Name || o.GroupKind == flux.SecretKind {
		return nil
	}
	answer, err := o.asFlux(ctx)
	if refusal := cmp.Or(answer.Refusal, answer.Forced); refusal != nil {
		doubt(redact.Sprintf("it is refused: %s", o.redactRefusal(ctx, refusal)))
	} else if err == nil {
		o.interpret(ctx, answer)
	}
	return err
}

// errWithheld ends the judging of an object. The gate that withholds its secrets tells of that.
var errWithheld = fault.Unverifiedf("a new use of a secret waits for a second person")

// passSchema returns [errWithheld] if a schema that arrives with the change may not judge the object's secrets.
func (o *object) passSchema(ctx context.Context) error {
	v, definition := o.applier.View, o.definition
	if v.Secrets.Accepted || definition == nil || definition.Drift {
		return nil
	}
	judged := slices.DeleteFunc(secretuse.FieldsOver(o.Live, o.Forms(o.base(ctx))...), func(f secretuse.Field) bool {
		return !crd.JudgesAnew(definition.Live, definition.After.Real, o.Resource.Version, f.Path)
	})
	if len(judged) == 0 {
		return nil
	}
	gate, err := v.Secrets.Gate(ctx, secretuse.Use{
		By:    redact.Sprintf("the schema of %s, as this change has it", secretuse.Name(definition.ID)),
		Place: o.applier.Verdict.Merge.Place(o.Manifest, ""),
		Known: func(ctx context.Context) (bool, error) { return v.OnlyBumped(ctx, definition.Owner) },
	})
	if err == nil && gate.Withholds(secretuse.NamesIn(o.ID, judged)...) {
		return errWithheld
	}
	return err
}

// admit returns [errWithheld] if a policy that an earlier step changes may not judge the object.
func (s *sight) admit(ctx context.Context, b policy.Binding, params []flux.ID) error {
	secrets := s.applier.View.Secrets
	if secrets.Accepted || !slices.ContainsFunc(s.seen, func(e *effect.Effect) bool { return !e.Drift }) {
		return nil
	}
	gate, err := secrets.Gate(ctx, secretuse.Use{By: redact.Sprintf("%s, as this change has it", secretuse.Name(b.Policy()))})
	fields := secretuse.FieldsOver(s.Live, s.Forms(s.base(ctx))...)
	if err == nil && gate.Withholds(append(secretuse.NamesIn(s.ID, fields), redact.Each(params, secretuse.Name)...)...) {
		return errWithheld
	}
	return err
}
