package takeover_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/fluxcd/pkg/ssa"
	"github.com/fluxcd/pkg/ssa/normalize"
	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/jsonmergepatch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/preflux/preflux/kube/internal/cluster/takeover"
	"github.com/preflux/preflux/kube/kubetest"
)

var seeds = flag.Uint64("seeds", 200, "the number of random histories to try")

const (
	flux       = "kustomize-controller"
	overridden = "terraform"
)

func TestMain(m *testing.M) { kubetest.Main(m) }

// TestPredictionIsWhatFluxDoes gives an object a random history, predicts what applying a random
// manifest makes of it, and then has Flux's own library apply it.
func TestPredictionIsWhatFluxDoes(t *testing.T) {
	cluster := kubetest.Shared(t)
	cluster.MustApply(t, "test", widgetCRD)
	var tried, stripped uint64
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			g := generator{rand.New(rand.NewPCG(seed, 0))}
			kind := pick(g, kinds...)
			draw := func() *unstructured.Unstructured { return g.manifest(kind, fmt.Sprint("seed-", seed)) }
			s := server{t, cluster.Client}
			s.writeHistory(g, draw)

			desired := draw()
			desired.SetLabels(labels.Merge(desired.GetLabels(), labels.Set{"kustomize.toolkit.fluxcd.io/name": "apps"}))
			if g.IntN(12) == 0 {
				desired.SetAnnotations(map[string]string{"kustomize.toolkit.fluxcd.io/ssa": "Merge"})
			}
			s.must(normalize.Unstructured(desired))
			s.log("desired", desired)
			s.log("live", s.get(desired))

			result, predicted, predictedErr := s.predict(desired)
			actualErr := s.reconcile(desired)
			if predictedErr == nil && refusesNull(actualErr, result.Emptied) {
				predictedErr = actualErr
			}
			if (predictedErr == nil) != (actualErr == nil) {
				t.Fatalf("predicted the error %v, but Flux had %v", predictedErr, actualErr)
			}
			if actualErr == nil {
				if diff := cmp.Diff(withoutBookkeeping(s.get(desired)), withoutBookkeeping(predicted)); diff != "" {
					t.Errorf("removing %v (-Flux +predicted):\n%s", result.Removed, diff)
				}
			}
			tried++
			if len(result.Removed) > 0 {
				stripped++
			}
		})
	}
	if tried == *seeds && stripped < tried/3 {
		t.Errorf("only %d of %d histories lost a field, so the generator tests too little", stripped, tried)
	}
}

func refusesNull(err error, pointers []string) bool {
	return err != nil && slices.ContainsFunc(pointers, func(pointer string) bool {
		return strings.Contains(err.Error(), strings.ReplaceAll(pointer[1:], "/", ".")+`: Invalid value: "null"`)
	})
}

type server struct {
	*testing.T
	client client.Client
}

// writeHistory has a few managers write the object, each in one of the ways that its tool would.
func (s server) writeHistory(g generator, draw func() *unstructured.Unstructured) {
	s.must(pick(g,
		func(obj *unstructured.Unstructured) error { return s.create(obj, "kubectl-create") },
		func(obj *unstructured.Unstructured) error { return s.create(obj, "helm") },
		func(obj *unstructured.Unstructured) error { return s.applyClientSide(obj) },
		func(obj *unstructured.Unstructured) error { return s.apply(obj, pick(g, flux, "kubectl")) },
	)(draw()))
	for range g.IntN(4) {
		obj := draw()
		var err error
		switch step := g.IntN(16); {
		case step < 5:
			err = s.apply(obj, pick(g, flux, flux, "kubectl", "operator", overridden))
		case step < 8:
			err = s.applyClientSide(obj)
		case step < 13:
			err = s.patch(obj, pick(g, "kubectl-edit", "kubectl-patch", "operator", flux, overridden))
		case step < 14 && obj.GetKind() == "Deployment":
			scale := client.RawPatch(types.MergePatchType, []byte(`{"spec": {"replicas": 7}}`))
			err = s.client.SubResource("scale").Patch(s.Context(), obj, scale, client.FieldOwner("kubectl"))
		case step == 15:
			forget := client.RawPatch(types.MergePatchType, []byte(`{"metadata": {"managedFields": [{}]}}`))
			err = s.client.Patch(s.Context(), obj, forget)
		}
		if !apierrors.IsInvalid(err) { // a refused write is just no part of the history
			s.must(err)
		}
	}
}

func (s server) create(obj *unstructured.Unstructured, manager string) error {
	return s.client.Create(s.Context(), obj, client.FieldOwner(manager))
}

