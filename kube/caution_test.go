package kube_test

import (
	"fmt"
	"testing"

	"github.com/preflux/preflux/kube/fact"
)

// podRunner writes a Deployment in the namespace web. pod holds the members of its Pods' spec.
func podRunner(name string, replicas int, pod string) string {
	return object("apps/v1", "Deployment", "web/"+name, fmt.Sprintf(
		"spec: {replicas: %d, selector: {matchLabels: {app: a}}, template: {metadata: {labels: {app: a}}, spec: {%s}}}", replicas, pod))
}

// wantVersions checks the versions, each as "kind name before>after".
func (r result) wantVersions(want ...string) result {
	r.t.Helper()
	var got []string
	for _, v := range r.Versions {
		got = append(got, fmt.Sprintf("%s %s %s>%s", v.Kind, v.Name, v.Before, v.After))
	}
	return r.want("versions", got, want)
}

func TestWhatMovesRestartsAndDeservesALook(t *testing.T) {
	running := func(image, rest string) string {
		return "containers: [{name: app, image: '" + image + "', " + rest + "}]"
	}
	f := newFleet(t, oneApp("").with(files{
		"apps/bumped.yaml": podRunner("bumped", 1, running("shop:1.9", "")),
		"apps/scaled.yaml": podRunner("scaled", 1, running("scaled:1", "")),
		"apps/gone.yaml":   podRunner("gone", 1, running("gone:1", "")),
	}))

	f.plan(files{
		"apps/bumped.yaml": podRunner("bumped", 1, running("shop:2.0", "securityContext: {runAsUser: 0}")),
		"apps/scaled.yaml": podRunner("scaled", 0, running("scaled:1", "")),
		"apps/gone.yaml":   "",
	}).wantVersions("image shop 1.9>2.0", "image gone 1>").
		wantFacts(fact.MajorVersion, fact.PrivilegeGained, fact.ScaledToZero).
		shows("preflux: shop 1.9 → 2.0", ". Deployment web/gone is deleted.", "\nDeployment web/bumped restarts.", "containers[app].image: shop:2.0")

	// A binding to a role that arrives with it is no news, and one to a role that is there already is.
	f.plan(files{"apps/role.yaml": grant("reader", "web", "apiGroups: [''], resources: [pods], verbs: [get]")}).wantFacts()
	f.plan(files{"apps/role.yaml": object("rbac.authorization.k8s.io/v1", "RoleBinding", "web/all",
		"roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}\nsubjects: [{kind: Group, name: ci}]"),
	}).wantFacts(fact.RoleGranted).shows("give ClusterRole cluster-admin to Group ci")
}

func TestASecretNamesNoVersionAndNoListItem(t *testing.T) {
	pod := func(tag, value string) string {
		return podRunner("shop", 1, "containers: [{name: app, image: 'shop:"+tag+"', env: [{name: '${TOKEN}', value: "+value+"}]}]")
	}
	const token = "v9.quietword"
	f := newFleet(t, oneApp(fromVars).with(files{"apps/shop.yaml": pod("1.0", "a")}), secret("flux-system/vars", "TOKEN: "+token))
	f.plan(files{"apps/shop.yaml": pod("${TOKEN}", "b")}).
		wantVersions("image shop 1.0>${TOKEN}").wantFacts().shows("containers[app].env[0].value: b").hides(token, "quietword")
}

func TestAReleaseTellsItsVersionsOnce(t *testing.T) {
	f, charts := withCharts(t)
	charts.AddChart("shop", "1.2.0", templates(podRunner("shop", 1, "containers: [{name: app, image: '{{ .Values.image }}'}]")))
	change := files{"apps/shop.yaml": helmRelease("shop", "shop", "1.x", "values: {image: 'store:3'}")}
	f.plan(change).wantVersions("chart shop >1.2.0", "image store >3")

	// Without the chart, the HelmRelease still tells what it asks for.
	f.settings.Offline = true
	f.plan(change).wantVersions("chart shop >1.x", "image store >3")
}
