package edits

import (
	"context"
	"slices"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"github.com/preflux/preflux/kube/fact"
	"github.com/preflux/preflux/kube/internal/diff"
	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/after"
	"github.com/preflux/preflux/kube/internal/plan/build"
	"github.com/preflux/preflux/kube/internal/plan/effect"
	"github.com/preflux/preflux/kube/internal/plan/result"
	"github.com/preflux/preflux/kube/internal/render/anchors"
	"github.com/preflux/preflux/kube/internal/secrecy/redact"
)

// Overridden is an [after.Check]. It finds the values that a change edits in a ConfigMap, and that a release's own values override.
func Overridden(ctx context.Context, c *after.Cluster) (findings []after.Finding, _ error) {
	on := c.On(c.Env.Flux.Local)
	for _, v := range c.Outcome.Verdicts {
		if v.Owner.ID.GroupKind != flux.HelmReleaseKind || !slices.ContainsFunc(v.Owner.Inputs, func(id flux.ID) bool { return isEdited(on.Changed(id)) }) {
			continue
		}
		object, err := on.Get(ctx, v.Owner.ID)
		if fault.Is(err, fault.Temporary) {
			return findings, err
		}
		release := after.As[helmv2.HelmRelease](object)
		for _, ref := range release.Spec.ValuesFrom {
			e := on.Changed(flux.NewID(schema.GroupKind{Kind: ref.Kind}, release.Namespace, ref.Name))
			if !isEdited(e) || ref.TargetPath != "" {
				continue
			}
			if names := overridden(e, ref.GetValuesKey(), release.GetValues()); len(names) > 0 {
				findings = append(findings, after.Finding{Verdict: c.Outcome.Verdict(e.Owner), Effect: e, Note: result.Note{
					Kind: fact.ValueOverridden, Other: redact.Object(v.Owner.ID), Items: names,
				}})
			}
		}
	}
	return findings, nil
}

// isEdited reports whether the change edits a ConfigMap that holds no secret. e may be nil.
func isEdited(e *effect.Effect) bool {
	return e != nil && e.GroupKind == flux.ConfigMapKind && e.Action == result.Update && !e.Drift && e.Base != nil && e.Manifest != nil && !e.Lens(e.Base).Tainted()
}

// overridden returns the values that differ between the two sides of a file, and that others set too.
func overridden(e *effect.Effect, key string, others map[string]any) (names []redact.Text) {
	parse := func(m *build.Manifest) (values map[string]any) {
		if text := []byte(flux.StringAt(m.Real, "data", key)); anchors.Check(text) == nil {
			_ = yaml.Unmarshal(text, &values) // The release's own build reports a malformed file.
		}
		return values
	}
	for _, field := range diff.Values(parse(e.Base), parse(e.Manifest)) {
		value, set := field.Path.Get(others)
		if _, merged := value.(map[string]any); set && !merged && field.After != nil {
			names = append(names, redact.Foreign(field.Path.Named()))
		}
	}
	return names
}
