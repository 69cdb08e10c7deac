package kustomization

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/result"
	"github.com/preflux/preflux/kube/internal/plan/secretuse"
	"github.com/preflux/preflux/kube/internal/plan/view"
	"github.com/preflux/preflux/kube/internal/render"
	"github.com/preflux/preflux/kube/internal/render/kustfile"
	"github.com/preflux/preflux/kube/internal/secrecy/redact"
	"github.com/preflux/preflux/kube/internal/source/tree"
)

// withhold keeps secrets from the two things in a build that can decide on one, where the change brings them:
// kustomize's readers, and the operators of variables. All else passes a secret on whole.
func (b *builder) withhold(ctx context.Context, v *view.View) (err error) {
	if b.gate, err = v.Secrets.Gate(ctx, secretuse.Whole); err != nil || v.Secrets.Accepted {
		return err
	}
	if err := b.withholdFromReaders(ctx, v); err != nil {
		return err
	}
	return b.withholdFromOperators(ctx, v)
}

// surveyLayers returns the build's readers and the files that are decrypted for it.
func (b builder) surveyLayers(ctx context.Context) (*render.Output, error) {
	job := b.jobs.real
	job.Vars, job.Survey = nil, true
	return b.kind.Tools.workers.Kustomize(ctx, job, b.host((&decrypter{keys: b.keys}).real))
}

func (b *builder) withholdFromReaders(ctx context.Context, v *view.View) error {
	if !b.jobs.hasSecretSpec() {
		if _, err := b.kustomizeShared(ctx, buildOnly(b.jobs.real)); !errors.Is(err, errDecrypts) {
			return fault.IfTemporary(err) // Kustomize gets no secret.
		}
	}
	survey, err := b.surveyLayers(ctx)
	if err != nil || len(survey.Readers) == 0 {
		return err
	}
	if !b.jobs.hasSecretSpec() && !slices.ContainsFunc(survey.Readers, func(r kustfile.Reader) bool { return r.OfSecrets }) &&
		!slices.ContainsFunc(survey.Decrypted, func(d render.Decrypted) bool { return !d.OnlyInSecrets }) {
		return nil // The secrets stay in Secrets, and nothing reads those.
	}
	added, err := b.addedReaders(ctx, v, survey.Readers)
	if err != nil {
		return err
	}
	use := secretuse.Use{
		By:    redact.Const("a replacement or a patch that this change brings, and that reads values"),
		Known: func(context.Context) (bool, error) { return len(added) == 0, nil },
	}
	if len(added) > 0 && b.origin.InRepo(added[0].File) != "" {
		use.Place = result.At(b.origin.InRepo(added[0].File), 1)
	}
	if b.gate, err = v.Secrets.Gate(ctx, use); err != nil || b.gate.Open() {
		return err
	}
	b.gate.Withholds(redact.Each(survey.Decrypted, func(d render.Decrypted) redact.Text {
		return redact.Sprintf("the decrypted %s", redact.Reference(d.File))
	})...)
	if b.jobs.standIn == nil {
		return secretuse.Pass(b.gate, &b.jobs.real.Spec, nil)
	}
	err = secretuse.Pass(b.gate, &b.jobs.real.Spec, &b.jobs.standIn.Spec, b.spec.input.Secrets()...)
	if b.jobs.variant != nil {
		b.jobs.variant.Spec = b.jobs.standIn.Spec
	}
	return err
}

// addedReaders returns the readers that the owner does not have on the base.
func (b builder) addedReaders(ctx context.Context, v *view.View, readers []kustfile.Reader) ([]kustfile.Reader, error) {
	base, err := b.kind.builderOnBase(ctx, v, b.spec.owner.ID)
	if base == nil {
		return readers, err
	}
	known, err := base.surveyLayers(ctx)
	if err != nil {
		return readers, fault.IfTemporary(err)
	}
	return slices.DeleteFunc(readers, func(r kustfile.Reader) bool {
		return slices.ContainsFunc(known.Readers, func(old kustfile.Reader) bool { return old.Text == r.Text })
	}), nil
}

// wholeVariable matches a variable without an operator.
var wholeVariable = regexp.MustCompile(`\$\{\w+\}`)

