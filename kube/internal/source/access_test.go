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
				proposed := "url: '" + hosts.Replace(urls.proposed) + "'" + withSecret
				if ref(id).Kind == "HelmRepository" {
					proposed += ", passCredentials: true"
				}
				w.propose(id, proposed)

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
	w.side[ref("Secret/new")] = w.object("Secret/new", "")
	w.addSecret("rotated", files{"username": "flux", "password": "old"})
	w.side[ref("Secret/rotated")] = w.object("Secret/rotated", "")
	for name, words := range (files{"forbidden": "may not read Secret/flux/forbidden", "new": "is not in the cluster yet", "rotated": "the change alters"}) {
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

func dockerConfig(key string) files {
	return files{".dockerconfigjson": fmt.Sprintf(`{"auths": {%q: {"username": "flux", "password": "s3cret"}}}`, key)}
}

func TestPullSecretsAreMatchedAsFluxMatchesThem(t *testing.T) {
	for _, c := range []struct {
		key             string
		artifact, chart bool
	}{
		{"HOST", true, true},
		{"https://HOST/v2/", true, true},
		{"HOST/app", true, true},
		{"HOST/other", false, true},
		{"*.0.0.1:PORT", true, false},
		{"127.0.0.1", false, false},
		{"example.com", false, false},
	} {
		t.Run(c.key, func(t *testing.T) {
			w := newWorld(t, nil, private)
			w.server.AddChart("app", "1.0.0", nil)
			w.addSecret("login", dockerConfig(strings.NewReplacer("HOST", w.server.Host, "PORT", w.server.Host[len("127.0.0.1:"):]).Replace(c.key)))
			w.addAccount("puller", "login")
			for _, by := range []string{withSecret, ", serviceAccountName: puller"} {
				w.apply("OCIRepository/o", "url: '$REGISTRY/app', ref: {tag: 1.0.0}"+by)
				if _, err := w.Artifact(t.Context(), ref("OCIRepository/o")); (err == nil) != c.artifact || err != nil && !fault.Is(err, fault.Failed) {
					t.Errorf("an OCIRepository with%s: %v", by[1:], err)
				}
			}
			w.apply("HelmRepository/h", "url: '$REGISTRY', type: oci"+withSecret)
			if _, err := w.chart(fromRepository); (err == nil) != c.chart || err != nil && !fault.Is(err, fault.Failed) {
				t.Errorf("a HelmRepository: %v", err)
			}
			for _, r := range w.server.Requests() {
				if !c.artifact && !c.chart && r.Authorization != "" {
					t.Errorf("another host's login went with %+v", r)
				}
			}
		})
	}
}

func TestInsecureOCIRepositoryTrustsAnyCertificate(t *testing.T) {
	w := newWorld(t, nil, remotetest.Options{TLS: true})
	w.server.AddChart("app", "1.0.0", nil)
	const spec = "url: '$REGISTRY/app', ref: {tag: 1.0.0}"
	w.propose("OCIRepository/o", spec)
	w.wantError("OCIRepository/o", fault.Unverified, "does not trust")
	w.propose("OCIRepository/o", spec+", insecure: true")
	treetest.WantPaths(t, w.artifact("OCIRepository/o").Files, "app/Chart.yaml")
}

func TestSSHKeyOfTheLiveSource(t *testing.T) {
	const id = "GitRepository/lib"
	dir := gittest.New(t, files{"a": "1"}).Dir
	w, server, other := newWorld(t, nil, remotetest.Options{}), remotetest.StartSSH(t, dir, ""), remotetest.StartSSH(t, dir, "")
	w.addSecret("login", files{"identity": server.Identity, "known_hosts": server.KnownHosts + "\n" + other.KnownHosts})
	w.apply(id, "ref: {branch: main}, url: '"+server.URL+"'"+withSecret)
	treetest.Want(t, w.artifact(id).Files, files{"a": "1"})

	w.propose(id, "ref: {branch: main}, url: '"+other.URL+"'"+withSecret)
	w.wantError(id, fault.Unverified, "this address is new")
	if other.Offers.Load() > 0 {
		t.Error("the key was shown at an address that the change chose")
	}

	w.propose(id, "url: '"+server.URL+"'")
	w.wantError(id, fault.Failed, "SSH address and no key")
	w.addSecret("login", files{"identity": server.Identity})
	w.apply(id, "url: '"+server.URL+"'"+withSecret)
	w.wantError(id, fault.Failed, "lacks what SSH needs")
}

func TestProxyOfTheLiveSource(t *testing.T) {
	for id, spec := range (files{"GitRepository/lib": "url: '$SERVER/acme/lib.git', ref: {branch: main}", "OCIRepository/lib": "url: '$REGISTRY/lib'"}) {
		t.Run(id, func(t *testing.T) {
			// Only the proxy gets to the server that has the content.
			w, behind := newWorld(t, nil, private), remotetest.Start(remotetest.Options{})
			defer behind.Close()
			behind.AddGit("acme/lib", gittest.New(t, files{"a": "1"}).Dir)
			behind.Push("lib", "latest", remotetest.Layer{MediaType: remotetest.FluxMediaType, Data: treetest.Archive(files{"a": "1"})})
			proxy := remotetest.StartProxy(t, behind.Host)
			w.addSecret("proxy", files{"address": "http://" + proxy.Host, "username": remotetest.ProxyUsername, "password": remotetest.ProxyPassword})
			spec += ", proxySecretRef: {name: proxy}"

			w.propose(id, spec)
			w.wantError(id, fault.Unverified, "without its proxy")
			if asked := proxy.Requests(); len(asked) > 0 {
				t.Errorf("the change chose a proxy, which got %v", asked)
			}
			w.apply(id, spec)
			treetest.Want(t, w.artifact(id).Files, files{"a": "1"})
		})
	}
}
