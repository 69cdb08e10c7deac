package crd_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/preflux/preflux/kube/internal/cluster/crd"
	"github.com/preflux/preflux/kube/kubetest"
)

func TestMain(m *testing.M) { kubetest.Main(m) }

// widgets returns a definition whose spec has the schema.
func widgets(t *testing.T, spec string) *unstructured.Unstructured {
	return kubetest.Object(t, `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}, scale: {specReplicasPath: .spec.replicas, statusReplicasPath: .status.replicas}}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            status: {type: object, properties: {replicas: {type: integer}}}
            spec: `+spec)
}

const (
	laxSpec    = `{type: object, x-kubernetes-preserve-unknown-fields: true}`
	strictSpec = `
              type: object
              x-kubernetes-validations: [{rule: "!has(self.low) || self.low <= self.size"}]
              properties:
                size: {type: integer, default: 5, maximum: 10}
                low: {type: integer}
                replicas: {type: integer}
                color: {type: string, enum: [red, blue]}
                port: {x-kubernetes-int-or-string: true}
                note: {type: string, maxLength: 20, x-kubernetes-validations: [{rule: "self.startsWith('a')"}]}
                class: {type: string, maxLength: 20, x-kubernetes-validations: [{rule: self == oldSelf, message: is immutable}]}
                tags: {type: array, items: {type: string}, x-kubernetes-list-type: set}
                free: {type: object, x-kubernetes-preserve-unknown-fields: true}
                template: {type: object, x-kubernetes-embedded-resource: true, x-kubernetes-preserve-unknown-fields: true}
                parts:
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [name]
                  items:
                    type: object
                    required: [name, count]
                    properties: {name: {type: string}, count: {type: integer}, grade: {type: string, default: plain}}`
)

// applies each hold an object's members: as Flux and another manager applied them under the lax
// schema, if they did, and as Flux applies them under the strict one. refused is the field at fault.
var applies = []struct{ name, flux, other, desired, refused string }{
	{name: "defaults", desired: `spec: {parts: [{name: a, count: 1}], port: http}`},
	{name: "free-fields", desired: `spec: {free: {a: {b: [1]}}}`},
	{name: "status-is-dropped", desired: `spec: {}, status: {replicas: 2}`},
	{name: "embedded", desired: `spec: {template: {apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {}}}`},
	{name: "embedded-without-kind", desired: `spec: {template: {apiVersion: v1}}`, refused: "spec.template.kind"},
	{name: "unknown-field", desired: `spec: {colour: red}`, refused: "spec.colour"},
	{name: "unknown-metadata", desired: `metadata: {lables: {a: b}}`, refused: "metadata.lables"},
	{name: "bad-label", desired: `metadata: {labels: {a: "b c"}}`, refused: "metadata.labels"},
	{name: "Bad_Name", desired: `spec: {}`, refused: "metadata.name"},
	{name: "wrong-type", desired: `spec: {size: large}`, refused: "spec.size"},
	{name: "null", desired: `spec: {color: null}`, refused: "spec.color"},
	{name: "too-large", desired: `spec: {size: 11}`, refused: "spec.size"},
	{name: "not-in-enum", desired: `spec: {color: green}`, refused: "spec.color"},
	{name: "required", desired: `spec: {parts: [{name: a}]}`, refused: "spec.parts[0].count"},
	{name: "repeated-in-set", desired: `spec: {tags: [a, a]}`, refused: "spec.tags"},
	{name: "negative-replicas", desired: `spec: {replicas: -1}`, refused: ".spec.replicas"},
	{name: "rule-sees-default", desired: `spec: {low: 6}`, refused: "spec"},
	{name: "own-field-goes", flux: `spec: {color: red, size: 2}`, desired: `spec: {low: 1}`},
	{name: "others-field-stays", flux: `spec: {size: 2}`, other: `spec: {color: red}`, desired: `spec: {size: 3}`},
	{name: "conflict-is-forced", other: `spec: {color: red}`, desired: `spec: {color: blue}`},
	{name: "lists-merge", other: `spec: {tags: [a], parts: [{name: a, count: 1}]}`, desired: `spec: {tags: [b], parts: [{name: b, count: 2}]}`},
	{name: "dropped-field-is-pruned", other: `spec: {old: 1, low: 1}`, desired: `spec: {size: 3}`},
	{name: "transition", flux: `spec: {class: a}`, desired: `spec: {class: b}`, refused: "spec.class"},
	{name: "ratchets", flux: `spec: {size: 99, note: b}`, desired: `spec: {size: 99, note: b, color: red}`},
	{name: "ratchet-ends", flux: `spec: {size: 99}`, desired: `spec: {size: 98}`, refused: "spec.size"},
	{name: "rule-ratchet-ends", flux: `spec: {note: b}`, desired: `spec: {note: c}`, refused: "spec.note"},
	{name: "live-type-is-wrong", flux: `spec: {size: large}`, desired: `spec: {size: 1}`, refused: "spec.size"},
}