// secretOperations returns the operations on secret variables in what kustomize builds.
func (b builder) secretOperations(ctx context.Context) ([]render.Operation, error) {
	if len(b.jobs.secretVars) == 0 {
		return nil, nil
	}
	built, err := b.kustomizeReal(ctx)
	if err != nil {
		return nil, fault.IfTemporary(err) // The build gets the same error, before any variable is used.
	}
	suspects := slices.DeleteFunc(slices.Clone(built.Objects), func(o render.Object) bool {
		return !bytes.Contains(wholeVariable.ReplaceAll(o.JSON, nil), []byte("${")) && !bytes.Contains(o.JSON, []byte(`"sops"`))
	})
	if len(suspects) == 0 {
		return nil, nil
	}
	job := render.KustomizeJob{Vars: map[string]string{}, Built: &render.Output{Objects: suspects}, Survey: true}
	survey, err := b.kind.Tools.workers.Kustomize(ctx, job, b.host((&decrypter{keys: b.keys}).real))
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(survey.Operations, func(op render.Operation) bool { return b.jobs.secretVars[op.Variable] == flux.ID{} }), nil
}

func (b *builder) withholdFromOperators(ctx context.Context, v *view.View) error {
	operations, err := b.secretOperations(ctx)
	if err != nil {
		return err
	}
	var decided, withheld []render.Operation
	for _, op := range operations {
		if slices.ContainsFunc(decided, op.Is) {
			continue
		}
		decided = append(decided, op)
		use := secretuse.Use{
			By:    redact.Const("an operator, as in ${NAME:0:4}, that the base branch does not apply to it"),
			Known: func(ctx context.Context) (bool, error) { return b.isAppliedOnBase(ctx, v, op) },
		}
		if file := b.origin.InRepo(op.File); file != "" {
			use.Place = result.At(file, op.Line)
		}
		gate, err := v.Secrets.Gate(ctx, use)
		if err != nil {
			return err
		}
		if gate.Withholds(redact.Sprintf("the variable %s of %s", redact.PublicWords(op.Variable), secretuse.Name(b.jobs.secretVars[op.Variable]))) {
			withheld = append(withheld, op)
		}
	}
	b.jobs.withhold(withheld)
	return nil
}

// isAppliedOnBase reports whether any Kustomization of the base applies an operation to the same
// secret: to the variable of the same object, which may have a new value, or to one with the same value.
func (b builder) isAppliedOnBase(ctx context.Context, v *view.View, op render.Operation) (bool, error) {
	own, name := b.spec.owner.ID, op.Variable
	others := slices.DeleteFunc(slices.SortedFunc(maps.Keys(v.Env.Flux.Owners), flux.ID.Compare), func(id flux.ID) bool {
		return id == own || id.GroupKind != own.GroupKind || !v.Env.Flux.Owners[id].ReadsSecrets
	})
	for _, id := range append([]flux.ID{own}, others...) {
		base, err := b.kind.builderOnBase(ctx, v, id)
		if err != nil {
			return false, err
		}
		if base == nil || base.jobs.secretVars[name] != b.jobs.secretVars[name] && base.jobs.real.Vars[name] != b.jobs.real.Vars[name] ||
			id != own && !base.mentions(op.Start) {
			continue
		}
		if known, err := base.secretOperations(ctx); err != nil || slices.ContainsFunc(known, op.Is) {
			return err == nil, err
		}
	}
	return false, nil
}

// mentions reports whether a file of the build holds a text. That is much quicker to tell than what the build makes.
func (b builder) mentions(text string) bool {
	holds := func(files *tree.Tree, name string) bool {
		data, _ := fs.ReadFile(files, name) // What cannot be read holds none.
		return bytes.Contains(data, []byte(text))
	}
	return slices.ContainsFunc(b.paths, func(name string) bool {
		if !strings.HasSuffix(name, "/") {
			return holds(b.files, name)
		}
		folder := b.files.Sub(tree.Clean(name))
		for file := range folder.Files() {
			if kustfile.IsManifest(file) && holds(folder, file) {
				return true
			}
		}
		return false
	})
}

// builderOnBase returns the builder of a Kustomization on the base, or nil if it has none there.
func (k *Kind) builderOnBase(ctx context.Context, v *view.View, id flux.ID) (*builder, error) {
	base := view.OfOwnerOnBase(v.Env, v.Overlay, id)
	if base == nil {
		return nil, nil
	}
	s, err := readSpec(ctx, base, id)
	if err != nil {
		return nil, fault.IfTemporary(err)
	}
	b, err := k.builderFor(ctx, base, s)
	return b, fault.IfTemporary(err)
}
