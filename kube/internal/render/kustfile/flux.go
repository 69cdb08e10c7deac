package kustfile

import (
	"slices"

	fluxapi "github.com/fluxcd/pkg/apis/kustomize"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/api/resmap"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/filesys"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/render/anchors"
)

// Patches returns patches of Flux's API as those of a kustomization.
func Patches(patches []fluxapi.Patch) []types.Patch {
	converted := make([]types.Patch, len(patches))
	for i, patch := range patches {
		converted[i].Patch = patch.Patch
		if t := patch.Target; t != nil {
			target := &types.Selector{LabelSelector: t.LabelSelector, AnnotationSelector: t.AnnotationSelector}
			target.Group, target.Version, target.Kind = t.Group, t.Version, t.Kind
			target.Namespace, target.Name = t.Namespace, t.Name
			converted[i].Target = target
		}
	}
	return converted
}

// Image returns an image of Flux's API as that of a kustomization.
func Image(image fluxapi.Image) types.Image {
	return types.Image{Name: image.Name, NewName: image.NewName, NewTag: image.NewTag, Digest: image.Digest}
}

// CheckPatches returns an error if an inline patch of k is an alias bomb.
func CheckPatches(k *types.Kustomization) *fault.Error {
	var texts []string
	for _, patch := range slices.Concat(k.Patches, k.PatchesJson6902) { //nolint:staticcheck // Kustomize still reads it.
		texts = append(texts, patch.Patch)
	}
	for _, ref := range Refs(k) {
		texts = append(texts, ref.Target)
	}
	for _, text := range texts {
		if bomb := anchors.CheckAliases([]byte(text)); bomb != nil {
			return bomb.At("", 0)
		}
	}
	return nil
}

// Run builds the kustomization in dir with the options of Flux's controllers.
// Flux's own function is not used, since it reloads the OpenAPI schema every time.
func Run(files filesys.FileSystem, dir string) (resmap.ResMap, error) {
	options := &krusty.Options{LoadRestrictions: types.LoadRestrictionsNone, PluginConfig: types.DisabledPluginConfig()}
	return krusty.MakeKustomizer(options).Run(files, dir)
}
