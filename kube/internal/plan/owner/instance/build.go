package instance

import (
	"cmp"
	"context"
	"reflect"
	"slices"
	"time"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/fluxcd/pkg/apis/kustomize"
	ssautils "github.com/fluxcd/pkg/ssa/utils"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/build"
	"github.com/preflux/preflux/kube/internal/plan/secretuse"
	"github.com/preflux/preflux/kube/internal/plan/view"
	"github.com/preflux/preflux/kube/internal/render"
	"github.com/preflux/preflux/kube/internal/render/kustfile"
	"github.com/preflux/preflux/kube/internal/secrecy/redact"
	"github.com/preflux/preflux/kube/internal/source/tree"
)

const versionLabel = "app.kubernetes.io/version"

// Build implements owner.Kind. It renders the root Kustomization and its source, with the instance's patches.
func (k *Kind) Build(ctx context.Context, v *view.View, id flux.ID) (*build.Build, error) {
	in, err := v.Spec(ctx, id)
	if err != nil {
		return nil, err
	}
	spec, err := flux.ReadInstance(in.Real)
	if err != nil {
		return nil, err
	}
	if spec.Sync == nil {
		return new(build.Build).From(build.Nowhere), nil
	}
	if !slices.Contains([]string{sourcev1.GitRepositoryKind, sourcev1.OCIRepositoryKind, sourcev1.BucketKind}, spec.Sync.Kind) {
		return nil, fault.Failf("spec.sync.kind is none of GitRepository, OCIRepository and Bucket")
	}
	sourceKind := schema.GroupVersionKind{Group: flux.SourceGroup, Version: "v1", Kind: spec.Sync.Kind}
	if resource, served := v.Env.Flux.Local.Catalog.Preferred(sourceKind.GroupKind()); served {
		sourceKind = resource.GroupVersionKind
	}
	standIn, _ := flux.ReadInstance(in.StandIn) // Without one, all values count as secret.
	gate, err := v.Secrets.Gate(ctx, patchesUse(v, id, spec))
	if err == nil {
		err = secretuse.Pass(gate, spec, standIn, in.Secrets()...)
	}
	if err != nil {
		return nil, err
	}
	renders := build.Renders{
		Gate: gate, MadeUp: in.MadeUp,
		Real:            func() (*render.Output, error) { return k.render(ctx, spec, sourceKind, id.Namespace) },
		HasSecretInputs: func() bool { return !reflect.DeepEqual(spec, standIn) || in.StandIn.GetNamespace() != id.Namespace },
	}
	if standIn != nil && standIn.Sync != nil {
		renders.StandIn = func(bool) (*render.Output, error) {
			return k.render(ctx, standIn, sourceKind, in.StandIn.GetNamespace())
		}
	}
	rendered, err := renders.Run()
	if err != nil {
		return nil, err
	}
	public, _ := yaml.Marshal(standIn) // Plain data always encodes.
	rendered.Public = build.WordsOf(nil, nil, string(public), sourceKind.String(), kustomizev1.GroupVersion.WithKind(kustomizev1.KustomizationKind).String())

	// Only the operator knows which release a range of versions stands for.
	root, err := v.Env.Flux.Local.Get(ctx, flux.NewID(flux.KustomizationKind, id.Namespace, spec.Sync.Name))
	if err != nil {
		return nil, err
	}
	built := rendered.Build(func(object *unstructured.Unstructured, isStandIn bool) {
		objects, from := []*unstructured.Unstructured{object}, spec
		if isStandIn {
			from = standIn
		}
		labels := flux.OwnerLabels(id)
		labels["app.kubernetes.io/managed-by"], labels["app.kubernetes.io/part-of"], labels["app.kubernetes.io/instance"] = flux.Operator, "flux", object.GetNamespace()
		if root != nil && root.GetLabels()[versionLabel] != "" {
			labels[versionLabel] = root.GetLabels()[versionLabel]
		}
		ssautils.SetCommonMetadata(objects, labels, map[string]string{flux.MarkerPrefix + "ssa": "Ignore", flux.MarkerPrefix + "prune": "Disabled"})
		if common := from.CommonMetadata; common != nil {
			ssautils.SetCommonMetadata(objects, common.Labels, common.Annotations)
		}
	}).From(build.Nowhere)
	built.Finish(v.Env.Ledger)
	return built, nil
}

