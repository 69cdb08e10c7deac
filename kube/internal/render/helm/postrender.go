package helm

import (
	"encoding/json"
	"errors"
	"maps"
	"regexp"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"sigs.k8s.io/kustomize/api/filters/annotations"
	"sigs.k8s.io/kustomize/api/filters/labels"
	"sigs.k8s.io/kustomize/api/provider"
	"sigs.k8s.io/kustomize/api/resmap"
	"sigs.k8s.io/kustomize/api/resource"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/filesys"
	"sigs.k8s.io/kustomize/kyaml/kio"
	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/render/job"
	"github.com/preflux/preflux/kube/internal/render/kustfile"
)

// fileKey is the annotation by which Helm follows objects through post-renderers.
// Patches can tell that it is there: they may add to the annotations of any object.
const fileKey = "postrenderer.helm.sh/postrender-filename"

var resources = provider.NewDefaultDepProvider().GetResourceFactory()

func originLabels(j job.Helm) map[string]string {
	return map[string]string{
		helmv2.GroupVersion.Group + "/name":      j.ObjectName,
		helmv2.GroupVersion.Group + "/namespace": j.ObjectNamespace,
	}
}

// postRender applies the release's post-renderers, its commonMetadata and the origin labels.
func postRender(documents []document, j job.Helm) ([]job.Object, error) {
	if len(documents) == 0 {
		return nil, nil
	}
	all := resmap.New()
	for _, d := range documents {
		if err := addDocument(all, d); err != nil {
			return nil, invalid(d.file, err)
		}
	}
	for i, renderer := range j.Spec.PostRenderers {
		if renderer.Kustomize == nil {
			continue
		}
		var err error
		if all, err = kustomize(all, renderer.Kustomize); err != nil {
			return nil, fault.Failf("postRenderers[%d] fails: %s", i, quotedInput.ReplaceAllString(err.Error(), "")).
				Fix("Check its patches against what this version of the chart renders.")
		}
	}

	var common helmv2.CommonMetadata
	if j.Spec.CommonMetadata != nil {
		common = *j.Spec.CommonMetadata
	}
	allLabels := map[string]string{}
	maps.Copy(allLabels, common.Labels)
	maps.Copy(allLabels, originLabels(j))
	filters := []kio.Filter{
		labels.Filter{Labels: allLabels, FsSlice: types.FsSlice{{Path: "metadata/labels", CreateIfNotPresent: true}}},
		annotations.Filter{Annotations: common.Annotations, FsSlice: types.FsSlice{{Path: "metadata/annotations", CreateIfNotPresent: true}}},
	}
	objects := make([]job.Object, all.Size())
	for i, res := range all.Resources() {
		o := &objects[i]
		o.File = res.GetAnnotations(fileKey)[fileKey]
		var err error
		if o.JSON, err = finish(res, filters); err != nil {
			return nil, invalid(o.File, err)
		}
	}
	return objects, nil
}

var quotedInput = regexp.MustCompile("(?s)trouble configuring builtin \\w+ with config: `.*`: | from \\[patch: \".*\"\\]")

func addDocument(all resmap.ResMap, d document) error {
	parsed, err := resources.SliceFromBytes([]byte(d.text))
	if err != nil {
		return err
	}
	for _, res := range parsed {
		if err := errors.Join(res.PipeE(kyaml.SetAnnotation(fileKey, d.file)), all.Append(res)); err != nil {
			return err
		}
	}
	return nil
}

func kustomize(all resmap.ResMap, renderer *helmv2.Kustomize) (resmap.ResMap, error) {
	const input = "helm-output.yaml"
	k := &types.Kustomization{Resources: []string{input}, Patches: kustfile.Patches(renderer.Patches)}
	for _, image := range renderer.Images {
		k.Images = append(k.Images, kustfile.Image(image))
	}
	if bomb := kustfile.CheckPatches(k); bomb != nil {
		return nil, bomb
	}
	manifests, err := all.AsYaml()
	if err != nil {
		return nil, errors.New("its input is not valid YAML") // The cause quotes a whole object.
	}
	kustomization, err := json.Marshal(k)
	if err != nil {
		return nil, err
	}
	files := filesys.MakeFsInMemory()
	if err := errors.Join(files.WriteFile(input, manifests), files.WriteFile(kustfile.Names[0], kustomization)); err != nil {
		return nil, err
	}
	return kustfile.Run(files, ".")
}

func finish(res *resource.Resource, filters []kio.Filter) ([]byte, error) {
	for _, filter := range filters {
		if err := res.ApplyFilter(filter); err != nil {
			return nil, errors.New("its labels or annotations are not a map") // The cause quotes the object.
		}
	}
	if err := errors.Join(res.PipeE(kyaml.ClearAnnotation(fileKey)), kyaml.ClearEmptyAnnotations(&res.RNode)); err != nil {
		return nil, err
	}
	return res.MarshalJSON()
}
