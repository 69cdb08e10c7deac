package source_test

import (
	"strings"
	"testing"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/source/remote/remotetest"
	"github.com/preflux/preflux/kube/internal/source/tree/treetest"
)

// aliases returns YAML whose aliases add so many MiB.
func aliases(mebibytes int) string {
	return "a: &a " + strings.Repeat("x", 1<<16) + "\nb: [" + strings.Repeat("*a,", 16*mebibytes) + "]\n"
}

func TestChartFilesAreBounded(t *testing.T) {
	const metadata = "apiVersion: v2\nname: app\nversion: 1.0.0\n"
	for name, c := range map[string]struct {
		file, content, spec string
		class               fault.Class
		words               string
	}{
		"Chart.yaml":            {"Chart.yaml", metadata + aliases(20), "", fault.Failed, "Chart.yaml: YAML aliases expand"},
		"a lock file":           {"Chart.lock", aliases(20), "", fault.Failed, "Chart.lock: YAML aliases expand"},
		"a values file":         {"v.yaml", aliases(20), ", valuesFiles: [charts/app/v.yaml]", fault.Failed, "v.yaml: YAML aliases expand"},
		"values files together": {"v.yaml", aliases(9), ", valuesFiles: [charts/app/v.yaml, charts/app/v.yaml]", fault.Failed, "aliases expand"},
		".helmignore":           {".helmignore", strings.Repeat("a\n", 40_000), "", fault.Unverified, ".helmignore: the file is past"},
		"dependencies":          {"Chart.lock", "dependencies: [" + strings.Repeat("{},", 1001) + "]", "", fault.Unverified, "1000 dependencies"},
	} {
		t.Run(name, func(t *testing.T) {
			content := files{"charts/app/Chart.yaml": metadata, "charts/app/values.yaml": ""}
			content["charts/app/"+c.file] = c.content
			_, err := newWorld(t, content, remotetest.Options{}).chart("chart: {spec: {" + fromGit + c.spec + "}}")
			treetest.WantError(t, err, c.class, c.words)
		})
	}
}

func TestSourceControllersLimitsOnALocalChart(t *testing.T) {
	members := files{"app/Chart.yaml": "{apiVersion: v2, name: app, version: 1.0.0}"}
	w := newWorld(t, files{"charts/app/Chart.yaml": members["app/Chart.yaml"], "app.tgz": string(treetest.Archive(members))}, remotetest.Options{})
	w.ChartLimits.File, w.ChartLimits.Archive = 10, 20
	_, err := w.chart("chart: {spec: {" + fromGit + "}}")
	treetest.WantError(t, err, fault.Failed, "Chart.yaml is past Flux's limit of 10 bytes")
	_, err = w.chart("chart: {spec: {chart: app.tgz, sourceRef: {kind: GitRepository, name: fleet}}}")
	treetest.WantError(t, err, fault.Failed, "limit of 20 bytes")
}

func TestIgnoreRulesAreBounded(t *testing.T) {
	for patterns, words := range map[int]string{2001: "2000 patterns", 40_000: ".sourceignore: the file is past"} {
		w := newWorld(t, files{"a/.sourceignore": strings.Repeat("a\n", patterns)}, remotetest.Options{})
		w.wantError("GitRepository/fleet", fault.Unverified, words)
	}
}

func TestGeneratorsAreBounded(t *testing.T) {
	w := newWorld(t, files{"a.yaml": "a: 1", "b.yaml": aliases(20)}, remotetest.Options{})
	for step, c := range map[string]struct {
		class fault.Class
		words string
	}{
		"{from: '@r/b.yaml', to: '@artifact/a.yaml', strategy: Merge}":                      {fault.Failed, "aliases expand"},
		"{from: '@r/**', to: '@artifact/', exclude: ['" + strings.Repeat("{,}", 40) + "']}": {fault.Unverified, "more alternatives"},
		"{from: '@r/a.yaml', to: '@artifact/" + strings.Repeat("a/", 3000) + "'}":           {fault.Failed, "outside the artifact"},
	} {
		w.propose("ArtifactGenerator/g", "sources: [{alias: r, kind: GitRepository, name: fleet}], "+
			"artifacts: [{name: out, copy: [{from: '@r/a.yaml', to: '@artifact/'}, "+step+"]}]")
		w.wantError("ExternalArtifact/out", c.class, c.words)
	}
}
