package helmrelease

import (
	"context"
	"reflect"
	"slices"

	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/preflux/preflux/kube/internal/diff"
	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/effect"
	"github.com/preflux/preflux/kube/internal/plan/view"
	"github.com/preflux/preflux/kube/internal/source/chart"
	"github.com/preflux/preflux/kube/internal/source/versions"
)

// storedChart returns the chart of the latest revision in Helm's storage, if the release keeps
// that chart and all of it is there. It serves where the chart's registry is out of preflux's reach.
func (r *release) storedChart(ctx context.Context, v *view.View, object, current *unstructured.Unstructured) (*chart.Chart, error) {
	if !sameChart(object, current) || !r.hasCurrentChart() {
		return nil, nil
	}
	source, _, err := v.Resolver().ChartFolder(ctx, object)
	if _, mapped := v.Env.Mapped[source.String()]; err != nil || mapped || source.Kind != sourcev1.HelmRepositoryKind && source.Kind != sourcev1.OCIRepositoryKind {
		return nil, fault.IfTemporary(err)
	}
	for _, id := range []flux.ID{r.owner.Source, source} {
		if e := v.Changed(id); e != nil && e.Alters(effect.InSpec("interval", "timeout")) {
			return nil, nil
		}
	}
	if err := r.identify(ctx, v); err != nil {
		return nil, fault.IfTemporary(err)
	}
	history, err := readHistory(ctx, r.identity.Cluster, flux.ReleaseKeyOf(r.current))
	latest := history.Latest
	if latest == nil || latest.Revision != r.current.Status.History.Latest().Version || r.mayHavePreserved(latest) {
		return nil, fault.IfTemporary(err)
	}
	return chart.Stored(latest), nil
}

// hasCurrentChart reports whether the live release was last made from the chart that it asks for.
func (r *release) hasCurrentChart() bool {
	if _, made := flux.CurrentReleaseKey(r.current); !made || r.current.Spec.Suspend {
		return false
	}
	status := r.current.Status
	if ready := apimeta.FindStatusCondition(status.Conditions, meta.ReadyCondition); ready != nil &&
		slices.Contains([]string{"SourceNotReady", "ArtifactFailed", meta.DependencyNotReadyReason}, ready.Reason) {
		return false
	}
	version := status.History.Latest().ChartVersion
	if template := r.current.Spec.Chart; template != nil {
		if admitted, _ := versions.Highest(template.Spec.Version, []string{version}); len(admitted) == 0 {
			return false
		}
	}
	return status.GetLastAttemptedRevision() == version
}

// mayHavePreserved reports whether preserveValues may have put earlier values, which may be secret, among a revision's defaults.
func (r *release) mayHavePreserved(revision *flux.Release) (may bool) {
	if r.current.GetUpgrade().PreserveValues {
		return true
	}
	if r.current.Status.LastAttemptedGeneration != r.current.Generation && revision.Revision > 1 { // The spec may have had it then.
		diff.Walk(revision.Values, func(path diff.Path, value any) {
			fallback, _ := path.Get(revision.Chart.Defaults)
			text, isText := value.(string)
			may = may || isText && text != "" && reflect.DeepEqual(value, fallback)
		})
	}
	return may
}
