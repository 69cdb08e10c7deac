package dryrun

import (
	"context"
	"regexp"
	"slices"

	ssaerrors "github.com/fluxcd/pkg/ssa/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/preflux/preflux/kube/internal/cluster"
	"github.com/preflux/preflux/kube/internal/cluster/crd"
	"github.com/preflux/preflux/kube/internal/cluster/takeover"
	"github.com/preflux/preflux/kube/internal/diff"
	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/flux"
)

// ServerSide applies as the controllers do that use Flux's package ssa.
type ServerSide struct {
	controller takeover.Controller
	// An object is recreated on an immutable field if force is set, or if it has forceMarker.
	force       bool
	forceMarker flux.Marker
	ignore      Rules
	// migrates is set if the live object's managedFields are first moved to the applied API version.
	migrates bool
	// early are the managers whose fields are taken over before the dry run.
	early []string
}

// Kustomize applies as kustomize-controller does.
func Kustomize(force bool, flags flux.Controller, ignore Rules) ServerSide {
	return ServerSide{takeover.Kustomize(flags.OverrideManagers), force, flux.Force, ignore, flags.MigratesVersions(), flags.EarlyManagers}
}

// Operator applies as Flux Operator does.
func Operator(force bool, overrideManagers []string) ServerSide {
	return ServerSide{takeover.Operator(overrideManagers), force, flux.OperatorForce, nil, false, nil}
}

// Apply predicts the apply of desired over live, which may be nil. It fails on a temporary error or a lasting limit.
func (k ServerSide) Apply(ctx context.Context, t Target, desired, live *unstructured.Unstructured) (Result, error) {
	if live != nil && !t.Deleted && t.Schema == nil && t.AdmitsUnchanged != nil &&
		changesNothing(k.controller.Manager, desired, live) && !k.controller.HasLeftovers(live) && t.AdmitsUnchanged(ctx) {
		return Result{After: live, Verbs: applyVerbs(live)}, nil
	}
	request, err := t.request(desired, k.controller.Manager)
	if err != nil {
		return Result{}, err
	}
	if t.Deleted {
		result, err := t.anew(ctx, desired, request.Manager, true)
		result.Fields, result.Verbs = Fields(live, result.After), applyVerbs(nil)
		return result, err
	}
	if live != nil && slices.ContainsFunc(takeover.Writers(live), func(entry metav1.ManagedFieldsEntry) bool { return slices.Contains(k.early, entry.Manager) }) {
		return Result{}, fault.Unverifiedf("under --override-manager-before-dry-run, kustomize-controller first takes over another manager's fields, which a dry run cannot do")
	}
	migrates := k.migrates && live != nil &&
		slices.ContainsFunc(takeover.Writers(live), func(entry metav1.ManagedFieldsEntry) bool { return entry.APIVersion != desired.GetAPIVersion() })
	if migrates {
		live = migrated(live, desired.GetAPIVersion())
	}
	result, err := t.send(ctx, request, desired, live)
	if migrates && result.Refusal != nil && !result.BySchema && AboutManagers(result.Refusal) {
		return Result{}, fault.Unverifiedf("kustomize-controller first moves the managedFields to the applied API version, which a dry run cannot do")
	}
	if err != nil || live == nil {
		result.Verbs = applyVerbs(live)
		return result, err
	}
	ignored := result.After != nil && k.ignore.restore(result.After, live)
	// A marker that this apply removes only puts the cleanup off until the next one.
	if result.Refusal == nil && !k.controller.OptsOut(result.After) {
		if result, err = k.takeOver(ctx, t, request, result, desired, live); err != nil {
			return Result{}, err
		}
	}
	result.Verbs = applyVerbs(live)
	if refusal := result.Refusal; result.Immutable() && (k.force || k.forceMarker.On(desired, live)) {
		result, err = t.anew(ctx, desired, request.Manager, true)
		result.Forced, result.Verbs = refusal, []string{"patch", "delete", "create"}
	}
	result.Fields, result.Ignored = Fields(live, result.After), ignored
	if restoreEmptied(result, desired) {
		result.Fields = Fields(live, result.After)
	}
	return result, err
}

