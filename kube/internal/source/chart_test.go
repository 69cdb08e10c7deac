package source_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/source/chart"
	"github.com/preflux/preflux/kube/internal/source/remote/remotetest"
	"github.com/preflux/preflux/kube/internal/source/tree/treetest"
)

const fromGit = "chart: ./charts/app, sourceRef: {kind: GitRepository, name: fleet}"

var gitChart = files{
	"charts/app/Chart.yaml":  "{apiVersion: v2, name: app, version: 1.0.0, dependencies: [{name: lib, version: 1.x, repository: 'file://../lib'}]}",
	"charts/app/values.yaml": "a: 1",
	"charts/lib/Chart.yaml":  "{apiVersion: v2, name: lib, version: 1.0.0}",
	"values/prod.yaml":       "b: 2",
}

func (w *world) chart(release string) (*chart.Chart, error) {
	return w.Chart(w.t.Context(), w.object("HelmRelease/web", release))
}

func (w *world) wantChart(release, version string) *chart.Chart {
	w.t.Helper()
	c, err := w.chart(release)
	if err != nil {
		w.t.Fatal(err)
	}
	if c.Name != "app" || c.Version != version {
		w.t.Errorf("{%s} gave %s %s, want app %s", release, c.Name, c.Version, version)
	}
	return c
}

func TestChartInThisRepository(t *testing.T) {
	w := newWorld(t, gitChart, remotetest.Options{})
	c := w.wantChart("chart: {spec: {"+fromGit+"}}", "1.0.0")
	treetest.WantPaths(t, c.Files, "Chart.yaml", "values.yaml", "charts/lib/Chart.yaml")
	if c.Dir != "charts/app" || c.RevisionVersioned {
		t.Errorf("got %+v", c)
	}

	const spec = fromGit + ", reconcileStrategy: Revision, valuesFiles: [charts/app/values.yaml, ./values/prod.yaml]"
	w.apply("HelmChart/own", spec).SetGeneration(3)
	const release = "chartRef: {kind: HelmChart, name: own}"
	c = w.wantChart(release, "1.0.0+"+w.Commit[:12]+".3")
	if values := treetest.Read(t, c.Files)["values.yaml"]; values != "a: 1\nb: 2\n" || !c.RevisionVersioned {
		t.Errorf("got %+v with values %q", c, values)
	}
	from, paths, err := w.ChartFolder(t.Context(), w.object("HelmRelease/web", release))
	if want := []string{"charts/app", "charts/lib", "charts/app/values.yaml", "values/prod.yaml"}; from != ref("GitRepository/fleet") || !slices.Equal(paths, want) || err != nil {
		t.Errorf("ChartFolder gave %v, %v, %v, want the paths %v", from, paths, err, want)
	}
}

func TestValuesFilesAddTheHelmChartsGeneration(t *testing.T) {
	w := newWorld(t, nil, remotetest.Options{})
	w.server.AddChart("app", "1.0.0", files{"values.yaml": "a: 1", "prod.yaml": "b: 2"})
	w.apply("HelmRepository/h", "url: '$SERVER'")
	const spec = "chart: app, sourceRef: {kind: HelmRepository, name: h}, "
	const release = "interval: 1h, chart: {spec: {" + spec + "valuesFiles: [prod.yaml]}}"
	if values := treetest.Read(t, w.wantChart(release, "1.0.0+1").Files)["values.yaml"]; values != "b: 2\n" {
		t.Errorf("got the values %q", values)
	}
	w.apply("HelmChart/flux-web", spec+"valuesFiles: [prod.yaml], interval: 1h0m0s, version: '*', reconcileStrategy: ChartVersion").SetGeneration(4)
	w.wantChart(release, "1.0.0+4")
	w.wantChart(strings.Replace(release, "prod.yaml", "values.yaml, prod.yaml", 1), "1.0.0+5")
}

func TestChartRefToOCIRepository(t *testing.T) {
	w := newWorld(t, nil, remotetest.Options{})
	digest := w.server.AddChart("app", "1.0.0", files{"files/logo.png": ""})
	const release = "chartRef: {kind: OCIRepository, name: o}"
	tracked := "1.0.0+" + strings.TrimPrefix(digest, "sha256:")[:12]
	for _, selector := range []string{"tag: 1.0.0", "semver: 1.x", "digest: '" + digest + "'"} {
		w.propose("OCIRepository/o", "url: '$REGISTRY/app', ref: {"+selector+"}")
		treetest.WantPaths(t, w.wantChart(release, tracked).Files, "Chart.yaml")
	}
	w.propose("OCIRepository/o", "url: '$REGISTRY/app', ref: {tag: 1.0.0}, layerSelector: {operation: copy, mediaType: "+remotetest.ChartMediaType+"}")
	w.DigestTracking = false
	treetest.WantPaths(t, w.wantChart(release, "1.0.0").Files, "Chart.yaml", "files/logo.png")
	if got := w.server.Downloads(); got != 1 {
		t.Errorf("%d downloads, want 1", got)
	}

	w.server.AddChart("app", "2.0.0", files{"Chart.yaml": "{apiVersion: v2, name: app, version: 1.0.0}"})
	w.propose("OCIRepository/o", "url: '$REGISTRY/app', ref: {tag: 2.0.0}")
	_, err := w.chart(release)
	treetest.WantError(t, err, fault.Failed, "the tag 2.0.0 holds version 1.0.0")
}

func TestChartRefToGeneratedArtifact(t *testing.T) {
	w := newWorld(t, gitChart, remotetest.Options{})
	const release = "chartRef: {kind: ExternalArtifact, name: out}"
	version := func(change files) string {
		w.repo.Commit(change)
		w.reload()
		c, err := w.chart(release)
		if err != nil || c.Dir != "charts/app" || !c.RevisionVersioned {
			t.Fatalf("got %+v, %v", c, err)
		}
		return c.Version
	}
	w.generate(`{from: "@repo/charts/app", to: "@artifact/"}`)
	first, unrelated, edited := version(nil), version(files{"other": ""}), version(files{"charts/app/values.yaml": "a: 2"})
	if first != unrelated || first == edited {
		t.Errorf("got the versions %s, %s and %s, want only the last to differ", first, unrelated, edited)
	}
	w.propose("ArtifactGenerator/g", fromFleet+`artifacts: [{name: out, revision: "@repo", copy: [{from: "@repo/charts/app", to: "@artifact/"}]}]`)
	w.wantChart(release, "1.0.0+"+w.Commit[:12])
}

func TestReleasesWithoutAChart(t *testing.T) {
	w := newWorld(t, nil, remotetest.Options{})
	w.apply("HelmRepository/untyped", "url: '$REGISTRY'")
	for release, words := range (files{
		"": "names no chart",
		"chartRef: {kind: HelmChart, name: absent}":                                     "HelmChart/flux/absent: the source does not exist",
		"chartRef: {kind: OCIRepository, name: o, namespace: other}":                    "OCIRepository/other/o: the source does not exist",
		"chart: {spec: {" + fromGit + "}}":                                              `no chart at "charts/app"`,
		"chart: {spec: {chart: app, sourceRef: {kind: HelmRepository, name: untyped}}}": "type and URL disagree",
	}) {
		_, err := w.chart(release)
		treetest.WantError(t, err, fault.Failed, words)
	}
}
