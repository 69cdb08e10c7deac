package apply

import (
	"context"
	"regexp"

	"github.com/preflux/preflux/kube/fact"
	"github.com/preflux/preflux/kube/internal/cluster/dryrun"
	"github.com/preflux/preflux/kube/internal/diff"
	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/build"
	"github.com/preflux/preflux/kube/internal/plan/effect"
	"github.com/preflux/preflux/kube/internal/plan/result"
)

var secretActions = map[result.Action]result.SecretState{
	result.Create: result.SecretCreated, result.Update: result.SecretChanged, result.Recreate: result.SecretRecreated, result.Adopt: result.SecretAdopted,
}

// secretState returns the state of a Secret. One that the change does not touch is unlisted.
func (o *object) secretState(ctx context.Context) result.SecretState {
	a, m := o.applier, o.Manifest
	built, env := a.Verdict.Merge, a.View.Env
	switch {
	case m.Withheld:
		return result.SecretWithheld
	case m.Undecrypted && built.WrongKey():
		return result.SecretWrongKey
	case m.Undecrypted && o.Status == effect.Accepted && !built.Touched(m, env.Revisions.Changed):
		return result.SecretUnlisted
	case m.Undecrypted:
		return result.SecretNoKey
	case m.Err != nil && m.Err.Class == fault.Failed:
		return result.SecretUnbuilt
	case o.Status != effect.Skipped && (m.Encrypted && !flux.NoDecrypt.On(m.Real) || holdsCiphertext(m)):
		return result.SecretEncrypted
	case o.Status == effect.Refused:
		return result.SecretRefused
	case o.Status == effect.Unjudged:
		return result.SecretUnverified
	case o.Action == result.Adopt && o.Live.GetAnnotations()[dryrun.LastApplied] != "" && a.Traits.RevertsHandEdits && !flux.Merge.On(m.Real, o.Live):
		return result.SecretAdoptedApplied
	case o.Action != result.NoAction:
		return secretActions[o.Action]
	case !a.Traits.ListsAllSecrets && !env.Mode.Audit && !built.Touched(m, env.Revisions.Changed) && o.unedited(ctx):
		return result.SecretUnlisted
	case o.Status == effect.Skipped:
		return result.SecretSkipped
	default:
		return result.SecretUnchanged
	}
}

// ListUnbuiltSecrets lists the Secrets whose files change, for an owner that cannot be built any more.
func (a *Applier) ListUnbuiltSecrets(ctx context.Context) {
	base := a.base(ctx)
	for _, m := range base.All() {
		if id := flux.IDOf(m.Real); id.GroupKind == flux.SecretKind && base.Touched(m, a.View.Env.Revisions.Changed) {
			a.Commit(&effect.Effect{Key: effect.Key{Host: a.Cluster().Host, ID: id}, Owner: a.Owner(), Status: effect.Unjudged, Secret: result.SecretUnbuilt})
		}
	}
}

var ciphertext = regexp.MustCompile(`ENC\[AES256_GCM,data:[^,]*,iv:[^,]+,tag:[^,]+,type:\w+\]`)

// holdsCiphertext reports whether an object would be applied with values that SOPS encrypted.
func holdsCiphertext(m *build.Manifest) bool {
	// A custom resource that keeps its sops field is for an operator that decrypts it.
	if _, kept := m.Real.Object["sops"]; kept || m.Real.GetKind() == flux.CRDKind.Kind {
		return false
	}
	found := false
	diff.Walk(m.Real.Object, func(_ diff.Path, leaf any) {
		text, _ := leaf.(string)
		found = found || ciphertext.MatchString(text)
	})
	if m.Real.GetKind() == flux.SecretKind.Kind {
		for _, value := range flux.Data(m.Real) {
			found = found || ciphertext.MatchString(value)
		}
	}
	return found && !flux.NoDecrypt.On(m.Real)
}

// stillEncrypted returns the note on an object that is applied or refused with its ciphertext.
func (o *object) stillEncrypted(ctx context.Context, fate fact.Case) result.Note {
	return result.Note{Kind: fact.Undecrypted, Case: fate, Hint: o.applier.Traits.WhyEncrypted, OnBase: o.unedited(ctx)}
}
