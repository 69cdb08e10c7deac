package effect

import (
	"fmt"
	"slices"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/result"
)

func configMap(name, version string) *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(flux.ConfigMapKind.WithVersion("v1"))
	object.SetName(name)
	object.SetResourceVersion(version)
	return object
}

func effectOn(action result.Action, object *unstructured.Unstructured) *Effect {
	e := &Effect{}
	e.ID, e.Action, e.After.Real = flux.IDOf(object), action, object
	return e
}

func TestTheLastEffectOnAnObjectCounts(t *testing.T) {
	live := []*unstructured.Unstructured{configMap("a", "1"), configMap("b", "1"), configMap("c", "1")}
	var got []string
	for _, object := range LayOver(live, []*Effect{
		effectOn(result.Update, configMap("a", "2")), effectOn(result.Delete, configMap("b", "1")),
		effectOn(result.Create, configMap("d", "1")), effectOn(result.Update, configMap("a", "3")),
	}) {
		got = append(got, object.GetName()+object.GetResourceVersion())
	}
	if want := []string{"c1", "d1", "a3"}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func BenchmarkLayOver(b *testing.B) {
	var live []*unstructured.Unstructured
	var effects []*Effect
	for i := range 1000 {
		live = append(live, configMap(fmt.Sprint(i), "1"))
		effects = append(effects, effectOn(result.Update, configMap(fmt.Sprint(i), "2")))
	}
	for b.Loop() {
		LayOver(live, effects)
	}
}
