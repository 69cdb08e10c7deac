package checks_test

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"testing"

	"github.com/preflux/preflux/checks"
	"github.com/preflux/preflux/kube"
	"github.com/preflux/preflux/kube/fact"
)

// growing makes plans that grow in one way each. Each is called with the numbers below its size.
var growing = map[string]func(c *kube.ClusterPlan, i int, owner, name string){
	"objects": func(c *kube.ClusterPlan, i int, owner, name string) {
		c.Changes = append(c.Changes, change(owner, kube.Update, core("ConfigMap", name), field("/data/mode", i, 3*i+1)))
	},
	"alike": func(c *kube.ClusterPlan, _ int, owner, name string) {
		c.Changes = append(c.Changes, change(owner, kube.Update, deployment(name), field("/spec/replicas", 1, 2), field("/metadata/labels/chart", "a-1", "a-2")))
	},
	"images": func(c *kube.ClusterPlan, i int, owner, name string) {
		update := change(owner, kube.Update, deployment(name), field("/spec/template/spec/containers/0/image", name+":1.0", fmt.Sprint(name, ":1.", i+1)))
		update.Restarts = true
		c.Changes = append(c.Changes, update)
		c.Versions = append(c.Versions, kube.Version{Kind: kube.ImageVersion, Name: name, Before: "1.0", After: fmt.Sprint("1.", i+1), Object: update.Object})
	},
	"created": func(c *kube.ClusterPlan, i int, owner, name string) {
		created := change(owner, kube.Create, core("ConfigMap", name))
		created.Manifest = raw(map[string]any{"data": map[string]int{"port": i}})
		c.Changes = append(c.Changes, created)
	},
	"deleted": func(c *kube.ClusterPlan, _ int, owner, name string) {
		claim := core("PersistentVolumeClaim", name)
		c.Changes = append(c.Changes, change(owner, kube.Delete, claim))
		c.Facts = append(c.Facts, kube.Fact{Kind: fact.DataDeleted, Owner: owner, Object: claim})
	},
	"secrets": func(c *kube.ClusterPlan, _ int, owner, name string) {
		c.Changes = append(c.Changes, change(owner, kube.Update, core("Secret", name)))
		c.Secrets = append(c.Secrets, kube.Secret{Namespace: "web", Name: name, ExitCode: 1})
	},
	"errors": func(c *kube.ClusterPlan, i int, owner, name string) {
		c.Held = append(c.Held, change(owner, kube.Update, deployment(name), field("/spec/replicas", 1, -i)))
		c.Facts = append(c.Facts, kube.Fact{Kind: fact.Refused, Owner: owner, Object: deployment(name), Detail: fmt.Sprint("Invalid value: ", -i), File: name, Line: 1})
	},
	"warnings": func(c *kube.ClusterPlan, i int, owner, name string) {
		c.Changes = append(c.Changes, change(owner, kube.Update, deployment(name), field("/spec/replicas", 1, i)))
		c.Facts = append(c.Facts, kube.Fact{Kind: fact.ImageMissing, Owner: owner, Object: deployment(name), Subject: fmt.Sprint("shop:", i)})
	},
	"fields": func(c *kube.ClusterPlan, i int, owner, name string) {
		if i == 0 {
			c.Changes = append(c.Changes, change(owner, kube.Update, core("ConfigMap", name)))
		}
		c.Changes[0].Fields = append(c.Changes[0].Fields, field("/data/"+name, i, i+1), field("/metadata/labels/"+name, "a", "b"))
	},
}

// BenchmarkSizes writes each output at two sizes. The larger should take five times as long, and no more.
func BenchmarkSizes(b *testing.B) {
	outputs := map[string]func(*checks.Report) error{
		"text": func(r *checks.Report) error { return r.WriteText(io.Discard, true) },
		"json": func(r *checks.Report) error { return r.WriteJSON(io.Discard) },
		"html": func(r *checks.Report) error { return r.WriteHTML(io.Discard) },
		"comment": func(r *checks.Report) error {
			_, err := io.WriteString(io.Discard, r.Markdown(60_000))
			return err
		},
	}
	for _, shape := range slices.Sorted(maps.Keys(growing)) {
		for _, output := range slices.Sorted(maps.Keys(outputs)) {
			for _, size := range []int{1000, 5000} {
				b.Run(fmt.Sprint(shape, "/", output, "/", size), func(b *testing.B) {
					plan := grown(size, growing[shape])
					for b.Loop() {
						if err := outputs[output](checks.Evaluate(plan, checks.Policy{})); err != nil {
							b.Fatal(err)
						}
					}
				})
			}
		}
	}
}

// grown returns a plan with an owner for every ten of its size.
func grown(size int, grow func(c *kube.ClusterPlan, i int, owner, name string)) *kube.Plan {
	cluster := kube.ClusterPlan{Name: "production"}
	for i := range size {
		owner := fmt.Sprint("Kustomization/flux-system/team-", i/10)
		if i%10 == 0 {
			cluster.Owners = append(cluster.Owners, kube.Owner{ID: owner, Outcome: kube.Applied})
		}
		grow(&cluster, i, owner, fmt.Sprint("part-", i))
	}
	return planOf(cluster)
}
