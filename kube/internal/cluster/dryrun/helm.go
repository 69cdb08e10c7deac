package dryrun

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/jsonmergepatch"
	"k8s.io/apimachinery/pkg/util/strategicpatch"

	"github.com/preflux/preflux/kube/internal/diff"
	"github.com/preflux/preflux/kube/internal/flux"
)

// Helm applies as an install or an upgrade does.
type Helm struct {
	ServerSide bool
	// Replace and ThreeWay hold for a client-side apply. Replace overwrites the
	// whole object. ThreeWay also restores a custom resource's hand-edited fields.
	Replace, ThreeWay bool
	// Previous is the object in the last release's manifest, if it was there.
	Previous *unstructured.Unstructured
}

// Apply predicts the apply of desired over live, which may be nil. It fails only on a temporary error.
func (h Helm) Apply(ctx context.Context, t Target, desired, live *unstructured.Unstructured) (Result, error) {
	request, err := t.request(desired, flux.HelmController)
	if err != nil {
		return Result{}, err
	}
	switch {
	case h.ServerSide:
		request.Strict = true
	case live == nil:
		request.Patch = ""
	default:
		if request.Patch, request.Body, err = h.patch(desired, live); err != nil {
			return Result{Refusal: apierrors.NewBadRequest(fmt.Sprintf("Helm cannot make a patch: %v", err))}, nil
		}
	}
	result, err := t.send(ctx, request, desired, live)
	result.Fields, result.Verbs = Fields(live, result.After), h.verbs(live)
	return result, err
}

// verbs returns the rights that Helm needs. It reads an object before it writes it, or afterwards.
func (h Helm) verbs(live *unstructured.Unstructured) []string {
	switch {
	case h.ServerSide:
		return append(applyVerbs(live), "get")
	case live == nil:
		return []string{"create", "get"}
	case h.Replace:
		return []string{"update", "get"}
	default:
		return []string{"patch", "get"}
	}
}

// Recreate predicts the install of desired once its namesake has been uninstalled.
func (h Helm) Recreate(ctx context.Context, t Target, desired, live *unstructured.Unstructured) (Result, error) {
	result, err := t.anew(ctx, desired, flux.HelmController, h.ServerSide)
	result.Fields, result.Verbs = Fields(live, result.After), append([]string{"delete"}, h.verbs(nil)...)
	return result, err
}

func (h Helm) patch(desired, live *unstructured.Unstructured) (types.PatchType, []byte, error) {
	previous, current := h.Previous, live.Object
	typed := flux.BuiltIn(desired.GroupVersionKind())
	switch {
	case h.Replace:
		previous, typed = &unstructured.Unstructured{Object: Content(live)}, nil
	case previous == nil:
		previous = desired
	case typed == nil && !h.ThreeWay:
		current = previous.Object
	}
	var documents [3][]byte
	for i, object := range []map[string]any{previous.Object, desired.Object, current} {
		var err error
		if documents[i], err = json.Marshal(object); err != nil {
			return "", nil, err
		}
	}
	if typed == nil {
		patch, err := jsonmergepatch.CreateThreeWayJSONMergePatch(documents[0], documents[1], documents[2])
		return types.MergePatchType, patch, err
	}
	schema, err := strategicpatch.NewPatchMetaFromStruct(typed)
	if err != nil {
		return "", nil, err
	}
	patch, err := strategicpatch.CreateThreeWayMergePatch(documents[0], documents[1], documents[2], schema, true)
	return types.StrategicMergePatchType, patch, err
}

// Correction applies as helm-controller's drift correction does.
type Correction struct{ Ignore Rules }

// Apply predicts how live, which may be nil, is brought back to the stored object.
func (c Correction) Apply(ctx context.Context, t Target, stored, live *unstructured.Unstructured) (Result, error) {
	if flux.NoDrift.On(stored, live) || slices.Contains(c.Ignore.paths(stored), "") {
		return Result{After: live}, nil
	}
	stored = stored.DeepCopy()
	flux.Normalize(stored)
	request, err := t.request(stored, flux.HelmController)
	if err != nil {
		return Result{}, err
	}
	result, err := t.send(ctx, request, stored, live)
	if result.Verbs = applyVerbs(live); live == nil || result.After == nil {
		return result, err
	}
	c.Ignore.restore(result.After, live)
	result.Fields = slices.DeleteFunc(Fields(live, result.After), func(field diff.Field) bool {
		return field.After == nil && field.Path.Under("metadata")
	})
	return result, err
}
