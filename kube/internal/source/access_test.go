package source_test

import (
	"context"
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/source/git/gittest"
	"github.com/preflux/preflux/kube/internal/source/remote/remotetest"
	"github.com/preflux/preflux/kube/internal/source/tree/treetest"
)

const (
	withSecret     = ", secretRef: {name: login}"
	fromRepository = "chart: {spec: {chart: app, sourceRef: {kind: HelmRepository, name: h}}}"
)

var (
	private = remotetest.Options{Username: "flux", Password: "s3cret"}
	login   = files{"username": "flux", "password": "s3cret"}
)

func TestLiveCredentialsAndCA(t *testing.T) {
	options := private
	options.TLS = true
	w := newWorld(t, nil, options)
	w.server.AddChart("app", "1.0.0", nil)
	w.server.AddGit("acme/lib", gittest.New(t, files{"a": "1"}).Dir)
	w.addSecret("login", login)
	w.addSecret("ca", files{"ca.crt": w.server.CA})
	w.addSecret("git", files{"username": "flux", "password": "s3cret", "caFile": w.server.CA})
	w.addSecret("docker", files{".dockerconfigjson": fmt.Sprintf(`{"auths": {"example.com": {"password": "other"}, "https://%s/v1/": {"auth": %q}}}`,
		w.server.Host, base64.StdEncoding.EncodeToString([]byte("flux:s3cret")))})

	for _, spec := range []string{"url: '$SERVER'" + withSecret, "url: '$REGISTRY', type: oci" + withSecret, "url: '$REGISTRY', type: oci, secretRef: {name: docker}"} {
		w.apply("HelmRepository/h", spec+", certSecretRef: {name: ca}")
		w.wantChart(fromRepository, "1.0.0")
	}
	w.apply("GitRepository/lib", "url: '$SERVER/acme/lib.git', ref: {branch: main}, secretRef: {name: git}")
	treetest.Want(t, w.artifact("GitRepository/lib").Files, files{"a": "1"})
}

func TestChangeCannotSteerACredential(t *testing.T) {
	for id, url := range (files{"HelmRepository/h": "http://HOST/charts", "OCIRepository/o": "oci://HOST/app", "GitRepository/g": "http://HOST/acme/lib.git"}) {
		for name, urls := range map[string]struct{ live, proposed string }{
			"a new source":   {"", url},
			"another host":   {strings.Replace(url, "HOST", "LIVE", 1), url},
			"another path":   {url + "-old", url},
			"a dropped TLS":  {"https" + url[strings.Index(url, ":"):], url},
			"a secret added": {url, url},
		} {
			t.Run(id+"/"+name, func(t *testing.T) {
				w := newWorld(t, nil, private)
				hosts := strings.NewReplacer("HOST", w.server.Host, "LIVE", "live.example.com")
				w.addSecret("login", login)
				switch live := "url: '" + hosts.Replace(urls.live) + "'"; urls.live {
				case "":
				case urls.proposed:
					w.apply(id, live)
				default:
					w.apply(id, live+withSecret)
				}
				w.propose(id, "url: '"+hosts.Replace(urls.proposed)+"', passCredentials: true"+withSecret)

				_, err := w.chart(fromRepository)
				if ref(id).Kind != "HelmRepository" {
					_, err = w.Artifact(t.Context(), ref(id))
				}
				treetest.WantError(t, err, fault.Unverified, "401")
				for _, r := range w.server.Requests() {
					if r.Authorization != "" {
						t.Errorf("the server got %+v", r)
					}
				}
			})
		}
	}
}

func TestOnlyTheLiveObjectPassesCredentialsOn(t *testing.T) {
	w, storage := newWorld(t, nil, private), remotetest.Start(private)
	defer storage.Close()
	storage.AddChart("app", "1.0.0", nil)
	w.server.List("app", "1.0.0", storage.URL+"/app-1.0.0.tgz", nil)
	w.addSecret("login", login)
	const spec = "url: '$SERVER'" + withSecret
	w.apply("HelmRepository/h", spec)
	w.propose("HelmRepository/h", spec+", passCredentials: true")
	_, err := w.chart(fromRepository)
	treetest.WantError(t, err, fault.Unverified, "another host")

	w.apply("HelmRepository/h", spec+", passCredentials: true")
	w.wantChart(fromRepository, "1.0.0")
}

func TestSecretOutOfReach(t *testing.T) {
	w := newWorld(t, nil, private)
	for name, words := range (files{"forbidden": "may not read the Secret", "absent": "is not in the cluster"}) {
		w.apply("HelmRepository/h", "url: '$SERVER', secretRef: {name: "+name+"}")
		_, err := w.chart(fromRepository)
		treetest.WantError(t, err, fault.Unverified, words)
	}
}

func TestDependencyBorrowsFromALiveHelmRepository(t *testing.T) {
	w := newWorld(t, nil, private)
	w.server.AddChart("db", "2.1.0", nil)
	w.repo.Commit(files{"charts/app/Chart.yaml": "{apiVersion: v2, name: app, version: 1.0.0, dependencies: [{name: db, version: 2.x, repository: '" + w.server.URL + "'}]}"})
	w.reload()
	w.HelmRepositories = func(context.Context, string) ([]*unstructured.Unstructured, error) {
		return ofKind(w.live, "HelmRepository"), nil
	}
	const release = "chart: {spec: {" + fromGit + "}}"
	_, err := w.chart(release)
	treetest.WantError(t, err, fault.Unverified, "dependency db")

	w.addSecret("login", login)
	w.apply("HelmRepository/any", "url: '$SERVER/'"+withSecret)
	treetest.WantPaths(t, w.wantChart(release, "1.0.0").Files, "Chart.yaml", "charts/db/Chart.yaml")
}