func (s server) apply(obj *unstructured.Unstructured, manager string, options ...client.ApplyOption) error {
	options = append(options, client.FieldOwner(manager), client.ForceOwnership)
	return s.client.Apply(s.Context(), client.ApplyConfigurationFromUnstructured(obj), options...)
}

// patch merges obj into the live object, as `kubectl patch` and `kubectl edit` do.
func (s server) patch(obj *unstructured.Unstructured, manager string) error {
	kind := types.StrategicMergePatchType
	if obj.GetKind() == "Widget" {
		kind = types.MergePatchType
	}
	return s.client.Patch(s.Context(), obj, client.RawPatch(kind, s.encode(obj)), client.FieldOwner(manager))
}

// applyClientSide is `kubectl apply`: a three-way merge with the last-applied annotation.
func (s server) applyClientSide(obj *unstructured.Unstructured) error {
	const manager = "kubectl-client-side-apply"
	obj.SetAnnotations(labels.Merge(obj.GetAnnotations(), labels.Set{corev1.LastAppliedConfigAnnotation: string(s.encode(obj))}))
	if err := s.create(obj.DeepCopy(), manager); !apierrors.IsAlreadyExists(err) {
		return err
	}
	live := s.get(obj)
	last := []byte(live.GetAnnotations()[corev1.LastAppliedConfigAnnotation])
	patch, err := jsonmergepatch.CreateThreeWayJSONMergePatch(last, s.encode(obj), s.encode(live))
	s.must(err)
	return s.client.Patch(s.Context(), obj, client.RawPatch(types.MergePatchType, patch), client.FieldOwner(manager))
}

// predict follows the whole procedure, with dry runs alone.
func (s server) predict(desired *unstructured.Unstructured) (takeover.Result, *unstructured.Unstructured, error) {
	live, dryRun := s.get(desired), desired.DeepCopy()
	if err := s.apply(dryRun, flux, client.DryRunAll); err != nil {
		return takeover.Result{}, nil, err
	}
	result, err := takeover.Kustomize([]string{overridden}).Predict(live, desired, dryRun)
	s.must(err)
	if len(result.Removed) == 0 {
		return result, result.Object, nil
	}
	patch, err := takeover.Patch(live, result.Object)
	s.must(err)
	return result, live, s.client.Patch(s.Context(), live, client.RawPatch(types.MergePatchType, patch), client.DryRunAll)
}

// reconcile applies desired as kustomize-controller does, now and at its next interval.
func (s server) reconcile(desired *unstructured.Unstructured) error {
	const apply, update = metav1.ManagedFieldsOperationApply, metav1.ManagedFieldsOperationUpdate
	options := ssa.DefaultApplyOptions()
	options.Cleanup = ssa.ApplyCleanupOptions{
		Annotations: []string{corev1.LastAppliedConfigAnnotation, "kustomize.toolkit.fluxcd.io/checksum", "fluxcd.io/sync-checksum"},
		Labels:      []string{"fluxcd.io/sync-gc-mark"},
		Exclusions:  map[string]string{"kustomize.toolkit.fluxcd.io/ssa": "merge"},
		FieldManagers: []ssa.FieldManager{
			{Name: "kubectl", OperationType: apply}, {Name: "kubectl", OperationType: update},
			{Name: "before-first-apply", OperationType: update}, {Name: flux, OperationType: update},
			{Name: overridden, OperationType: apply}, {Name: overridden, OperationType: update},
		},
	}
	manager := ssa.NewResourceManager(s.client, nil, ssa.Owner{Field: flux, Group: "kustomize.toolkit.fluxcd.io"})
	for range 2 {
		if _, err := manager.Apply(s.Context(), desired.DeepCopy(), options); err != nil {
			return err
		}
	}
	return nil
}

func (s server) get(like *unstructured.Unstructured) *unstructured.Unstructured {
	obj := &unstructured.Unstructured{}
	obj.SetGroupVersionKind(like.GroupVersionKind())
	s.must(s.client.Get(s.Context(), client.ObjectKeyFromObject(like), obj))
	return obj
}

func (s server) encode(obj *unstructured.Unstructured) []byte {
	text, err := json.Marshal(obj.Object)
	s.must(err)
	return text
}

// log shows the object if the test fails.
func (s server) log(name string, obj *unstructured.Unstructured) {
	text := s.encode(obj)
	s.Cleanup(func() {
		if s.Failed() {
			s.Logf("%s: %s", name, text)
		}
	})
}

func (s server) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func withoutBookkeeping(obj *unstructured.Unstructured) map[string]any {
	for _, field := range []string{"managedFields", "resourceVersion", "generation"} {
		unstructured.RemoveNestedField(obj.Object, "metadata", field)
	}
	return obj.Object
}
