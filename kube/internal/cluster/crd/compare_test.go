package crd_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/preflux/preflux/kube/internal/cluster/crd"
	"github.com/preflux/preflux/kube/kubetest"
)

func TestFieldChanges(t *testing.T) {
	for _, test := range []struct {
		before, after, summary string
		narrows                bool
	}{
		{`a: {type: string}`, `a: {type: string, nullable: false}`, "", false},
		{`a: {type: string}`, `a: {type: string, description: New.}`, "rewords 1 description", false},
		{``, `a: {type: object, required: [b], properties: {b: {type: string, default: c}}}`, "v1 adds spec.a", false},
		{``, `a: {type: boolean, default: false}`, "v1 adds spec.a", true},
		{`a: {type: array, items: {properties: {b: {}}}}`, `a: {type: array, items: {}}`, "v1 removes spec.a[*].b", true},
		{`a: {` + preserve + `}`, `a: {` + preserve + `, properties: {b: {type: string}}}`, "v1 adds spec.a.b", true},
		{`a: {type: string}`, `a: {type: integer}`, "v1 changes spec.a (type)", true},
		{`a: {maximum: 5, minimum: 1}`, `a: {maximum: 5.5}`, "v1 changes spec.a (maximum, minimum)", false},
		{`a: {maximum: 5}`, `a: {maximum: 4}`, "v1 changes spec.a (maximum)", true},
		{`a: {}`, `a: {minLength: 1}`, "v1 changes spec.a (minLength)", true},
		{`a: {enum: [b]}`, `a: {enum: [c, b]}`, "v1 changes spec.a (enum)", false},
		{`a: {enum: [b, c]}`, `a: {enum: [b]}`, "v1 changes spec.a (enum)", true},
		{`a: {required: [b]}`, `a: {}`, "v1 changes spec.a (required)", false},
		{`a: {}`, `a: {required: [b]}`, "v1 changes spec.a (required)", true},
		{`a: {default: 1}`, `a: {default: 2}`, "v1 changes spec.a (default)", true},
		{`a: {additionalProperties: {}}`, `a: {additionalProperties: {pattern: b}}`, "v1 changes spec.a.* (pattern)", true},
		{`a: {}`, `a: {x-kubernetes-validations: [{rule: "false"}]}`, "v1 changes spec.a (x-kubernetes-validations)", true},
	} {
		before, after := withFields(t, test.before), withFields(t, test.after)
		if got := strings.Join(crd.Summary(before, after), "\n"); got != test.summary {
			t.Errorf("Summary({%s}, {%s}) = %q, want %q", test.before, test.after, got, test.summary)
		}
		if got := crd.Narrows(before, after); got != test.narrows {
			t.Errorf("Narrows({%s}, {%s}) = %v", test.before, test.after, got)
		}
	}
}

const preserve = "x-kubernetes-preserve-unknown-fields: true"

func withFields(t *testing.T, properties string) *unstructured.Unstructured {
	return widgets(t, "{type: object, properties: {"+properties+"}}")
}

func TestVersionChanges(t *testing.T) {
	withVersions := func(versions ...string) *unstructured.Unstructured {
		if versions == nil {
			return nil
		}
		const schema = ", schema: {openAPIV3Schema: {properties: {spec: {}}}}}, "
		return kubetest.Object(t, "kind: CustomResourceDefinition\nspec: {versions: [{"+strings.Join(versions, schema+"{")+schema+"]}")
	}
	const v1, v2 = "name: v1, served: true", "name: v2, served: true"
	const stored = ", storage: true"
	for _, test := range []struct {
		before, after, summary []string
		narrows                bool
	}{
		{nil, []string{v1 + stored}, []string{"adds version v1 (1 field)"}, false},
		{
			[]string{v1 + stored}, []string{v1 + ", deprecated: true", v2 + stored},
			[]string{"adds version v2 (1 field)", "deprecates v1", "stores v2 in place of v1"}, false,
		},
		{[]string{v1, v2 + stored}, []string{"name: v1", v2 + stored}, []string{"stops serving v1"}, true},
		{[]string{v1, v2 + stored}, []string{v2 + stored}, []string{"removes version v1"}, true},
		{[]string{"name: v1", v2 + stored}, []string{v2 + stored}, []string{"removes version v1"}, true}, // managedFields may still name it.
		{[]string{v1}, []string{v1 + ", subresources: {status: {}}"}, []string{"v1 changes its subresources"}, true},
	} {
		before, after := withVersions(test.before...), withVersions(test.after...)
		if diff := cmp.Diff(test.summary, crd.Summary(before, after)); diff != "" {
			t.Errorf("Summary(%q, %q) (-want +got):\n%s", test.before, test.after, diff)
		}
		if got := crd.Narrows(before, after); got != test.narrows {
			t.Errorf("Narrows(%q, %q) = %v", test.before, test.after, got)
		}
	}
}

func TestSummaryIsBounded(t *testing.T) {
	var many strings.Builder
	for i := range 500 {
		fmt.Fprintf(&many, "%s%d: {}, ", strings.Repeat("a", 300), i)
	}
	got := strings.Join(crd.Summary(withFields(t, ""), withFields(t, many.String())), "\n")
	if len(got) > 1000 || !strings.HasSuffix(got, "and 494 more") {
		t.Errorf("got %d bytes: %s", len(got), got)
	}
}

func TestTheServersDefaultsAreNoChange(t *testing.T) {
	stored := widgets(t, strictSpec)
	must(t, kubetest.Shared(t).ApplyObjects(t.Context(), "test", stored))
	inGit := widgets(t, strictSpec)
	if summary := crd.Summary(stored, inGit); len(summary) > 0 || crd.Narrows(stored, inGit) {
		t.Errorf("Summary = %q, Narrows = %v", summary, crd.Narrows(stored, inGit))
	}
}
