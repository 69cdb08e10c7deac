package kube_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/preflux/preflux/kube/fact"
)

// wantOfKind checks the facts of one kind, each as "file:line subject other".
func (r result) wantOfKind(kind fact.Kind, want ...string) result {
	r.t.Helper()
	var got []string
	for _, f := range r.Facts {
		if f.Kind == kind {
			got = append(got, strings.Join(strings.Fields(fmt.Sprintf("%s:%d %s %s", f.File, f.Line, f.Subject, f.Other)), " "))
		}
	}
	return r.want(kind.String(), got, want)
}

func TestANewManifestThatNothingListsHasNoEffect(t *testing.T) {
	lists := func(entries string) string { return "resources: [" + entries + "]\n" }
	f := newFleet(t, oneApp("").with(files{"apps/kustomization.yaml": lists("a.yaml"), "staging/kustomization.yaml": lists("../apps")}))
	b, folder := configMap("web/b", "mode: b"), files{"apps/b/kustomization.yaml": lists("b.yaml"), "apps/b/b.yaml": configMap("web/b", "mode: b")}

	f.plan(files{"apps/b.yaml": b}).wantOfKind(fact.FileUnlisted, "apps/b.yaml:1 apps/kustomization.yaml")
	f.plan(folder).wantOfKind(fact.FileUnlisted, "apps/b/kustomization.yaml:1 apps/kustomization.yaml").shows("Add b to apps/kustomization.yaml")
	f.plan(files{"apps/ks.yaml": kustomization("b", "apps/b", "")}.with(folder)).wantOfKind(fact.FileUnlisted, "apps/ks.yaml:1 apps/kustomization.yaml")
	for name, change := range map[string]files{
		"listed":                        {"apps/b.yaml": b, "apps/kustomization.yaml": lists("a.yaml, ./b.yaml")},
		"listed for another cluster":    {"apps/b.yaml": b, "staging/kustomization.yaml": lists("../apps, ../apps/b.yaml")},
		"in another cluster's folder":   {"staging/b.yaml": b},
		"read by a Kustomization":       files{"cluster/b.yaml": kustomization("b", "apps/b", "")}.with(folder),
		"read for another cluster":      files{"staging/b.yaml": kustomization("b", "./apps/b", "")}.with(folder),
		"no manifest, or part of chart": {"apps/values.yaml": "mode: b\n", "apps/chart/Chart.yaml": "name: b\n", "apps/chart/templates/b.yaml": b},
	} {
		t.Log(name)
		f.plan(change).wantOfKind(fact.FileUnlisted)
	}
}

func TestAValueThatTheChartIgnoresIsUnused(t *testing.T) {
	f, charts := withCharts(t)
	charts.AddChart("shop", "1.0.0", map[string]string{
		"values.yaml":        "{service: true, image: {tag: a}}\n",
		"templates/all.yaml": configMap("shop", `tag: '{{ .Values.image.tag }}', extra: '{{ get .Values (print "ex" "tra") }}'`),
	})
	release := func(values string) files {
		return files{"apps/shop.yaml": object("helm.toolkit.fluxcd.io/v2", "HelmRelease", "web/shop", `spec:
  interval: 1h
  chart: {spec: {chart: shop, sourceRef: {kind: HelmRepository, name: charts}}}
  valuesFrom: [{kind: Secret, name: values}]
  values:
`+values)}
	}
	f.cluster.MustApply(t, "admin", secret("web/values", "values.yaml: '"+oldSecret+": a'"))
	const values = "    extra: a\n    servcie: false\n    tag: b\n"
	f.plan(release(values)).wantOfKind(fact.ValueUnused, "apps/shop.yaml:12 servcie service", "apps/shop.yaml:13 tag image.tag").hides(oldSecret)

	f.advance(release(values))
	f.reconcile("flux-system", "apps")
	f.plan(release(values+"    image: {tga: c}\n")).wantOfKind(fact.ValueUnused, "apps/shop.yaml:14 image.tga image.tag")
}

func TestAFieldThatHelmsClientSideApplyLosesHasNoEffect(t *testing.T) {
	f, charts := withCharts(t)
	f.cluster.MustApply(t, "admin", widgets("size: {type: string}"))
	charts.AddChart("shop", "1.0.0", templates(object("v1", "ConfigMap", "shop", "dtaa: {mode: a}"), widget("shop", "szie: small")))
	f.plan(files{"apps/shop.yaml": helmRelease("shop", "shop", "1.0.0", "install: {serverSideApply: false}")}).
		wantOfKind(fact.FieldDropped, "apps/shop.yaml:1 dtaa data", "apps/shop.yaml:1 spec.szie size")
}
