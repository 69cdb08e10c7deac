package helmrelease

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/preflux/preflux/kube/fact"
	"github.com/preflux/preflux/kube/internal/diff"
	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/plan/apply"
	"github.com/preflux/preflux/kube/internal/plan/build"
	"github.com/preflux/preflux/kube/internal/plan/result"
	"github.com/preflux/preflux/kube/internal/plan/view"
	"github.com/preflux/preflux/kube/internal/render"
	"github.com/preflux/preflux/kube/internal/secrecy/mask"
	"github.com/preflux/preflux/kube/internal/secrecy/redact"
)

// noteUnusedValues records the values that the change sets, or that the old chart knew, and that the chart neither declares nor reads.
// It fails only on a temporary error.
func (k *Kind) noteUnusedValues(ctx context.Context, a *apply.Applier, r *release, built *build.Build) error {
	if a.View.Side != view.Merge || r.standIn == nil || r.gate.Withheld() || r.madeUp().Withheld || len(built.UnknownValues) == 0 {
		return nil
	}
	// A key that the stand-in lacks is part of a secret.
	suspects := slices.DeleteFunc(slices.Clone(built.UnknownValues), func(value render.UnknownValue) bool { return !has(r.standInValues, value.Path) })
	base, err := a.Verdict.Base(ctx)
	if err != nil {
		return err
	}
	if base != nil && !a.View.Env.Mode.Audit {
		suspects = slices.DeleteFunc(suspects, func(value render.UnknownValue) bool {
			return slices.ContainsFunc(base.UnknownValues, func(old render.UnknownValue) bool {
				isAbove := len(old.Path) < len(value.Path) && slices.Equal(old.Path, value.Path[:len(old.Path)])
				return isAbove && r.isInstalled(value.Path) || slices.Equal(old.Path, value.Path) && old.Digest == value.Digest
			})
		})
	}
	if len(suspects) == 0 {
		return nil
	}
	b := k.builderFor(a.View, r)
	b.job.Probe, b.job.APIVersions = suspects, b.apis
	probed, err := k.Workers.Helm(ctx, b.job, render.HelmHost{Lookup: b.lookups().real})
	if fault.Is(err, fault.Temporary) {
		return err
	}
	if err != nil {
		return nil // Without the proof, there is nothing to tell.
	}
	lens := redact.NewLens(a.Owner(), mask.New(&unstructured.Unstructured{Object: r.Values}, &unstructured.Unstructured{Object: r.standInValues}))
	for _, value := range probed.UnknownValues {
		name := lens.Path(diff.Keys(value.Path...))
		note := result.Note{Kind: fact.ValueUnused, Subject: name, Other: redact.Suggestion(name, redact.Foreign(diff.Keys(value.Meant...).Named()))}
		if base != nil && base.Origin.Files.ID(".") != r.chart.Files.ID(".") && r.isInstalled(value.Path) &&
			!slices.ContainsFunc(base.UnknownValues, func(old render.UnknownValue) bool { return slices.Equal(old.Path, value.Path) }) {
			note.Kind = fact.ValueDropped
		}
		a.NoteOnSpec(note, diff.Keys(append([]string{"spec", "values"}, value.Path...)...))
	}
	return nil
}

// isInstalled reports whether the release that runs now sets a value.
func (r *release) isInstalled(keys []string) bool {
	return r.stored.Deployed != nil && has(r.stored.Deployed.Values, keys)
}

func has(values map[string]any, keys []string) bool {
	_, found := diff.Keys(keys...).Get(values)
	return found
}
