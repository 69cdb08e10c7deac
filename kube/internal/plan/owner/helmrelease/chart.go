package helmrelease

import (
	"context"
	"regexp"
	"slices"
	"time"

	"github.com/fluxcd/pkg/apis/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/apply"
	"github.com/preflux/preflux/kube/internal/plan/effect"
	"github.com/preflux/preflux/kube/internal/plan/view"
	"github.com/preflux/preflux/kube/internal/source/chart"
)

// findChart sets the chart that the release's source serves.
func (r *release) findChart(ctx context.Context, v *view.View, in view.Input, current *unstructured.Unstructured) (err error) {
	if err := view.CheckSource(r.controller, r.owner); err != nil {
		return err
	}
	if len(in.Derived("spec", "chart")) > 0 && !sameChart(in.Real, current) {
		return fault.Unverifiedf("the chart's name or version comes from a secret, so preflux does not ask a repository for it")
	}
	if r.chart, err = r.fetchChart(ctx, v, in.Real); err != nil && !fault.Is(err, fault.Failed) && ctx.Err() == nil {
		if stored, storageErr := r.storedChart(ctx, v, in.Real, current); stored != nil || storageErr != nil {
			r.chart, err = stored, storageErr
		}
	}
	if err != nil {
		return v.SourceFailed(ctx, r.owner.Source, err)
	}
	if r.Object.Spec.ChartRef != nil { // The source then chooses the chart and its version.
		if err := v.TraceSources(ctx); err != nil {
			return err
		}
	}
	if r.chart.Dir != "" {
		v.Env.Ledger.AddInput(r.chart.Dir + "/")
	}
	r.Chart, r.ChartVersion = r.chart.Name, r.chart.Version
	return nil
}

func (r *release) fetchChart(ctx context.Context, side *view.View, object *unstructured.Unstructured) (_ *chart.Chart, err error) {
	resolver := side.Resolver()
	if resolver.ChartLimits, err = side.ChartLimits(ctx, r.controller.Namespace); err != nil {
		return nil, err
	}
	resolver.DigestTracking = r.controller.TracksDigests()
	return resolver.Chart(ctx, object)
}

// sameChart reports whether two forms of a HelmRelease ask for their chart in the same words.
func sameChart(a, b *unstructured.Unstructured) bool {
	return flux.SameAt(a, b, "spec", "chart") && flux.SameAt(a, b, "spec", "chartRef")
}

// keepPackagedChart follows source-controller, which packages a folder again only
// when the chart's version or the HelmChart's spec changes. Edits since then are not in the chart.
func (r *release) keepPackagedChart(ctx context.Context, v *view.View, object, current *unstructured.Unstructured) error {
	if !sameChart(object, current) || r.chart.RevisionVersioned || r.owner.Source.Kind == "HelmRepository" {
		return nil
	}
	helmChart := r.owner.Source
	if template := r.Object.Spec.Chart; template != nil && !r.owner.InlineSource {
		if template.GetInterval(r.Object.Spec.Interval) != template.GetInterval(r.current.Spec.Interval) {
			return nil
		}
		helmChart = flux.NewID(flux.HelmChartKind, helmChart.Namespace, r.Object.GetHelmChartName())
	} else if e := v.Changed(helmChart); e != nil && e.Alters(effect.InSpec()) {
		return nil
	}
	if v.Side == view.Merge && r.chart.Dir != "" {
		if old, err := r.fetchChart(ctx, v.OnBase(), object); err == nil && old.Name == r.Chart && old.Version == r.ChartVersion {
			r.chart, r.unbumped = old, old.Files.ID(".") != r.chart.Files.ID(".")
		}
	}
	r.presumed = helmChart.GroupKind == flux.HelmChartKind && r.current.Status.GetLastAttemptedRevision() == r.ChartVersion
	// The artifact is out of reach, but the last revision holds the chart that it was made from.
	latest := r.stored.Latest
	if helmChart.GroupKind != flux.HelmChartKind || latest == nil || latest.Chart.Metadata.Name != r.Chart || latest.Chart.Metadata.Version != r.ChartVersion {
		return nil
	}
	if _, made := flux.CurrentReleaseKey(r.current); !made || r.current.Status.History.Latest().Version != latest.Revision {
		return nil // Someone else made it, from any chart.
	}
	packaged, err := v.Env.Flux.Local.Get(ctx, helmChart)
	if packaged == nil {
		return fault.IfTemporary(err)
	}
	at, err := time.Parse(time.RFC3339, flux.StringAt(packaged, "status", "artifact", "lastUpdateTime"))
	if err != nil || !latest.MadeSince(at) {
		return nil // It was packaged again since, and the base is the nearest to that.
	}
	r.presumed = false
	r.chart, err = r.chart.As(latest)
	return err
}

// renderFailure matches Helm's words for a chart that does not render.
var renderFailure = regexp.MustCompile(`(execution|parse) error at|executing "|YAML parse error|values don't meet the specifications`)

// checkPackagedChart returns a lasting limit if the chart does not render in the cluster but does on
// the base. Git has then mended it without a new version, and no revision holds what is packaged.
func (r *release) checkPackagedChart(ctx context.Context, a *apply.Applier) error {
	if !r.presumed || !slices.ContainsFunc(r.current.Status.Conditions, func(c metav1.Condition) bool {
		return c.Type == meta.ReadyCondition && c.Status == metav1.ConditionFalse && renderFailure.MatchString(c.Message)
	}) {
		return nil
	}
	if base, err := a.Verdict.Base(ctx); base == nil {
		return err
	}
	return fault.Unverifiedf("its chart fails to render in the cluster but not from Git, so source-controller has probably kept an earlier package of this version, which may fail again").
		Fix("Raise the version in Chart.yaml, so that the chart is packaged again.")
}
