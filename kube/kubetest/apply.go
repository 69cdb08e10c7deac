package kubetest

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/fluxcd/cli-utils/pkg/object"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	setupManager = "kubetest"
	fluxManager  = "kustomize-controller"
	kindCRD      = "CustomResourceDefinition"
	kindBinding  = "ValidatingAdmissionPolicyBinding"
)

// Objects parses a stream of YAML or JSON documents.
func Objects(manifests string) ([]*unstructured.Unstructured, error) {
	var objects []*unstructured.Unstructured
	decoder := yaml.NewYAMLOrJSONDecoder(strings.NewReader(manifests), 4096)
	for {
		var document runtime.RawExtension
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return objects, nil
		} else if err != nil {
			return nil, fmt.Errorf("parsing manifests: %w", err)
		}
		if len(document.Raw) == 0 {
			continue
		}
		obj := &unstructured.Unstructured{}
		if err := obj.UnmarshalJSON(document.Raw); err != nil {
			return nil, fmt.Errorf("parsing manifests: %w", err)
		}
		objects = append(objects, obj)
	}
}

// Apply parses the manifests and calls ApplyObjects.
func (c *Cluster) Apply(ctx context.Context, manager, manifests string) error {
	objects, err := Objects(manifests)
	if err != nil {
		return err
	}
	return c.ApplyObjects(ctx, manager, objects...)
}

// ApplyObjects applies objects server-side as the field manager, forcing conflicts, and fills each
// with the server's answer. Namespaces and CRDs go first. A Flux object's status is written too.
// It returns once new CRDs are served and new admission policies are in force.
func (c *Cluster) ApplyObjects(ctx context.Context, manager string, objects ...*unstructured.Unstructured) error {
	return c.inOrder(ctx, objects, func(obj *unstructured.Unstructured) error {
		return c.apply(ctx, manager, obj)
	})
}

// Reconcile parses the manifests and calls ReconcileObjects.
func (c *Cluster) Reconcile(ctx context.Context, namespace, name, manifests string) error {
	objects, err := Objects(manifests)
	if err != nil {
		return err
	}
	return c.ReconcileObjects(ctx, namespace, name, objects...)
}

// ReconcileObjects plays kustomize-controller for an existing Kustomization: it applies the objects
// with the owner labels, makes them its inventory and marks it ready. It prunes nothing.
func (c *Cluster) ReconcileObjects(ctx context.Context, namespace, name string, objects ...*unstructured.Unstructured) error {
	group := kustomizev1.GroupVersion.Group
	for _, obj := range objects {
		obj.SetLabels(labels.Merge(obj.GetLabels(), labels.Set{group + "/name": name, group + "/namespace": namespace}))
	}
	if err := c.ApplyObjects(ctx, fluxManager, objects...); err != nil {
		return err
	}
	owner := &unstructured.Unstructured{}
	owner.SetGroupVersionKind(kustomizev1.GroupVersion.WithKind(kustomizev1.KustomizationKind))
	if err := c.Client.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, owner); err != nil {
		return fmt.Errorf("reconciling Kustomization %s/%s: %w", namespace, name, err)
	}
	inventory := &kustomizev1.ResourceInventory{Entries: []kustomizev1.ResourceRef{}}
	for _, obj := range objects {
		inventory.Entries = append(inventory.Entries, kustomizev1.ResourceRef{
			ID:      object.UnstructuredToObjMetadata(obj).String(),
			Version: obj.GroupVersionKind().Version,
		})
	}
	return c.setStatus(ctx, owner, kustomizev1.KustomizationStatus{
		ObservedGeneration: owner.GetGeneration(),
		Inventory:          inventory,
		Conditions: []metav1.Condition{{
			Type: "Ready", Status: metav1.ConditionTrue, Reason: "ReconciliationSucceeded",
			ObservedGeneration: owner.GetGeneration(), LastTransitionTime: metav1.Now(),
		}},
	})
}

// inOrder writes objects in an order that works, and waits for each to take effect.
func (c *Cluster) inOrder(ctx context.Context, objects []*unstructured.Unstructured, write func(*unstructured.Unstructured) error) error {
	rank := map[string]int{"Namespace": -2, kindCRD: -1, "ResourceQuota": 1, kindBinding: 1}
	var policies bool
	for _, obj := range slices.SortedStableFunc(slices.Values(objects), func(a, b *unstructured.Unstructured) int {
		return cmp.Compare(rank[a.GetKind()], rank[b.GetKind()])
	}) {
		err := write(obj)
		if err == nil && obj.GetKind() == kindCRD {
			err = c.awaitCRD(ctx, obj)
		}
		if err != nil {
			return fmt.Errorf("writing %s %s: %w", obj.GetKind(), client.ObjectKeyFromObject(obj), err)
		}
		policies = policies || obj.GetKind() == kindBinding
	}
	if policies {
		return c.awaitPolicies(ctx)
	}
	return nil
}

func (c *Cluster) apply(ctx context.Context, manager string, obj *unstructured.Unstructured) error {
	status, hasStatus := obj.Object["status"]
	err := c.Client.Apply(ctx, client.ApplyConfigurationFromUnstructured(obj), client.FieldOwner(manager), client.ForceOwnership)
	if err != nil || !hasStatus || !strings.HasSuffix(obj.GroupVersionKind().Group, ".fluxcd.io") {
		return err
	}
	return c.setStatus(ctx, obj, status)
}

func (c *Cluster) setStatus(ctx context.Context, obj *unstructured.Unstructured, status any) error {
	patch, err := json.Marshal(map[string]any{"status": status})
	if err != nil {
		return err
	}
	return c.Client.Status().Patch(ctx, obj, client.RawPatch(types.MergePatchType, patch), client.FieldOwner(setupManager))
}
