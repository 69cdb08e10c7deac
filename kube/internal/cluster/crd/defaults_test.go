package crd_test

import (
	"fmt"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/preflux/preflux/kube/internal/cluster/crd"
)

// nestedDefaults returns a schema in which each level's default holds ten of the next.
func nestedDefaults(levels int) string {
	if levels == 0 {
		return "{type: object}"
	}
	return fmt.Sprintf("{type: object, properties: {next: {type: array, default: [%s], items: %s}}}", strings.Repeat("{}, ", 10), nestedDefaults(levels-1))
}

func TestDefaultsAreMeasuredBeforeTheyAreApplied(t *testing.T) {
	for _, test := range []struct {
		levels   int
		spec     string
		tooLarge bool
	}{
		{3, "{}", false},
		{30, "{}", true},
		{30, "{next: null}", true},
		{30, "{next: []}", false},
		{30, "{next: [{}]}", true},
	} {
		schema, err := crd.Compile(widgets(t, nestedDefaults(test.levels)), "v1")
		must(t, err)
		_, err = schema.Apply(t.Context(), widget(t, "w", "spec: "+test.spec), nil)
		if tooLarge := apierrors.IsRequestEntityTooLargeError(err); tooLarge != test.tooLarge || !tooLarge && err != nil {
			t.Errorf("%d levels under %s: %v", test.levels, test.spec, err)
		}
	}
}
