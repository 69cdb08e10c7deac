package kube

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/secrecy/mask"
	"github.com/preflux/preflux/kube/internal/source/tree"
)

// fluxNamespace also names the source and the Kustomization that a bootstrap makes.
const fluxNamespace = "flux-system"

var (
	rootID       = flux.NewID(flux.KustomizationKind, fluxNamespace, fluxNamespace)
	rootSourceID = flux.NewID(flux.GitRepositoryKind, fluxNamespace, fluxNamespace)
)

// bootstrap seeds the world with what `flux bootstrap` would make for the request's root.
func (r *run) bootstrap(ctx context.Context) error {
	root := tree.Clean(r.request.Root)
	if r.revisions.Merge.Sub(root) == nil {
		return fmt.Errorf("the root %s is not a folder of the repository; name the one that Flux is bootstrapped on, such as clusters/production", root)
	}
	r.cluster.Sources = maps.Clone(r.cluster.Sources)
	if r.cluster.Sources == nil {
		r.cluster.Sources = map[string]string{}
	}
	r.seedSource(rootSourceID)
	r.seed(rootID, "v1", map[string]any{
		"path": root, "prune": true,
		"sourceRef": map[string]any{"kind": rootSourceID.Kind, "name": rootSourceID.Name},
	})
	namespace := flux.NewID(flux.NamespaceKind, "", fluxNamespace)
	live, err := r.get(ctx, r.home, namespace)
	if err == nil && live == nil {
		r.seed(namespace, "v1", map[string]any{})
	}
	return err
}

// seedSource adds a source that serves the head, whatever address and branch the repository gives it.
func (r *run) seedSource(id flux.ID) {
	if _, known := r.cluster.Sources[id.String()]; !known {
		r.cluster.Sources[id.String()] = "."
	}
	if !slices.ContainsFunc(r.seeds, func(seed *effect) bool { return seed.ID == id }) {
		r.seed(id, "v1", map[string]any{"url": r.revisions.URL, "ref": map[string]any{"branch": r.revisions.Branch}})
	}
}

// seedSync adds the source that Flux Operator makes for a bootstrap, if the repository gives it a name of its own.
func (r *run) seedSync(w *world) {
	if r.request.Root == "" {
		return
	}
	for k, effects := range w.declared {
		if k.GroupKind == flux.InstanceKind && !effects[0].manifest.Tainted() {
			if name := stringAt(effects[0].manifest.Real, "spec", "sync", "name"); name != "" {
				r.seedSource(flux.NewID(flux.GitRepositoryKind, k.Namespace, name))
			}
		}
	}
}

// bootstrapMakes reports whether an account is one of those that a bootstrap makes administrators.
func (r *run) bootstrapMakes(namespace, account string) bool {
	return r.request.Root != "" && namespace == fluxNamespace && (account == flux.KustomizeController || account == flux.HelmController)
}

func (r *run) seed(id flux.ID, version string, spec map[string]any) {
	object := &unstructured.Unstructured{Object: map[string]any{"spec": spec}}
	object.SetGroupVersionKind(id.WithVersion(version))
	object.SetNamespace(id.Namespace)
	object.SetName(id.Name)
	seed := &effect{key: key{ID: id}, action: Create}
	seed.become(mask.New(object, object))
	r.seeds = append(r.seeds, seed)
}

// keepRoot keeps the root Kustomization on the request's root and source, when the repository declares it too.
func (r *run) keepRoot(id flux.ID, result mask.Object) mask.Object {
	if r.request.Root == "" || id != rootID {
		return result
	}
	kept := [2]*unstructured.Unstructured{result.Real.DeepCopy(), result.Twin.DeepCopy()}
	for _, object := range kept {
		if spec, ok := object.Object["spec"].(map[string]any); ok {
			spec["path"] = tree.Clean(r.request.Root)
			spec["sourceRef"] = map[string]any{"kind": rootSourceID.Kind, "name": rootSourceID.Name}
		}
	}
	return mask.New(kept[0], kept[1])
}
