package checks_test

import (
	"encoding/json"
	"fmt"

	"github.com/preflux/preflux/checks"
	"github.com/preflux/preflux/kube"
)

func ExampleEvaluate() {
	plan := &kube.Plan{Clusters: []kube.ClusterPlan{{
		Name: "production",
		Changes: []kube.Change{{
			Object: kube.Object{APIVersion: "apps/v1", Kind: "Deployment", Namespace: "web", Name: "shop"},
			Action: kube.Update,
			Fields: []kube.Field{{Path: "/spec/replicas", Before: json.RawMessage("2"), After: json.RawMessage("3")}},
		}},
	}}}
	report := checks.Evaluate(plan, checks.Policy{})
	fmt.Println(report.Conclusion(), report.Title())
	// Output: success 1 change on production
}
