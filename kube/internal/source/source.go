// Package source turns Flux's source objects into the trees and charts that source-controller would serve.
package source

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/source/chart"
	"github.com/preflux/preflux/kube/internal/source/git"
	"github.com/preflux/preflux/kube/internal/source/remote"
	"github.com/preflux/preflux/kube/internal/source/tree"
)

func sourceID(kind, namespace, name string) flux.ID {
	return flux.NewID(schema.GroupKind{Group: flux.SourceGroup, Kind: kind}, namespace, name)
}

// An Object is a source as it is on one side of the change, in any served API version.
type Object struct {
	*unstructured.Unstructured
	// SecretAddress means that its URL or ref is derived from a secret, and
	// differs from the live one. It is then neither fetched nor quoted.
	SecretAddress bool
}

// Objects finds the objects that a Resolver reads. It never changes them.
type Objects interface {
	// Get returns a source, Secret or service account as it is on this side of the change, or the zero Object.
	Get(context.Context, flux.ID) (Object, error)
	// Live returns a source, Secret or service account as the cluster holds it, or nil. An error
	// of class Unverified means that preflux may not read it.
	Live(context.Context, flux.ID) (*unstructured.Unstructured, error)
	// Generators returns the ArtifactGenerators on this side of the change.
	Generators(context.Context) ([]*unstructured.Unstructured, error)
}

// A Resolver reads sources on one side of a change. It keeps no state, and is safe for concurrent use.
type Resolver struct {
	// Repo, at URL, is the repository that is planned. On this side, Branch is at Commit and holds Tree.
	Repo                *git.Repo
	URL, Branch, Commit string
	Tree                *tree.Tree
	// Mapped names sources that are planned as if they served a folder of Tree, by [flux.ID.String].
	Mapped  map[string]string
	Objects Objects
	// HelmRepositories lists the live ones in a namespace, where a chart's
	// dependencies find their credentials. If it is nil, those are fetched anonymously.
	HelmRepositories func(ctx context.Context, namespace string) ([]*unstructured.Unstructured, error)
	// Absent reports whether a Secret or service account is certain not to exist on this side.
	// If it is nil, all that sources name is taken to exist.
	Absent func(context.Context, flux.ID) (bool, error)
	// ChartLimits are those of the cluster's source-controller.
	ChartLimits chart.Limits
	Remote      *remote.Session
	Cache       *Cache
	// ObjectIdentity is set if Flux can log in to any registry with the token of a source's service account.
	ObjectIdentity bool
	// DigestTracking is set unless helm-controller has the gate DisableChartDigestTracking on.
	DigestTracking bool
}

// load returns the source whose spec counts: the live one while it is suspended, since its artifact then stays.
func (r *Resolver) load(ctx context.Context, ref flux.ID) (Object, error) {
	object, err := r.Objects.Get(ctx, ref)
	switch {
	case err != nil:
		return Object{}, err
	case object.Unstructured == nil:
		return Object{}, missing()
	case suspended(object.Unstructured):
		live, err := r.Objects.Live(ctx, ref)
		if err != nil {
			return Object{}, err
		}
		if live == nil {
			return Object{}, fault.Failf("the new source is suspended, so it has no artifact").Fix("Remove spec.suspend from it.")
		}
		live = live.DeepCopy()
		return Object{Unstructured: live}, unstructured.SetNestedField(live.Object, true, "spec", "suspend")
	case object.SecretAddress && !r.isMapped(ref):
		return Object{}, fault.Unverifiedf("the source's new address is made from a secret, so preflux does not fetch it")
	}
	if err := flux.CheckFields(object.Unstructured); err != nil {
		return Object{}, err
	}
	return object, r.checkReferences(ctx, ref, object.Unstructured)
}

func (r *Resolver) isMapped(ref flux.ID) bool {
	_, ok := r.Mapped[ref.String()]
	return ok
}

func missing() error {
	return fault.Failf("the source does not exist").Fix("Add it, or check the kind, name and namespace in the reference to it.")
}

func suspended(object *unstructured.Unstructured) bool {
	is, _, _ := unstructured.NestedBool(object.Object, "spec", "suspend")
	return is
}

func text(object *unstructured.Unstructured, fields ...string) string {
	s, _, _ := unstructured.NestedString(object.Object, fields...)
	return s
}

// decodeSpec reads an object's spec. The fields that preflux reads are the same in all API versions.
func decodeSpec[Spec any](object *unstructured.Unstructured) (spec Spec, _ error) {
	data, err := json.Marshal(object.Object["spec"])
	if err != nil || json.Unmarshal(data, &spec) != nil {
		return spec, fault.Failf("the spec is not that of a %s", object.GetKind()).Fix("Check the types of its fields.")
	}
	return spec, nil
}

// A chain holds the sources that are being read, each for the one before it.
type chain []flux.ID

func (c chain) enter(ref flux.ID) (chain, error) {
	const maxNesting = 32
	if slices.Contains(c, ref) {
		return nil, fault.Failf("the source is made from itself").Fix("Break the cycle of includes or generated artifacts.")
	}
	if len(c) == maxNesting {
		return nil, fault.Failf("sources are nested past the limit of %d", maxNesting).Fix("Shorten the chain of includes or generated artifacts.")
	}
	return append(slices.Clip(c), ref), nil
}

// about names the source in an error.
func about(ref flux.ID, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", ref, err)
}

func unsupported(kind string) error {
	if kind == sourcev1.BucketKind || kind == sourcev1.ExternalArtifactKind {
		return fault.Unverifiedf("preflux cannot fetch the content of this %s", kind).
			Fix("If it is published from this repository, map it to its folder under sources in preflux's configuration.")
	}
	return fault.Failf("a %s serves no files", kind).Fix("Refer to a GitRepository, OCIRepository, Bucket or ExternalArtifact.")
}
