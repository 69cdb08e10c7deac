package main

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/preflux/preflux/kube/kubetest"
)

const helmRepository = `apiVersion: source.toolkit.fluxcd.io/v1
kind: HelmRepository
metadata:
  name: charts
spec:
  interval: 1h
  url: http://$SERVER/$NAME
`

const helmRelease = `apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  name: $NAME
spec:
  interval: 1h
  chart:
    spec:
      chart: app
      version: $VERSION
      sourceRef:
        kind: HelmRepository
        name: charts
`

// installed is what helm-controller records of a release without values. It takes the storage Secret's content.
const installed = `apiVersion: v1
kind: Secret
type: helm.sh/release.v1
metadata:
  name: sh.helm.release.v1.$NAME.v1
  namespace: $SPACE
  labels: {name: $NAME, owner: helm, status: deployed, version: "1"}
stringData: {release: %s}
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: $NAME, namespace: $SPACE}
status:
  observedGeneration: 1
  storageNamespace: $SPACE
  conditions:
    - {type: Ready, status: "True", reason: InstallSucceeded, message: "", lastTransitionTime: "2026-01-01T00:00:00Z"}
  history:
    - name: $NAME
      namespace: $SPACE
      version: 1
      status: deployed
      chartName: app
      chartVersion: $VERSION
      digest: sha256:%[2]x
      configDigest: sha256:%[2]x
      firstDeployed: "2026-01-01T00:00:00Z"
      lastDeployed: "2026-01-01T00:00:00Z"
`

const storedRelease = `{"name": "$NAME", "namespace": "$SPACE", "version": 1, "info": {"status": "deployed"},
"chart": {"metadata": {"name": "app", "version": "$VERSION"}}, "apply_method": "ssa", "manifest": %q}`

func releaseName(i int) string { return fmt.Sprintf("release-%03d", i) }

func (f fleet) release(i int, version string) string {
	text := manifest(helmRelease, releaseName(i), version)
	if f.replacesCRDs {
		text += "  upgrade:\n    crds: CreateReplace\n"
	}
	return text
}

// bumpChart changes some HelmReleases, and through the chart each one's Deployment, or all of a large chart's objects.
func (f fleet) bumpChart(first, count int, version string) edit {
	files := map[string]string{}
	for n := range count {
		i := (first + n) % f.releases
		files[appPath(appName(i%f.apps))+"/"+releaseName(i)+".yaml"] = f.release(i, version)
	}
	updates := 2
	if f.largeChart {
		updates = 1 + len(f.chartManifests("", version))
	}
	if f.replacesCRDs {
		updates += largeCRDs
	}
	return edit{files, updates * count, version}
}

// chartManifests returns what the chart renders, or with template actions for arguments, its templates.
func (f fleet) chartManifests(release, version string) (manifests []string) {
	if f.largeChart {
		return largeManifests(release, version)
	}
	for _, part := range parts {
		manifests = append(manifests, manifest(part.template, release, version))
	}
	return manifests
}

// publish adds a version of the fleet's chart.
func (l *lab) publish(version string) error {
	files := map[string]string{"Chart.yaml": "apiVersion: v2\nname: app\nversion: " + version + "\n"}
	for i, text := range l.fleet.chartManifests("{{ .Release.Name }}", "{{ .Chart.Version }}") {
		files[fmt.Sprintf("templates/%03d.yaml", i)] = text
	}
	if l.fleet.largeChart {
		files["values.yaml"] = largeValues()
		for name, text := range crdFiles(version) {
			files["crds/"+name] = text
		}
	}
	return l.charts.publish(version, l.filled(files))
}

// install plays helm-controller for one release.
func (l *lab) install(ctx context.Context, release int) error {
	name, space := releaseName(release), appName(release%l.fleet.apps)
	fill := func(template string) string {
		return strings.ReplaceAll(manifest(template, name, baseVersion), "$SPACE", space)
	}
	rendered := l.charts.fill(strings.Join(l.fleet.chartManifests(name, baseVersion), "---\n"))
	objects, err := kubetest.Objects(rendered)
	if err != nil {
		return err
	}
	origin := labels.Set{"helm.toolkit.fluxcd.io/name": name, "helm.toolkit.fluxcd.io/namespace": space}
	for _, obj := range objects {
		obj.SetNamespace(space)
		obj.SetAnnotations(labels.Set{"meta.helm.sh/release-name": name, "meta.helm.sh/release-namespace": space})
		obj.SetLabels(labels.Merge(labels.Merge(obj.GetLabels(), origin), labels.Set{"app.kubernetes.io/managed-by": "Helm"}))
	}
	if l.fleet.largeChart {
		definitions, err := kubetest.Objects(strings.Join(slices.Collect(maps.Values(crdFiles(baseVersion))), "---\n"))
		if err != nil {
			return err
		}
		for _, obj := range definitions {
			obj.SetLabels(origin)
		}
		objects = append(objects, definitions...)
	}
	if err := l.cluster.ApplyObjects(ctx, "helm-controller", objects...); err != nil {
		return err
	}
	var packed bytes.Buffer
	zipped := gzip.NewWriter(&packed)
	_, err = fmt.Fprintf(zipped, fill(storedRelease), rendered)
	if err = errors.Join(err, zipped.Close()); err != nil {
		return err
	}
	stored := base64.StdEncoding.EncodeToString(packed.Bytes())
	return l.cluster.Apply(ctx, "helm-controller", fmt.Sprintf(fill(installed), stored, sha256.Sum256(nil)))
}
