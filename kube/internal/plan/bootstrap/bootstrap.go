// Package bootstrap makes up what `flux bootstrap` would make, for a cluster that does not follow the repository yet.
package bootstrap

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/effect"
	"github.com/preflux/preflux/kube/internal/plan/result"
	"github.com/preflux/preflux/kube/internal/plan/view"
	"github.com/preflux/preflux/kube/internal/secrecy/mask"
	"github.com/preflux/preflux/kube/internal/source/tree"
)

var (
	rootID       = flux.NewID(flux.KustomizationKind, flux.SystemNamespace, flux.SystemNamespace)
	rootSourceID = flux.NewID(flux.GitRepositoryKind, flux.SystemNamespace, flux.SystemNamespace)
)

// A Bootstrap holds the objects that no owner applies at first.
type Bootstrap struct {
	env   *view.Env
	seeds []*effect.Effect
}

// New returns the bootstrap on the root of an environment, and maps its source there.
func New(ctx context.Context, env *view.Env) (*Bootstrap, error) {
	root := tree.Clean(env.Mode.Root)
	if env.Revisions.Merge.Sub(root) == nil {
		return nil, fault.Permanent(fmt.Errorf("the root %s is not a folder of the repository; name the one that Flux is bootstrapped on, such as clusters/production", root))
	}
	b := &Bootstrap{env: env}
	b.addSource(rootSourceID)
	// The account keeps the root an administrator where tenants get a default one.
	b.add(rootID, map[string]any{"path": root, "prune": true, "sourceRef": rootSourceRef(), "serviceAccountName": flux.KustomizeController})
	namespace := flux.NewID(flux.NamespaceKind, "", flux.SystemNamespace)
	found, err := env.Flux.Local.Get(ctx, namespace)
	if err == nil && found == nil {
		b.add(namespace, map[string]any{})
	}
	return b, err
}

func rootSourceRef() map[string]any {
	return map[string]any{"kind": rootSourceID.Kind, "name": rootSourceID.Name}
}

// Seeds returns the creation of each object. If the verdicts declare a FluxInstance,
// its source is added, whatever its kind and name. No owner may be evaluated meanwhile.
func (b *Bootstrap) Seeds(verdicts []*effect.Verdict) []*effect.Effect {
	for _, v := range verdicts {
		for _, e := range v.Effects {
			if e.GroupKind != flux.InstanceKind || !e.Declares() {
				continue
			}
			// A name that a secret has made must not be shown as a seed's is.
			secret := slices.Concat(e.Manifest.Derived("metadata", "namespace"), e.Manifest.Derived("spec", "sync", "name"), e.Manifest.Derived("spec", "sync", "kind"))
			if spec, err := flux.ReadInstance(e.Manifest.Real); err == nil && spec.Sync != nil && len(secret) == 0 {
				b.addSource(flux.NewID(schema.GroupKind{Group: flux.SourceGroup, Kind: spec.Sync.Kind}, e.Namespace, spec.Sync.Name))
			}
		}
	}
	return b.seeds
}

// addSource adds a source that serves the head, whatever address and branch the repository gives it.
func (b *Bootstrap) addSource(id flux.ID) {
	if _, known := b.env.Mapped[id.String()]; !known {
		b.env.Mapped[id.String()] = "."
	}
	if !slices.ContainsFunc(b.seeds, func(seed *effect.Effect) bool { return seed.ID == id }) {
		b.add(id, map[string]any{"url": b.env.Revisions.URL, "ref": map[string]any{"branch": b.env.Revisions.Branch}})
	}
}

func (b *Bootstrap) add(id flux.ID, spec map[string]any) {
	object := &unstructured.Unstructured{Object: map[string]any{"spec": spec}}
	object.SetGroupVersionKind(id.WithVersion("v1"))
	object.SetNamespace(id.Namespace)
	object.SetName(id.Name)
	seed := &effect.Effect{Key: effect.Key{ID: id}, Action: result.Create}
	seed.Become(mask.New(object, object))
	b.env.Ledger.Trust(id)
	b.seeds = append(b.seeds, seed)
}

// KeepRoot keeps the root Kustomization on the bootstrap's path and source, when the repository declares it too.
func (b *Bootstrap) KeepRoot(object mask.Object) mask.Object {
	if flux.IDOf(object.Real) != rootID {
		return object
	}
	keep := func(form *unstructured.Unstructured) *unstructured.Unstructured {
		form = form.DeepCopy()
		if spec, ok := form.Object["spec"].(map[string]any); ok {
			spec["path"], spec["sourceRef"] = tree.Clean(b.env.Mode.Root), rootSourceRef()
		}
		return form
	}
	return mask.New(keep(object.Real), keep(object.StandIn))
}
