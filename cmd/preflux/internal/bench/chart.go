package main

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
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

// bumpChart changes some HelmReleases, and through the chart each one's Deployment.
func (f fleet) bumpChart(first, count int, version string) edit {
	files := map[string]string{}
	for n := range count {
		i := (first + n) % f.releases
		files[appPath(appName(i%f.apps))+"/"+releaseName(i)+".yaml"] = manifest(helmRelease, releaseName(i), version)
	}
	return edit{files, 2 * count, version}
}

// chartManifests returns what the chart renders, or with template actions for arguments, its template.
func chartManifests(release, version string) string {
	var text strings.Builder
	for _, part := range parts {
		text.WriteString("---\n" + manifest(part.template, release, version))
	}
	return text.String()
}

// install plays helm-controller for one release.
func (l *lab) install(ctx context.Context, release int) error {
	name, space := releaseName(release), appName(release%l.fleet.apps)
	fill := func(template string) string {
		return strings.ReplaceAll(manifest(template, name, baseVersion), "$SPACE", space)
	}
	rendered := l.charts.fill(chartManifests(name, baseVersion))
	objects, err := kubetest.Objects(rendered)
	if err != nil {
		return err
	}
	for _, obj := range objects {
		obj.SetNamespace(space)
		obj.SetAnnotations(labels.Set{"meta.helm.sh/release-name": name, "meta.helm.sh/release-namespace": space})
		obj.SetLabels(labels.Set{
			"app.kubernetes.io/managed-by": "Helm", "helm.toolkit.fluxcd.io/name": name, "helm.toolkit.fluxcd.io/namespace": space,
		})
	}
	if err := l.cluster.ApplyObjects(ctx, "helm-controller", objects...); err != nil {
		return err
	}
	stored := base64.StdEncoding.EncodeToString(fmt.Appendf(nil, fill(storedRelease), rendered))
	return l.cluster.Apply(ctx, "helm-controller", fmt.Sprintf(fill(installed), stored, sha256.Sum256(nil)))
}
