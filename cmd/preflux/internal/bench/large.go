package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
)

// The large chart is modelled on kube-prometheus-stack, whose operator the CRDs are modelled on.
const (
	largeCRDs = 10

	dashboards, dashboardPanels = 28, 170
	ruleFiles, rulesPerFile     = 35, 55
	largeChartParts             = 12
	largeChartValues            = 2000
)

// crdFiles returns ten CRDs of 400 kB each, by their file's name. One field is named after the version.
func crdFiles(version string) map[string]string {
	var fields, groups strings.Builder
	for n := range 60 {
		fmt.Fprintf(&fields, `"field%d":{"type":"string","description":%q},`, n, strings.Repeat(fmt.Sprintf("Setting %d. ", n), 8))
	}
	for n := range 48 {
		fmt.Fprintf(&groups, `"group%d":{"type":"object","properties":{%s"name":{"type":"string"}}},`, n, &fields)
	}
	files := map[string]string{}
	for n := range largeCRDs {
		files[fmt.Sprintf("crd-%d.yaml", n)] = fmt.Sprintf(definition, n, &groups, version)
	}
	return files
}

const definition = `apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: kind%[1]ds.example.com
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Kind%[1]d, plural: kind%[1]ds}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema: {"type":"object","properties":{%[2]s"since%[3]s":{"type":"string"}}}
`

// bumpCRDs changes each of the first app's CRDs.
func bumpCRDs(version string) edit {
	files := map[string]string{}
	for name, text := range crdFiles(version) {
		files[appPath(appName(0))+"/"+name] = text
	}
	return edit{files, largeCRDs, version}
}

// largeManifests returns the large chart's manifests, each of which has the version in a label.
func largeManifests(release, version string) (manifests []string) {
	for n := range largeChartParts {
		for _, part := range parts {
			manifests = append(manifests, manifest(part.template, fmt.Sprint(release, "-part-", n), version))
		}
	}
	dice := rand.New(rand.NewPCG(1, 2))
	addTexts := func(name string, count, lines int) {
		for n := range count {
			var text strings.Builder
			text.WriteString(manifest(configMap, fmt.Sprint(release, "-", name, "-", n), version) + "  content: |\n")
			for id := range lines {
				fmt.Fprintf(&text, queryLine, id, dice.IntN(24), dice.IntN(1000))
			}
			manifests = append(manifests, text.String())
		}
	}
	addTexts("dashboard", dashboards, dashboardPanels)
	addTexts("rules", ruleFiles, rulesPerFile)
	for i, text := range manifests {
		manifests[i] = strings.Replace(text, "metadata:\n", "metadata:\n  labels:\n    chart: app-"+version+"\n", 1)
	}
	return manifests
}

const queryLine = `    {"id": %d, "type": "timeseries", "width": %d, "datasource": "prometheus", "expr": "sum(rate(container_metric_%d_total[5m])) by (pod)"}` + "\n"

// largeValues returns a values file of about 200 kB, which is mostly comments.
func largeValues() string {
	var text strings.Builder
	for n := range largeChartValues {
		fmt.Fprintf(&text, "## Setting %d of the stack. See the operator's manual for the values that it takes.\nsetting%[1]d: {}\n", n)
	}
	return text.String()
}

// crdsOnClusters compares the memory for a change to the CRDs on many clusters with that on one.
func (b *bench) crdsOnClusters(ctx context.Context, l *lab) ([]line, error) {
	one, err := l.peakOf(ctx, 1, bumpCRDs(l.newVersion()))
	if err != nil {
		return nil, err
	}
	many, err := l.peakOf(ctx, b.clusters, bumpCRDs(l.newVersion()))
	if err != nil {
		return nil, err
	}
	return []line{{
		work:     fmt.Sprintf("Peak memory, a change to 4 MB of CRDs on %d clusters", b.clusters),
		measured: fmt.Sprintf("%d MiB (%s)", many/mebibyte, times(float64(many)/float64(one))),
		beside:   fmt.Sprintf("on one cluster: %d MiB", one/mebibyte),
		target:   "at most 3 ×",
		met:      many <= 3*one,
	}}, nil
}

// largeChartOnClusters has as many pull requests bump the large chart as the service plans at once.
func (b *bench) largeChartOnClusters(ctx context.Context, l *lab) ([]line, error) {
	edits := make([]edit, 4)
	for i := range edits {
		edits[i] = l.fleet.bumpChart(0, 1, l.newVersion())
		if err := l.publish(edits[i].version); err != nil {
			return nil, err
		}
	}
	peak, err := l.peakOf(ctx, b.clusters, edits...)
	if err != nil {
		return nil, err
	}
	return []line{{
		work:     fmt.Sprintf("Peak memory, a bump of a large chart on %d clusters, %d at once", b.clusters, len(edits)),
		measured: fmt.Sprintf("%d MiB", peak/mebibyte),
		target:   "under 2 GiB",
		met:      peak < 2<<30,
	}}, nil
}

// peakOf returns the most memory that a new service takes to check some edits at once, each on so many clusters.
func (l *lab) peakOf(ctx context.Context, clusters int, edits ...edit) (int, error) {
	s, err := l.start(ctx, serving{clusters: clusters})
	if err != nil {
		return 0, err
	}
	defer s.stop()
	watched := watchPeak(s.cmd.Process.Pid)
	_, err = s.checkAll(ctx, edits)
	peak, peakErr := watched()
	return peak, errors.Join(err, peakErr)
}
