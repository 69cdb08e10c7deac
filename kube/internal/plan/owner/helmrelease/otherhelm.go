package helmrelease

import (
	"context"
	"maps"
	"reflect"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/preflux/preflux/kube/fact"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/apply"
	"github.com/preflux/preflux/kube/internal/plan/build"
	"github.com/preflux/preflux/kube/internal/plan/result"
	"github.com/preflux/preflux/kube/internal/secrecy/redact"
)

// asClusterRenders returns a copy of a manifest as the cluster's Helm renders it, which may be another version than preflux's.
// Where preflux renders the base otherwise than Helm has stored it, and the change leaves that alone, the stored value holds.
func (r *release) asClusterRenders(ctx context.Context, a *apply.Applier, m *build.Manifest, id flux.ID, stored *unstructured.Unstructured) *unstructured.Unstructured {
	desired := m.Real.DeepCopy()
	if stored == nil || m.Again != nil || m.Any() || !r.storedByOtherHelm(a) {
		return desired
	}
	built, _ := a.Verdict.Base(ctx) // An error ends the evaluation afterwards.
	base := built.Find(id)
	if base == nil || !built.Idle || base.Again != nil || base.Any() || base.Real.GetAPIVersion() != stored.GetAPIVersion() {
		return desired
	}
	var c carrier
	metadata := desired.Object["metadata"]
	desired.Object, _ = runtime.DeepCopyJSONValue(c.carry(withoutMetadata(base.Real), withoutMetadata(desired), withoutMetadata(stored))).(map[string]any)
	if desired.Object["metadata"] = metadata; c.unsure {
		a.Note(result.Note{
			Kind: fact.NotVerified, Items: redact.Objects(id), Place: a.Verdict.Merge.Place(m, ""),
			Detail: redact.Const("the change alters a field that the cluster's version of Helm renders otherwise than preflux's, so the diff may be inexact"),
		}, nil)
	}
	return desired
}

// storedByOtherHelm reports whether nothing but Helm's version can set the stored manifest apart
// from a render of the base, and the upgrade is made by that same version.
func (r *release) storedByOtherHelm(a *apply.Applier) bool {
	deployed, helm := r.stored.Deployed, r.controller.Helm()
	if !helm.Other || r.replaces || deployed == nil || deployed.Revision != r.stored.Latest.Revision ||
		helm != a.View.Env.Flux.Controllers[flux.HelmController].Helm() || helm.Three != (deployed.ApplyMethod == "") {
		return false
	}
	// A chart in a folder may have been edited since it was packaged, and a new version brings those edits.
	published := r.owner.Source.Kind == sourcev1.HelmRepositoryKind || r.owner.Source.Kind == sourcev1.OCIRepositoryKind
	return published || !r.presumed && deployed.Chart.Metadata.Version == r.ChartVersion && sameChartSpec(r)
}

func sameChartSpec(r *release) bool {
	return r.current != nil && reflect.DeepEqual(r.current.Spec.Chart, r.Object.Spec.Chart)
}

func withoutMetadata(object *unstructured.Unstructured) map[string]any {
	fields := maps.Clone(object.Object)
	delete(fields, "metadata")
	return fields
}

// A carrier carries the differences between a render of the base and the stored object over to a render of the merge.
type carrier struct {
	// unsure is set if the merge alters a value in which they differ.
	unsure bool
}

// absent stands for a key that a map lacks, which differs from null.
type absent struct{}

func (c *carrier) carry(base, merge, stored any) any {
	switch {
	case reflect.DeepEqual(base, stored):
		return merge
	case reflect.DeepEqual(base, merge):
		return stored
	}
	if b, m, s, ok := allOf[map[string]any](base, merge, stored); ok {
		carried := maps.Clone(m)
		maps.Copy(carried, s)
		for key := range carried {
			if carried[key] = c.carry(member(b, key), member(m, key), member(s, key)); carried[key] == (absent{}) {
				delete(carried, key)
			}
		}
		return carried
	}
	if b, m, s, ok := allOf[[]any](base, merge, stored); ok && len(b) == len(m) && len(b) == len(s) {
		carried := make([]any, len(m))
		for i := range m {
			carried[i] = c.carry(b[i], m[i], s[i])
		}
		return carried
	}
	c.unsure = c.unsure || merge != absent{}
	return merge
}

func member(fields map[string]any, key string) any {
	if value, found := fields[key]; found {
		return value
	}
	return absent{}
}

// allOf returns three values as one type, if they all have it.
func allOf[T any](first, second, third any) (a, b, c T, ok bool) {
	a, okA := first.(T)
	b, okB := second.(T)
	c, okC := third.(T)
	return a, b, c, okA && okB && okC
}