// patchesUse is the use that an instance's patches make of its spec. It is known unless the change brings one that reads values.
func patchesUse(v *view.View, id flux.ID, spec *flux.Instance) secretuse.Use {
	return secretuse.Use{
		By: redact.Const("a patch that this change brings, and that reads values"),
		Known: func(ctx context.Context) (bool, error) {
			var known []kustfile.Reader
			live, err := v.Env.Flux.Local.Get(ctx, id)
			if live != nil {
				if before, err := flux.ReadInstance(live); err == nil {
					known = kustfile.ReadersInSpec(before.Kustomize.Patches, nil)
				}
			}
			readers := kustfile.ReadersInSpec(spec.Kustomize.Patches, nil)
			return !slices.ContainsFunc(readers, func(r kustfile.Reader) bool { return !slices.Contains(known, r) }), err
		},
	}
}

func (k *Kind) render(ctx context.Context, spec *flux.Instance, sourceKind schema.GroupVersionKind, namespace string) (*render.Output, error) {
	objects := []*unstructured.Unstructured{sourceOf(spec.Sync, sourceKind), rootOf(spec)}
	for _, object := range objects {
		object.SetNamespace(namespace)
		object.SetName(spec.Sync.Name)
	}
	text, err := ssautils.ObjectsToYAML(objects)
	if err != nil {
		return nil, err
	}
	// The other patches are for Flux's own manifests.
	patches := slices.DeleteFunc(slices.Clone(spec.Kustomize.Patches), func(patch kustomize.Patch) bool {
		return !flux.Patches(patch, objects[0]) && !flux.Patches(patch, objects[1])
	})
	output, err := k.Workers.Kustomize(ctx, render.KustomizeJob{Spec: kustomizev1.KustomizationSpec{Patches: patches}},
		render.KustomizeHost{Files: tree.FromFiles(map[string][]byte{"sync.yaml": []byte(text)})})
	if err != nil {
		return nil, build.Nowhere.Locate(err)
	}
	return output, nil
}

func withSpec(kind schema.GroupVersionKind, spec map[string]any) *unstructured.Unstructured {
	object := &unstructured.Unstructured{Object: map[string]any{"spec": spec}}
	object.SetGroupVersionKind(kind)
	return object
}

func sourceOf(sync *flux.Sync, kind schema.GroupVersionKind) *unstructured.Unstructured {
	spec := map[string]any{"interval": cmp.Or(sync.Interval, &metav1.Duration{Duration: time.Minute}).Duration.String()}
	switch kind.Kind {
	case sourcev1.GitRepositoryKind:
		spec["url"], spec["ref"] = sync.URL, map[string]any{"name": sync.Ref}
	case sourcev1.OCIRepositoryKind:
		spec["url"], spec["ref"] = sync.URL, map[string]any{"tag": sync.Ref}
	default:
		spec["endpoint"], spec["bucketName"] = sync.URL, sync.Ref
	}
	if sync.PullSecret != "" {
		spec["secretRef"] = map[string]any{"name": sync.PullSecret}
	}
	if sync.Provider != "" {
		spec["provider"] = sync.Provider
	}
	return withSpec(kind, spec)
}

func rootOf(in *flux.Instance) *unstructured.Unstructured {
	spec := map[string]any{"interval": "10m0s", "path": in.Sync.Path, "prune": true, "sourceRef": map[string]any{"kind": in.Sync.Kind, "name": in.Sync.Name}}
	if in.Cluster.Multitenant {
		spec["serviceAccountName"] = flux.KustomizeController
	}
	return withSpec(kustomizev1.GroupVersion.WithKind(kustomizev1.KustomizationKind), spec)
}
