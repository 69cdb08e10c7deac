package kube_test

import "testing"

// selfManaged is a repository whose root applies itself with these members in its postBuild,
// and gives the Kustomization apps its folder and a variable.
func selfManaged(postBuild string) files {
	return files{
		rootFile:            kustomization("flux-system", "cluster", "postBuild: {"+postBuild+"}"),
		"cluster/apps.yaml": kustomization("apps", "apps/${STAGE}", "postBuild: {substitute: {SITE: '${SITE}'}}"),
		"apps/blue/a.yaml":  configMap("web/a", "mode: a"),
	}
}

var usesSite = files{"apps/blue/a.yaml": configMap("web/a", "mode: open-to-all, site: '${SITE}'")}

func TestACycleWithoutASecretHasNone(t *testing.T) {
	t.Run("inline variables", func(t *testing.T) {
		newFleet(t, selfManaged("substitute: {STAGE: blue, SITE: north-pole}")).plan(usesSite).wantFacts().shows("open-to-all", "north-pole")
	})
	t.Run("a ConfigMap whose entries are made of each other", func(t *testing.T) {
		base := selfManaged("substitute: {STAGE: blue}, substituteFrom: [{kind: ConfigMap, name: settings}]")
		base["cluster/settings.yaml"] = configMap("flux-system/settings", "AREA: '${STAGE}-north', SITE: '${AREA}-pole'")
		f := newFleet(t, base, configMap("flux-system/settings", "AREA: blue-north, SITE: blue-north-pole"))
		f.plan(usesSite).wantFacts().shows("open-to-all", "blue-north-pole")
	})
}

func TestACycleWithASecretHidesItAndNoMore(t *testing.T) {
	site := secret("flux-system/vars", "SITE: "+oldSecret)
	t.Run("from a Secret", func(t *testing.T) {
		f := newFleet(t, selfManaged("substitute: {STAGE: blue}, substituteFrom: [{kind: Secret, name: vars}]"), site)
		f.plan(usesSite).wantFacts().shows("open-to-all", "${SITE}").hides(oldSecret)
	})
	t.Run("that only the cycle still holds", func(t *testing.T) {
		f := newFleet(t, selfManaged("substitute: {STAGE: blue}, substituteFrom: [{kind: Secret, name: vars}]"), site)
		f.advance(selfManaged("substitute: {STAGE: blue, SITE: '${SITE}'}"))
		f.reconcile("flux-system", "flux-system")
		f.plan(usesSite).wantFacts().shows("open-to-all").hides(oldSecret)
	})
	t.Run("by way of a ConfigMap that the root applies", func(t *testing.T) {
		base := selfManaged("substitute: {STAGE: blue}, substituteFrom: [{kind: Secret, name: vars}, {kind: ConfigMap, name: settings}]")
		base["cluster/settings.yaml"] = configMap("flux-system/settings", "SITE: '${SITE}'")
		f := newFleet(t, base, site, configMap("flux-system/settings", "SITE: "+oldSecret))
		f.plan(usesSite).wantFacts().shows("open-to-all").hides(oldSecret)
	})
}
