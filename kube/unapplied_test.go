package kube_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/preflux/preflux/kube"
	"github.com/preflux/preflux/kube/fact"
	"github.com/preflux/preflux/kube/kubetest"
)

// catchUp applies the base.
func (f *fleet) catchUp() *fleet {
	t := f.t
	t.Helper()
	_, err := f.repo.Git(t.Context(), "checkout", kubetest.BaseBranch)
	must(t, err)
	f.reconcile("flux-system", "flux-system")
	return f
}

func withInfra() files {
	return oneApp("").with(files{
		"cluster/infra.yaml": kustomization("infra", "infra", ""), "infra/keep.yaml": configMap("web/keep", "a: b"),
		"cluster/other.yaml": kustomization("other", "other", ""), "other/o.yaml": configMap("web/o", "a: b"),
		"apps/old.yaml": claim("web/old"),
	})
}

// What a change does is the same before Flux has applied the base and after.
func TestAPlanStartsFromWhereTheBaseLeavesTheCluster(t *testing.T) {
	for name, c := range map[string]struct {
		merged, change files
		facts          []fact.Kind
	}{
		"beside a merge":    {merged: files{"apps/b.yaml": configMap("web/b", "mode: b")}, change: files{"apps/a.yaml": configMap("web/a", "mode: c")}},
		"beside a deletion": {merged: files{"apps/old.yaml": ""}, change: files{"apps/a.yaml": configMap("web/a", "mode: c")}},
		"beside a Secret":   {merged: files{"apps/s.yaml": secret("web/s", "a: b")}, change: files{"apps/a.yaml": configMap("web/a", "mode: c")}},
		"another field":     {merged: files{"apps/a.yaml": configMap("web/a", "mode: b")}, change: files{"apps/a.yaml": configMap("web/a", "mode: b, size: x")}},
		"the same field":    {merged: files{"apps/a.yaml": configMap("web/a", "mode: b")}, change: files{"apps/a.yaml": configMap("web/a", "mode: c")}},
		"a revert":          {merged: files{"apps/a.yaml": configMap("web/a", "mode: a, size: x")}, change: files{"apps/a.yaml": configMap("web/a", "mode: a")}},
		"a new object":      {merged: files{"apps/b.yaml": configMap("web/b", "mode: b")}, change: files{"apps/b.yaml": configMap("web/b", "mode: c")}},
		"a new Secret":      {merged: files{"apps/s.yaml": secret("web/s", "a: b")}, change: files{"apps/s.yaml": secret("web/s", "a: c")}},
		"beside a new release": {
			merged: files{
				"apps/site.yaml": object("helm.toolkit.fluxcd.io/v2", "HelmRelease", "flux-system/site",
					"spec: {interval: 1h, chart: {spec: {chart: ./chart, sourceRef: {kind: GitRepository, name: flux-system}}}}"),
				"chart/Chart.yaml": "{apiVersion: v2, name: site, version: 1.0.0}", "chart/templates/a.yaml": configMap("site", "a: b"),
				"chart/templates/hook.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: hook, annotations: {helm.sh/hook: pre-install}}}",
			},
			change: files{"apps/a.yaml": configMap("web/a", "mode: c")},
		},
		"a new claim goes": {
			merged: files{"apps/new.yaml": claim("web/new")}, change: files{"apps/new.yaml": ""}, facts: []fact.Kind{fact.DataDeleted},
		},
		"a new namespace": {
			merged: files{"infra/ns.yaml": object("v1", "Namespace", "shop", "")}, change: files{"apps/b.yaml": configMap("shop/b", "mode: b")},
		},
		"a new kind": {
			merged: files{"infra/crd.yaml": widgets("size: {type: integer, maximum: 3}")}, change: files{"apps/w.yaml": widget("web/w", "size: 4")},
			facts: []fact.Kind{fact.Refused},
		},
		"a new folder": {
			merged: files{"cluster/shop.yaml": kustomization("shop", "shop", ""), "shop/c.yaml": configMap("web/c", "a: b")},
			change: files{"shop/service.yaml": invalidService}, facts: []fact.Kind{fact.Refused},
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFleet(t, withInfra())
			f.advance(c.merged)
			request := f.propose(c.change)
			early := f.run(request)
			early.shows("from earlier merges")
			late := f.catchUp().run(request)
			if late.Unapplied > 0 {
				t.Errorf("%d changes are unapplied once Flux has caught up", late.Unapplied)
			}
			early.want("the plan before Flux has caught up", gist(early), gist(late))
			for _, kind := range c.facts {
				if !slices.ContainsFunc(early.Facts, func(f kube.Fact) bool { return f.Kind == kind && !f.Old }) {
					t.Errorf("no new %s:\n%s", kind, early.Text)
				}
			}
		})
	}
}

