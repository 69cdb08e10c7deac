package helmrelease

import (
	"cmp"
	"context"
	"maps"
	"path"
	"slices"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/result"
	"github.com/preflux/preflux/kube/internal/plan/secretuse"
	"github.com/preflux/preflux/kube/internal/plan/view"
	"github.com/preflux/preflux/kube/internal/render"
	"github.com/preflux/preflux/kube/internal/render/kustfile"
	"github.com/preflux/preflux/kube/internal/secrecy/actions"
	"github.com/preflux/preflux/kube/internal/secrecy/redact"
)

// decide makes the gate for the release's renders. It is closed if the change brings any of the code that they run.
func (r *release) decide(ctx context.Context, v *view.View) (err error) {
	use := secretuse.Whole
	if !v.Secrets.Accepted {
		if use, err = r.newUse(ctx, v); err != nil {
			return err
		}
	}
	r.gate, err = v.Secrets.Gate(ctx, use)
	return err
}

// newUse returns the code that the change brings into the release, or else a use that is known.
func (r *release) newUse(ctx context.Context, v *view.View) (secretuse.Use, error) {
	base := view.OfOwnerOnBase(v.Env, v.Overlay, r.owner.ID)
	if use, err := r.newChart(ctx, v, base); use.Known == nil || err != nil {
		return use, err
	}
	inValues, readers := actions.Helm(r.Values), readersOf(r.Object)
	if all := actions.AllHelm(r.Values); !actions.AllHelm(r.standInValues).Within(all) {
		inValues = all // A secret is part of an action, and must not decide whether that is harmless.
	}
	var running actions.Set
	if r.stored.Deployed != nil {
		running = actions.AllHelm(r.stored.Deployed.Values)
	}
	if inValues.Within(running) && len(readers) == 0 {
		return secretuse.Whole, nil
	}
	before := &release{DesiredRelease: flux.DesiredRelease{Object: &helmv2.HelmRelease{}}}
	if base != nil {
		read, err := readRelease(ctx, base, r.owner.ID)
		if fault.IfTemporary(err) != nil {
			return secretuse.Use{}, err
		}
		before = cmp.Or(read, before) // After an error, it may lack its values.
	}
	switch known := readersOf(before.Object); {
	case !inValues.Within(running, actions.AllHelm(before.Values)):
		return secretuse.Use{By: redact.Const("a template that this change puts into its values")}, nil
	case slices.ContainsFunc(readers, func(reader kustfile.Reader) bool { return !slices.Contains(known, reader) }):
		return secretuse.Use{By: redact.Const("a post-renderer that this change brings, and that reads values")}, nil
	default:
		return secretuse.Whole, nil
	}
}

func readersOf(hr *helmv2.HelmRelease) (readers []kustfile.Reader) {
	for _, renderer := range hr.Spec.PostRenderers {
		if k := renderer.Kustomize; k != nil {
			readers = append(readers, kustfile.ReadersInSpec(k.Patches, k.Images)...)
		}
	}
	return readers
}

// newChart is [release.newUse] for the chart. base is nil for a release that the change adds.
func (r *release) newChart(ctx context.Context, v, base *view.View) (secretuse.Use, error) {
	if r.unbumped {
		return secretuse.Whole, nil // The chart is the base's.
	}
	var before *unstructured.Unstructured
	if base != nil {
		var err error
		if before, err = base.Object(ctx, r.owner.ID); fault.IfTemporary(err) != nil {
			return secretuse.Use{}, err
		}
	}
	publisher, err := v.Resolver().ChartPublisher(ctx, r.input.Real)
	if fault.IfTemporary(err) != nil {
		return secretuse.Use{}, err
	}
	var known bool
	use := secretuse.Use{By: redact.Const("its chart, which comes from an address that no release in the cluster uses")}
	if publisher != "" {
		known, err = usesPublisher(ctx, v, base, before, publisher)
	} else {
		use.By = redact.Const("the templates of its chart, which this change supplies or alters")
		if r.chart.Dir != "" {
			use.Place = result.At(path.Join(r.chart.Dir, "Chart.yaml"), 1)
		}
		known, err = r.hasCodeOfBase(ctx, v, before)
	}
	if known {
		use = secretuse.Whole
	}
	return use, fault.IfTemporary(err)
}

// usesPublisher reports whether the release on the base, which may be nil, or any live one has its chart from an address.
func usesPublisher(ctx context.Context, v, base *view.View, before *unstructured.Unstructured, publisher string) (bool, error) {
	uses := func(side *view.View, object *unstructured.Unstructured) (bool, error) {
		other, err := side.Resolver().ChartPublisher(ctx, object)
		return other == publisher, fault.IfTemporary(err)
	}
	if before != nil {
		if same, err := uses(base, before); same || err != nil {
			return same, err
		}
	}
	releases, err := v.Env.Flux.Local.List(ctx, flux.HelmReleaseKind, "")
	for _, object := range releases {
		if same, err := uses(view.OfLive(v.Env), object); same || err != nil {
			return same, err
		}
	}
	return false, err
}

// hasCodeOfBase reports whether the base has the chart's code: in the same place, or where the release, which may be nil, had its chart.
func (r *release) hasCodeOfBase(ctx context.Context, v *view.View, before *unstructured.Unstructured) (bool, error) {
	code, err := v.Resolver().ChartCode(ctx, r.input.Real)
	if err != nil {
		return false, err
	}
	for _, object := range []*unstructured.Unstructured{r.input.Real, before} {
		if object == nil {
			continue
		}
		if known, err := v.OnBase().Resolver().ChartCode(ctx, object); err == nil && known == code || fault.IfTemporary(err) != nil {
			return err == nil, err
		}
	}
	return false, nil
}

// withhold takes the builder's jobs through the release's gate. What only a secret gives a shape is left out
// altogether: a Secret's file of values, and the values that an upgrade preserves.
func (b *builder) withhold(ctx context.Context) error {
	r := b.release
	if r.gate.Open() {
		return nil
	}
	if b.job.Preserved != nil && r.gate.Withholds(redact.Const("the values that preserveValues keeps")) {
		b.job.Preserved = nil
	}
	r.gate.Withholds(redact.Each(r.secretValues, secretuse.Name)...)
	if b.standIn != nil {
		values, standIns, err := r.withoutSecretFiles(ctx)
		if err != nil {
			return err
		}
		b.job.Values, b.standIn.Values, b.standIn.Preserved = render.EncodeValues(values), render.EncodeValues(standIns), nil
	}
	if err := secretuse.Pass(r.gate, &b.job, b.standIn, r.input.Secrets()...); err != nil {
		return err
	}
	b.job.Chart, b.standIn.Chart, b.job.StandIns = r.chart.Files, r.chart.Files, r.gate.Withheld()
	return nil
}

// withoutSecretFiles composes the values and their stand-ins as if each file of values that is secret as a whole were empty.
func (r *release) withoutSecretFiles(ctx context.Context) (values, standIns map[string]any, err error) {
	inputs := view.Data{Real: maps.Clone(r.inputs.Real), StandIns: maps.Clone(r.inputs.StandIns)}
	for _, file := range r.secretFiles {
		for _, all := range []flux.Inputs{inputs.Real, inputs.StandIns} {
			all[file.ID] = maps.Clone(all[file.ID])
			all[file.ID][file.key] = ""
		}
	}
	if values, err = inputs.Real.Values(ctx, r.Object); err == nil {
		standIns, err = r.standInValuesOf(ctx, inputs)
	}
	return values, standIns, err
}
