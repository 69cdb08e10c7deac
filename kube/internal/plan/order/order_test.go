package order_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/preflux/preflux/kube/internal/plan/order"
)

func TestADependencyCoversItsChildrenOnlyIfItWaitsForThem(t *testing.T) {
	graph := order.Graph[string]{"operator": {Needs: []string{"infra"}}, "apps": {DependsOn: []string{"infra"}}}
	if graph.Waits("apps", "operator") {
		t.Error("apps waits for a child that its dependency does not wait for")
	}
	graph["infra"] = order.Node[string]{Awaits: []string{"operator"}}
	if diff := cmp.Diff([][]string{{"infra"}, {"operator"}, {"apps"}}, graph.Stages([]string{"apps", "infra", "operator"})); diff != "" {
		t.Errorf("stages (-want +got):\n%s", diff)
	}
}

func TestCycle(t *testing.T) {
	graph := order.Graph[string]{
		"parent": {Awaits: []string{"child"}},
		"child":  {Needs: []string{"parent"}, DependsOn: []string{"parent"}},
		"other":  {DependsOn: []string{"child"}},
		"self":   {DependsOn: []string{"self"}},
	}
	for start, want := range map[string][]string{"child": {"child", "parent"}, "self": {"self"}, "parent": nil, "other": nil} {
		if diff := cmp.Diff(want, graph.Cycle(start)); diff != "" {
			t.Errorf("from %s (-want +got):\n%s", start, diff)
		}
	}
}