// gist lists what a plan says of the change.
func gist(r result) (lines []string) {
	for _, o := range r.Owners {
		lines = append(lines, fmt.Sprint(o.Outcome, " ", o.ID))
	}
	for _, c := range r.Changes {
		lines = append(lines, fmt.Sprint(c.Action, " ", c.Object, " drift: ", c.Drift))
		for _, field := range c.Fields {
			lines = append(lines, fmt.Sprintf("%s %s: %s to %s", c.Object, field.Path, field.Before, field.After))
		}
	}
	for _, s := range r.Secrets {
		lines = append(lines, fmt.Sprint(s))
	}
	for _, f := range r.Facts {
		if !f.Old && f.Kind != fact.FreshNamespaceByHand {
			lines = append(lines, fmt.Sprint(f.Kind, " ", f.Object))
		}
	}
	return lines
}

func TestAPlanKnowsWhatItRestsOn(t *testing.T) {
	f := newFleet(t, withInfra().with(files{
		"cluster/apps.yaml": kustomization("apps", "apps", "postBuild: {substituteFrom: [{kind: ConfigMap, name: vars}]}"),
		"cluster/vars.yaml": kustomization("vars", "vars", ""), "vars/v.yaml": configMap("flux-system/vars", "SIZE: '1'"),
		"infra/crd.yaml": widgets("size: {type: integer}"),
	}), configMap("flux-system/vars", "SIZE: '1'"))
	request := f.propose(files{"apps/w.yaml": widget("web/w", "size: '${SIZE}'")})
	planner := newPlanner(t, kube.Settings{})
	stands := func(r result) bool {
		holds, err := planner.Marks(t.Context(), request.Clusters[0])
		must(t, err)
		return len(r.Marks) > 0 && !slices.ContainsFunc(r.Marks, func(m kube.Mark) bool { return !holds[m] })
	}

	first := planWith(t, planner, request)
	inputs := strings.Join(first.inputs, " ")
	if !strings.Contains(inputs, "infra/") || !strings.Contains(inputs, "vars/") || strings.Contains(inputs, "other/") {
		t.Errorf("the inputs are %s, want the owners of the CRD and the variables, and no other", inputs)
	}
	f.advance(files{"other/o.yaml": configMap("web/o", "a: c")})
	if f.catchUp(); !stands(first) {
		t.Error("a commit that bears on nothing of the plan has outdated it")
	}

	f.advance(files{"vars/v.yaml": configMap("flux-system/vars", "SIZE: '2'")})
	second := planWith(t, planner, request).shows("2")
	if !stands(second) {
		t.Error("a new plan is outdated")
	}
	if f.catchUp(); stands(second) {
		t.Error("the plan stands, although Flux has applied what it took as done")
	}
}

func TestAPlanRestsOnAChartsValuesFiles(t *testing.T) {
	release := func(color string) string {
		return object("helm.toolkit.fluxcd.io/v2", "HelmRelease", "flux-system/site", `spec: {interval: 1h, values: {color: `+color+`}, chart: {spec: {
  chart: ./chart, valuesFiles: [values/site.yaml], sourceRef: {kind: GitRepository, name: flux-system}}}}`)
	}
	base := oneApp("")
	maps.Copy(base, files{
		"apps/site.yaml": release("red"), "values/site.yaml": "size: 1", "chart/values.yaml": "size: 0",
		"chart/Chart.yaml": "{apiVersion: v2, name: site, version: 1.0.0}", "chart/templates/a.yaml": configMap("site", "a: b"),
	})
	if r := newFleet(t, base).plan(files{"apps/site.yaml": release("green")}); !slices.Contains(r.inputs, "values/site.yaml") {
		t.Errorf("the inputs are %q", r.inputs)
	}
}
