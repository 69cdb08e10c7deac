package flux

import (
	"slices"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

func TestObstaclesAreReadFromAFailingOwnersMessage(t *testing.T) {
	widget := KindObstacle(schema.GroupKind{Group: "example.com", Kind: "Widget"})
	for message, want := range map[string]Obstacle{
		`Widget/web/w dry-run failed: no matches for kind "Widget" in version "example.com/v1"`:              widget,
		`Widget/w dry-run failed: .spec.size: field not declared in schema`:                                  widget,
		`Helm install failed: resource mapping not found: no matches for kind "Widget" in version "a.b/v1"`:  widget,
		`Helm upgrade failed: server-side apply failed for object web/w example.com/v1, Kind=Widget: denied`: widget,
		`Helm upgrade failed: Widget.example.com "w" is invalid`:                                             widget,
		`ConfigMap/shop/a not found: namespaces "shop" not found`:                                            NamespaceObstacle("shop"),
		`pods "a" is forbidden: exceeded quota: budget, requested: pods=1`:                                   QuotaObstacle("budget"),
		`secrets "a" is forbidden: User "tenant" cannot get`:                                                 LackOfRights,
		`admission webhook "a.example.com" denied the request: hunter2`:                                      Admission,
	} {
		if !slices.Contains(obstaclesIn(message), want) {
			t.Errorf("the obstacle of %q is not found", message)
		}
	}
}
