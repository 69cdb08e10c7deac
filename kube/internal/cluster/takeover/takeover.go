// Package takeover predicts the cleanup of kustomize-controller and Flux Operator, which a dry run cannot show.
//
// Before it applies an object, the controller makes the fields that kubectl owns its own. The
// apply then removes those that Git does not declare. That takes two writes, and dry runs cannot
// be chained, so this package works the second out from the field owners in the first.
package takeover

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// A Result is the outcome of a cleanup.
type Result struct {
	// Object is the dry run's answer without the fields, annotations and labels that go.
	// It still lacks the defaults that return in their place: see [Patch].
	Object *unstructured.Unstructured
	// Removed holds sorted JSON pointers into the dry run's answer. A map is
	// followed down to its values; a list, or an item of one, is named whole.
	Removed []string
	// Emptied points to the maps and lists that lose all that they hold, and that someone still
	// owns. The server makes them null, which no patch can show. That does no harm in a built-in
	// kind, but a CRD's schema refuses it, and so fails the apply, unless it leaves the field free.
	Emptied []string
	// Cleans is set if there is any cleanup, which forces an apply even if nothing differs.
	Cleans bool
}

// Predict returns the object that lasts once the controller has applied desired over live,
// which may be nil. dryRun is the server's answer, with its field owners, to a forced dry-run
// apply of desired as the controller. The arguments are left as they are.
func (c Controller) Predict(live, desired, dryRun *unstructured.Unstructured) (Result, error) {
	result := Result{Object: dryRun}
	// An opt-out that this apply removes only puts the cleanup off until the next.
	if live == nil || c.OptsOut(dryRun) {
		return result, nil
	}
	// An object without owners gets one, before-first-apply, if it is ever applied.
	result.Cleans = c.HasLeftovers(live) || slices.ContainsFunc(Writers(live), c.isTaken) ||
		slices.ContainsFunc(Writers(dryRun), c.isTaken) && !reflect.DeepEqual(content(live), content(dryRun))
	if !result.Cleans {
		return result, nil
	}

	owned, err := c.readOwnership(dryRun)
	if err != nil {
		return Result{}, err
	}
	result.Object = dryRun.DeepCopy()
	var p pruner
	p.prune(result.Object.Object, desired.Object, "", owned)
	p.dropLeftovers(result.Object, desired, c.leftovers)
	slices.Sort(p.removed)
	slices.Sort(p.emptied)
	result.Removed, result.Emptied = p.removed, p.emptied
	return result, nil
}

// Patch returns the JSON merge patch that turns live into predicted. Sent as a dry run, it has the
// server fill in the defaults that return, and judge the object as it would judge Flux's apply.
func Patch(live, predicted *unstructured.Unstructured) ([]byte, error) {
	from, err := json.Marshal(content(live))
	if err != nil {
		return nil, fmt.Errorf("encoding the live object: %w", err)
	}
	to, err := json.Marshal(content(predicted))
	if err != nil {
		return nil, fmt.Errorf("encoding the predicted object: %w", err)
	}
	return jsonpatch.CreateMergePatch(from, to)
}

// content returns a copy of the object without the server's bookkeeping.
func content(obj *unstructured.Unstructured) map[string]any {
	bare := obj.DeepCopy().Object
	for _, field := range []string{"managedFields", "resourceVersion", "generation", "uid", "creationTimestamp"} {
		unstructured.RemoveNestedField(bare, "metadata", field)
	}
	return bare
}

func has(obj *unstructured.Unstructured, path ...string) bool {
	_, found, _ := unstructured.NestedFieldNoCopy(obj.Object, path...)
	return found
}
