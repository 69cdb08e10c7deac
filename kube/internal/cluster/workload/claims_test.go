package workload

import (
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"
)

func TestWhichClaimsAStatefulSetDeletes(t *testing.T) {
	const scaled, deleted = ", persistentVolumeClaimRetentionPolicy: {whenScaled: Delete}", ", persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}"
	set := func(spec string) *unstructured.Unstructured {
		if spec == "" {
			return nil
		}
		object := &unstructured.Unstructured{}
		if err := yaml.Unmarshal([]byte("{kind: StatefulSet, metadata: {name: db}, spec: {volumeClaimTemplates: [{metadata: {name: data}}], "+spec+"}}"), object); err != nil {
			t.Fatal(err)
		}
		return object
	}
	for name, test := range map[string]struct{ live, after, want string }{
		"it shrinks":                    {"replicas: 3" + scaled, "replicas: 1" + scaled, "data-db-1 data-db-2"},
		"it gains the policy meanwhile": {"replicas: 2", "replicas: 1" + scaled, "data-db-1"},
		"it loses the policy meanwhile": {"replicas: 2" + scaled, "replicas: 1", ""},
		"it grows":                      {"replicas: 1" + scaled, "replicas: 3" + scaled, ""},
		"its first number rises":        {"replicas: 2" + scaled, "replicas: 2, ordinals: {start: 1}" + scaled, "data-db-0"},
		"it is deleted":                 {"replicas: 2" + deleted, "", "data-db-0 data-db-1"},
		"it is deleted, and keeps them": {"replicas: 2" + scaled, "", ""},
	} {
		t.Run(name, func(t *testing.T) {
			deletes := DeletesClaim(set(test.live), set(test.after))
			got := slices.DeleteFunc([]string{"data-db-0", "data-db-1", "data-db-2", "data-db-2-0", "logs-db-1"}, func(name string) bool {
				return deletes == nil || !deletes(name)
			})
			if got := strings.Join(got, " "); got != test.want {
				t.Errorf("got %q, want %q", got, test.want)
			}
		})
	}
}
