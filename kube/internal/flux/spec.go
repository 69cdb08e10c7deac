package flux

import (
	"encoding/json"
	"errors"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/fluxcd/pkg/apis/kustomize"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/preflux/preflux/kube/internal/fault"
)

// olderPatches are the fields that the beta APIs had beside patches.
type olderPatches struct {
	StrategicMerge []apiextensionsv1.JSON `json:"patchesStrategicMerge"`
	JSON6902       []struct {
		Patch  json.RawMessage    `json:"patch"`
		Target kustomize.Selector `json:"target"`
	} `json:"patchesJson6902"`
}

// around returns all patches in the order in which kustomize runs them.
func (o olderPatches) around(patches []kustomize.Patch) []kustomize.Patch {
	var all []kustomize.Patch
	for _, patch := range o.StrategicMerge {
		all = append(all, kustomize.Patch{Patch: string(patch.Raw)})
	}
	all = append(all, patches...)
	for _, patch := range o.JSON6902 {
		all = append(all, kustomize.Patch{Patch: string(patch.Patch), Target: &patch.Target})
	}
	return all
}

// ReadKustomization reads a Kustomization of any API version.
func ReadKustomization(object *unstructured.Unstructured) (*kustomizev1.Kustomization, error) {
	var typed kustomizev1.Kustomization
	var older struct {
		Spec olderPatches `json:"spec"`
	}
	if err := read(object, &typed, &older); err != nil {
		return nil, err
	}
	typed.Spec.Patches = older.Spec.around(typed.Spec.Patches)
	return &typed, nil
}

// ReadHelmRelease reads a HelmRelease of any API version.
func ReadHelmRelease(object *unstructured.Unstructured) (*helmv2.HelmRelease, error) {
	var typed helmv2.HelmRelease
	var older struct {
		Spec struct {
			PostRenderers []struct {
				Kustomize olderPatches `json:"kustomize"`
			} `json:"postRenderers"`
		} `json:"spec"`
	}
	if err := read(object, &typed, &older); err != nil {
		return nil, err
	}
	for i, renderer := range typed.Spec.PostRenderers {
		if renderer.Kustomize != nil {
			renderer.Kustomize.Patches = older.Spec.PostRenderers[i].Kustomize.around(renderer.Kustomize.Patches)
		}
	}
	return &typed, nil
}

// read decodes object into each target. Its error quotes no value.
func read(object *unstructured.Unstructured, targets ...any) error {
	data, err := json.Marshal(object.Object)
	for _, target := range targets {
		if err == nil {
			err = json.Unmarshal(data, target)
		}
	}
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fault.Failf("%s must be of type %s", mismatch.Field, mismatch.Type).Fix("Correct the field in the %s.", object.GetKind())
	}
	if err != nil {
		return fault.Failf("the spec holds a malformed value").Fix("Check the durations in the %s.", object.GetKind())
	}
	return nil
}
