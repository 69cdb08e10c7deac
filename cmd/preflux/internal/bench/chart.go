package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing/fstest"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/preflux/preflux/kube/kubetest"
)

const (
	// releasesApp names the Kustomization that holds the releases, and their namespace.
	releasesApp = "releases"
	nextChart   = "1.1.0"
)

const helmRepository = `apiVersion: source.toolkit.fluxcd.io/v1
kind: HelmRepository
metadata:
  name: charts
spec:
  interval: 1h
  url: %s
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
  namespace: releases
  labels: {name: $NAME, owner: helm, status: deployed, version: "1"}
stringData: {release: %s}
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: $NAME, namespace: releases}
status:
  observedGeneration: 1
  storageNamespace: releases
  conditions:
    - {type: Ready, status: "True", reason: InstallSucceeded, message: "", lastTransitionTime: "2026-01-01T00:00:00Z"}
  history:
    - name: $NAME
      namespace: releases
      version: 1
      status: deployed
      chartName: app
      chartVersion: $VERSION
      digest: sha256:%[2]x
      configDigest: sha256:%[2]x
      firstDeployed: "2026-01-01T00:00:00Z"
      lastDeployed: "2026-01-01T00:00:00Z"
`

const storedRelease = `{"name": "$NAME", "namespace": "releases", "version": 1, "info": {"status": "deployed"},
"chart": {"metadata": {"name": "app", "version": "$VERSION"}}, "apply_method": "ssa", "manifest": %q}`

func releaseName(i int) string { return fmt.Sprintf("release-%02d", i) }

func (f fleet) releaseFiles(chartURL string) map[string]string {
	manifests := map[string]string{
		"namespace.yaml":  manifest(namespace, releasesApp, ""),
		"repository.yaml": fmt.Sprintf(helmRepository, chartURL),
	}
	for i := range f.releases {
		manifests[releaseName(i)+".yaml"] = manifest(helmRelease, releaseName(i), baseVersion)
	}
	files := map[string]string{}
	addFolder(files, appPath(releasesApp), manifests, "namespace: "+releasesApp+"\n")
	return files
}

// bumpChart changes every HelmRelease, and through the chart every release's Deployment.
func (f fleet) bumpChart() edit {
	files := map[string]string{}
	for i := range f.releases {
		files[appPath(releasesApp)+"/"+releaseName(i)+".yaml"] = manifest(helmRelease, releaseName(i), nextChart)
	}
	return edit{files, 2 * f.releases, nextChart}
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
func install(ctx context.Context, cluster *kubetest.Cluster, name string) error {
	rendered := chartManifests(name, baseVersion)
	objects, err := kubetest.Objects(rendered)
	if err != nil {
		return err
	}
	for _, obj := range objects {
		obj.SetNamespace(releasesApp)
		obj.SetAnnotations(labels.Set{"meta.helm.sh/release-name": name, "meta.helm.sh/release-namespace": releasesApp})
		obj.SetLabels(labels.Set{
			"app.kubernetes.io/managed-by": "Helm", "helm.toolkit.fluxcd.io/name": name, "helm.toolkit.fluxcd.io/namespace": releasesApp,
		})
	}
	if err := cluster.ApplyObjects(ctx, "helm-controller", objects...); err != nil {
		return err
	}
	stored := base64.StdEncoding.EncodeToString(fmt.Appendf(nil, manifest(storedRelease, name, baseVersion), rendered))
	return cluster.Apply(ctx, "helm-controller", fmt.Sprintf(manifest(installed, name, baseVersion), stored, sha256.Sum256(nil)))
}

// A chartServer is a Helm repository that counts its downloads.
type chartServer struct {
	files map[string][]byte

	mu      sync.Mutex
	fetches map[string]int
}

func newChartServer() (*chartServer, error) {
	s := &chartServer{files: map[string][]byte{}, fetches: map[string]int{}}
	index := "apiVersion: v1\nentries:\n  app:\n"
	for _, version := range []string{baseVersion, nextChart} {
		archive, err := packageChart(version)
		if err != nil {
			return nil, err
		}
		s.files[archiveName(version)] = archive
		index += fmt.Sprintf("    - {apiVersion: v2, name: app, version: %s, digest: \"%x\", urls: [%s]}\n", version, sha256.Sum256(archive), archiveName(version))
	}
	s.files["index.yaml"] = []byte(index)
	return s, nil
}

func archiveName(version string) string { return "app-" + version + ".tgz" }

func packageChart(version string) ([]byte, error) {
	var packed bytes.Buffer
	zipped := gzip.NewWriter(&packed)
	archive := tar.NewWriter(zipped)
	err := errors.Join(archive.AddFS(fstest.MapFS{
		"app/Chart.yaml":         {Data: []byte("apiVersion: v2\nname: app\nversion: " + version + "\n")},
		"app/templates/app.yaml": {Data: []byte(chartManifests("{{ .Release.Name }}", "{{ .Chart.Version }}"))},
	}), archive.Close(), zipped.Close())
	return packed.Bytes(), err
}

func (s *chartServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	name := strings.TrimPrefix(r.URL.Path, "/")
	content, ok := s.files[name]
	if !ok {
		http.NotFound(w, r)
		return
	}
	s.mu.Lock()
	s.fetches[name]++
	s.mu.Unlock()
	_, _ = w.Write(content) // A client that hangs up reports that itself.
}

// mostFetches returns how often the most fetched version was fetched since the last call.
func (s *chartServer) mostFetches() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	most := max(s.fetches[archiveName(baseVersion)], s.fetches[archiveName(nextChart)])
	clear(s.fetches)
	return most
}