// Immutable reports whether the object is refused for a field that cannot change in place.
func (r Result) Immutable() bool { return r.Refusal != nil && ssaerrors.IsImmutableError(r.Refusal) }

// restoreEmptied puts back the maps and lists that are declared empty, and reports whether there were any.
// The apply that removes their last entry leaves null in a custom resource, and the next one mends that.
func restoreEmptied(result Result, desired *unstructured.Unstructured) (restored bool) {
	for _, field := range result.Fields {
		declared, _ := field.Path.Get(desired.Object)
		if field.After != diff.Null || declared == nil {
			continue
		}
		last := len(field.Path) - 1
		parent, _ := field.Path[:last].Get(result.After.Object)
		if members, isMap := parent.(map[string]any); isMap {
			members[field.Path[last].Key], restored = runtime.DeepCopyJSONValue(declared), true
		}
	}
	return restored
}

func migrated(live *unstructured.Unstructured, apiVersion string) *unstructured.Unstructured {
	entries := live.GetManagedFields()
	for i := range entries {
		entries[i].APIVersion = apiVersion
	}
	live = live.DeepCopy()
	live.SetManagedFields(entries)
	return live
}

var managersOutdated = regexp.MustCompile(crd.VersionGone + `|failed to (convert (merged|pruned|new|old|live)|prune|update|add back).*field not declared in schema`)

// AboutManagers reports whether an apply is refused because the live object's managedFields name another API version.
func AboutManagers(refusal error) bool { return managersOutdated.MatchString(refusal.Error()) }

// takeOver removes the fields that go once kubectl's are Flux's. Dry runs
// cannot be chained, so it works them out and has the server judge the rest,
// which also brings defaults back.
func (k ServerSide) takeOver(ctx context.Context, t Target, request cluster.DryRun, applied Result, desired, live *unstructured.Unstructured) (Result, error) {
	predicted, err := k.controller.Predict(live, desired, applied.After)
	if err != nil {
		return Result{}, err
	}
	if !predicted.Cleans || len(Fields(applied.After, predicted.Object)) == 0 {
		return applied, nil
	}
	if len(predicted.Emptied) > 0 && flux.BuiltIn(desired.GroupVersionKind()) == nil {
		return Result{}, fault.Unverifiedf("when Flux removes the fields that kubectl set, a map or list that Git declares becomes empty, and the CRD's schema may refuse that").
			Fix("Remove the empty map or list from the manifest, or give it the entries that kubectl set.")
	}
	result := Result{After: predicted.Object, BySchema: applied.BySchema, Redefined: applied.Redefined}
	if !applied.BySchema {
		request.Patch = types.MergePatchType
		if request.Body, err = takeover.Patch(live, predicted.Object); err != nil {
			return Result{}, err
		}
		if result, err = t.byServer(ctx, request); err != nil {
			return Result{}, err
		}
	}
	result.Warnings = applied.Warnings
	after := predicted.Object
	if result.After != nil {
		after = result.After
	}
	for _, field := range Fields(applied.After, after) {
		if field.Before != nil && (result.After != nil || !defaulted(field)) {
			result.Stripped = append(result.Stripped, field.Path)
		}
	}
	return result, nil
}

// defaulted reports whether the server would set a field again, had it accepted the object.
func defaulted(field diff.Field) bool {
	switch field.Path[len(field.Path)-1].Key {
	case "dnsPolicy", "imagePullPolicy", "progressDeadlineSeconds", "restartPolicy", "revisionHistoryLimit", "schedulerName",
		"terminationGracePeriodSeconds", "terminationMessagePath", "terminationMessagePolicy", "maxSurge", "maxUnavailable":
		return true
	}
	empty, isMap := field.Before.(map[string]any)
	return isMap && len(empty) == 0 || field.Before == "RollingUpdate"
}
