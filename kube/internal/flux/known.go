package flux

import (
	"regexp"
	"slices"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/preflux/preflux/kube/internal/fault"
)

// A knownSpec lists the fields of a kind's spec that preflux follows, or knows to have no bearing on a plan.
type knownSpec struct {
	// typed returns a pointer to a struct with such fields.
	typed func() any
	// more are further ones, such as those of the beta APIs. Their paths have no indexes.
	more string
}

func typed[Spec any]() any { return new(Spec) }

var knownSpecs = map[string]knownSpec{
	KustomizationKind.Kind: {typed[kustomizev1.KustomizationSpec], "patchesStrategicMerge patchesJson6902 validation"},
	// Flux 2.10 may give any chart template the defaults of an OCIRepository.
	HelmReleaseKind.Kind: {typed[helmv2.HelmReleaseSpec], "chart.kind chart.spec.provider chart.spec.timeout chart.spec.valuesFile " +
		"postRenderers.kustomize.patchesStrategicMerge postRenderers.kustomize.patchesJson6902"},
	ResourceSetKind.Kind: {typed[ResourceSet], "dependsOn serviceAccountName wait healthCheckExprs inputsFrom.apiVersion inputsFrom.kind steps.name steps.timeout"},
	InstanceKind.Kind:    {typed[struct{}], "cluster commonMetadata components distribution kustomize migrateResources sharding storage sync wait"},
	GeneratorKind.Kind:   {typed[generatorSpec], "commonMetadata serviceAccountName"},

	sourcev1.GitRepositoryKind:  {typed[sourcev1.GitRepositorySpec], "accessFrom gitImplementation"},
	sourcev1.OCIRepositoryKind:  {typed[sourcev1.OCIRepositorySpec], ""},
	sourcev1.HelmRepositoryKind: {typed[sourcev1.HelmRepositorySpec], ""},
	sourcev1.HelmChartKind:      {typed[sourcev1.HelmChartSpec], "accessFrom valuesFile"},
	sourcev1.BucketKind:         {typed[sourcev1.BucketSpec], "accessFrom"},
}

type generatorSpec struct {
	Sources []struct {
		Alias     string `json:"alias"`
		Kind      string `json:"kind"`
		Namespace string `json:"namespace"`
		Name      string `json:"name"`
	} `json:"sources"`
	PathPattern string `json:"pathPattern"`
	Artifacts   []struct {
		Name           string `json:"name"`
		Namespace      string `json:"namespace"`
		Revision       string `json:"revision"`
		OriginRevision string `json:"originRevision"`
		Copy           []struct {
			From     string   `json:"from"`
			To       string   `json:"to"`
			Strategy string   `json:"strategy"`
			Exclude  []string `json:"exclude"`
		} `json:"copy"`
	} `json:"artifacts"`
}

var notOfPath = regexp.MustCompile(`^unknown field "|"$|\[\d+\]`)

// CheckFields returns a lasting limit if the spec of an owner, a source or a generator has a field
// that preflux does not know. A later Flux may do anything with it.
func CheckFields(object *unstructured.Unstructured) error {
	known, isFlux := knownSpecs[object.GetKind()]
	spec, hasSpec := object.Object["spec"].(map[string]any)
	if !isFlux || !hasSpec {
		return nil
	}
	if HasInlineSource(object) { // The template's fields are checked as those of the source.
		spec = runtime.DeepCopyJSON(spec)
		unstructured.RemoveNestedField(spec, "chart", "spec")
	} else if kind := StringAt(object, "spec", "chart", "kind"); kind != "" && kind != sourcev1.HelmChartKind {
		return fault.Unverifiedf("preflux does not know what Flux does with this spec.chart.kind").
			Fix("Upgrade preflux, or review this part yourself.")
	}
	// Whoever reads the spec reports a field of the wrong type.
	strict, found := runtime.AsStrictDecodingError(runtime.DefaultUnstructuredConverter.FromUnstructuredWithValidation(spec, known.typed(), true))
	if !found {
		return nil
	}
	var unknown []string
	for _, err := range strict.Errors() {
		if path := notOfPath.ReplaceAllString(err.Error(), ""); !slices.Contains(strings.Fields(known.more), path) {
			unknown = append(unknown, "spec."+path)
		}
	}
	if slices.Sort(unknown); len(unknown) == 0 {
		return nil
	}
	return fault.Unverifiedf("preflux does not know what Flux does with %s in this %s", strings.Join(slices.Compact(unknown), " and "), object.GetKind()).
		Fix("If the field is spelt right, it is newer than this preflux. Upgrade preflux, or review this part yourself.")
}