func widget(t *testing.T, name, members string) *unstructured.Unstructured {
	obj := kubetest.Object(t, fmt.Sprintf("---\n{apiVersion: example.com/v1, kind: Widget, %s}", members))
	obj.SetNamespace("default")
	obj.SetName(name)
	return obj
}

func TestApplyAgreesWithTheServer(t *testing.T) {
	const flux = "kustomize-controller"
	ctx, cluster := t.Context(), kubetest.Shared(t)
	must(t, cluster.ApplyObjects(ctx, "test", widgets(t, laxSpec)))
	live := map[string]*unstructured.Unstructured{}
	for _, test := range applies {
		for _, write := range [][2]string{{flux, test.flux}, {"other", test.other}} {
			if write[1] != "" {
				live[test.name] = widget(t, test.name, write[1])
				must(t, cluster.ApplyObjects(ctx, write[0], live[test.name]))
			}
		}
	}

	schema, err := crd.Compile(widgets(t, strictSpec), "v1")
	must(t, err)
	must(t, cluster.ApplyObjects(ctx, "test", widgets(t, strictSpec)))
	dryRun := func(obj *unstructured.Unstructured) error {
		return cluster.Client.Apply(ctx, client.ApplyConfigurationFromUnstructured(obj), client.FieldOwner(flux), client.ForceOwnership, client.DryRunAll)
	}
	must(t, wait.PollUntilContextCancel(ctx, 20*time.Millisecond, true, func(context.Context) (bool, error) {
		return apierrors.IsInvalid(dryRun(widget(t, "probe", "spec: {size: 11}"))), nil
	}))

	for _, test := range applies {
		t.Run(test.name, func(t *testing.T) {
			want := widget(t, test.name, test.desired)
			got, err := schema.Apply(ctx, want, live[test.name])
			serverErr := dryRun(want)
			if test.refused == "" {
				must(t, errors.Join(err, serverErr))
				if diff := cmp.Diff(withoutBookkeeping(want), withoutBookkeeping(got)); diff != "" {
					t.Errorf("(-server +got):\n%s", diff)
				}
				return
			}
			if serverErr == nil || !strings.Contains(serverErr.Error(), test.refused) {
				t.Errorf("the server answered %v, want a refusal of %s", serverErr, test.refused)
			}
			if err == nil || apierrors.IsInvalid(err) != apierrors.IsInvalid(serverErr) || !slices.Contains(fieldsOf(err), test.refused) {
				t.Errorf("got %v, want a refusal of %s", err, test.refused)
			}
		})
	}
}

func TestCompileRefuses(t *testing.T) {
	for _, test := range []struct{ spec, version, want string }{
		{laxSpec, "v2", "not served"},
		{`{properties: {size: {type: integer}}}`, "v1", "not structural"},
		{`{type: [object]}`, "v1", "widgets.example.com"},
	} {
		if _, err := crd.Compile(widgets(t, test.spec), test.version); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("Compile(%s, %s) = %v, want an error with %q", test.spec, test.version, err, test.want)
		}
	}
}

func fieldsOf(err error) []string {
	var fields []string
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok {
		for _, cause := range status.Status().Details.Causes {
			fields = append(fields, cause.Field)
		}
	}
	return fields
}

func withoutBookkeeping(obj *unstructured.Unstructured) map[string]any {
	for _, field := range []string{"resourceVersion", "generation", "uid", "creationTimestamp"} {
		unstructured.RemoveNestedField(obj.Object, "metadata", field)
	}
	owners := obj.GetManagedFields()
	for i := range owners {
		owners[i].Time = nil
	}
	slices.SortFunc(owners, func(a, b metav1.ManagedFieldsEntry) int { return strings.Compare(a.Manager, b.Manager) })
	obj.SetManagedFields(owners)
	return obj.Object
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
