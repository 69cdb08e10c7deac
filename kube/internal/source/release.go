package source

import (
	"cmp"
	"context"
	"slices"
	"time"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/source/chart"
	"github.com/preflux/preflux/kube/internal/source/remote"
	"github.com/preflux/preflux/kube/internal/source/tree"
)

// chartSpec is the spec of a HelmChart, or of the template for one in a HelmRelease.
type chartSpec struct {
	Chart, Version, ReconcileStrategy, Interval string
	SourceRef                                   sourceRef
	ValuesFiles                                 []string
	IgnoreMissingValuesFiles                    bool
	Verify                                      verification
	// ValuesFile is in the beta APIs only, and comes before ValuesFiles.
	ValuesFile string
}

type sourceRef struct{ Kind, Namespace, Name string }

// from returns the source that an object in a namespace refers to.
func (ref sourceRef) from(namespace string) flux.ID {
	return sourceID(ref.Kind, cmp.Or(ref.Namespace, namespace), ref.Name)
}

func (s chartSpec) values() chart.ValuesFiles {
	paths := s.ValuesFiles
	if s.ValuesFile != "" {
		paths = append([]string{s.ValuesFile}, paths...)
	}
	return chart.ValuesFiles{Paths: paths, IgnoreMissing: s.IgnoreMissingValuesFiles}
}

// same reports whether two specs are equal once they have their defaults.
func (s chartSpec) same(other chartSpec) bool {
	scalars := func(s chartSpec) any {
		interval, _ := time.ParseDuration(s.Interval)
		return [...]any{
			s.Chart, cmp.Or(s.Version, "*"), cmp.Or(s.ReconcileStrategy, sourcev1.ReconcileStrategyChartVersion),
			interval, s.SourceRef.Kind, s.SourceRef.Name, s.IgnoreMissingValuesFiles,
		}
	}
	return scalars(s) == scalars(other) && slices.Equal(s.values().Paths, other.values().Paths)
}

// An order says where a HelmRelease gets its chart.
type order struct {
	source flux.ID
	// helmChart has the spec that builds the chart from the source. It is zero if the source's artifact is the chart.
	helmChart flux.ID
	spec      chartSpec
}

func (r *Resolver) order(ctx context.Context, release *unstructured.Unstructured) (order, error) {
	spec, err := decodeSpec[struct {
		Interval string
		Chart    *struct{ Spec chartSpec }
		ChartRef *sourceRef
	}](release)
	switch {
	case err != nil:
		return order{}, err
	case spec.ChartRef != nil:
		ref := spec.ChartRef.from(release.GetNamespace())
		if ref.Kind != sourcev1.HelmChartKind {
			return order{source: ref}, nil
		}
		o := order{source: ref, helmChart: ref}
		object, err := r.load(ctx, ref)
		if err == nil {
			o.spec, err = decodeSpec[chartSpec](object.Unstructured)
		}
		if err == nil {
			o.source = sourceID(o.spec.SourceRef.Kind, ref.Namespace, o.spec.SourceRef.Name)
		}
		return o, about(ref, err)
	case flux.HasInlineSource(release):
		return order{source: flux.InlineSourceOf(flux.IDOf(release))}, nil
	case spec.Chart != nil:
		o := order{source: spec.Chart.Spec.SourceRef.from(release.GetNamespace()), spec: spec.Chart.Spec}
		o.helmChart = sourceID(sourcev1.HelmChartKind, o.source.Namespace, release.GetNamespace()+"-"+release.GetName())
		o.spec.Interval = cmp.Or(o.spec.Interval, spec.Interval)
		return o, nil
	}
	return order{}, fault.Failf("the HelmRelease names no chart").Fix("Set spec.chart or spec.chartRef.")
}

// ChartFolder returns the source that a HelmRelease's chart comes from, through
// its HelmChart if it has one, and the paths of that source's artifact that the
// chart is made of. It fetches nothing, so a chart from a Helm repository or a
// registry has no paths, and one whose source does not follow the merge has none for dependencies.
func (r *Resolver) ChartFolder(ctx context.Context, helmRelease *unstructured.Unstructured) (ref flux.ID, paths []string, err error) {
	o, err := r.order(ctx, helmRelease)
	switch {
	case err != nil, o.source.Kind == sourcev1.HelmRepositoryKind:
		return o.source, nil, err
	case o.source.Kind == sourcev1.OCIRepositoryKind && !r.isMapped(o.source):
		return o.source, nil, nil
	case o.helmChart == flux.ID{}:
		return o.source, []string{"."}, nil
	}
	files, err := r.filesAtHand(ctx, o.source)
	if err != nil {
		return o.source, nil, err
	}
	if paths, err = chart.Inputs(files, o.spec.Chart); err != nil {
		return o.source, nil, err
	}
	for _, name := range o.spec.values().Paths {
		paths = append(paths, tree.Clean(name))
	}
	return o.source, paths, nil
}

// filesAtHand returns the files of a source that follows the merge and needs
// no fetch, or else nil. Chart reports why a source cannot be read.
func (r *Resolver) filesAtHand(ctx context.Context, ref flux.ID) (*tree.Tree, error) {
	relation, err := r.Relate(ctx, ref)
	if err != nil || !relation.Follows {
		return nil, err
	}
	offline := *r
	offline.Remote = remote.Offline()
	a, err := offline.Artifact(ctx, ref)
	switch {
	case err == nil:
		return a.Files, nil
	case fault.Is(err, fault.Temporary):
		return nil, err
	}
	return nil, nil
}
