package kube_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/preflux/preflux/kube/fact"
	"github.com/preflux/preflux/kube/internal/source/git/gittest"
	"github.com/preflux/preflux/kube/internal/source/remote/remotetest"
)

const library = "Kustomization/flux-system/library"

// fromSource writes the Kustomization library, which applies the root of the source of that name.
func fromSource(kind string) string {
	return object("kustomize.toolkit.fluxcd.io/v1", "Kustomization", "flux-system/library",
		"spec: {interval: 1h, prune: true, sourceRef: {kind: "+kind+", name: library}}")
}

func serveShop(t *testing.T, options remotetest.Options) *remotetest.Server {
	t.Helper()
	server := remotetest.Start(options)
	t.Cleanup(server.Close)
	server.AddChart("shop", "1.0.0", templates(configMap("shop", "mode: a")))
	return server
}

func TestAGitRepositoryBehindAnSSHKeyIsPlanned(t *testing.T) {
	dir := gittest.New(t, gittest.Files{"b.yaml": configMap("web/b", "mode: b")}).Dir
	server, other := remotetest.StartSSH(t, dir, ""), remotetest.StartSSH(t, dir, "")
	key := func(knownHosts string) string {
		return secret("flux-system/key", fmt.Sprintf("identity: %q, known_hosts: %q", server.Identity, knownHosts))
	}
	f := newFleet(t, oneApp("").with(files{"cluster/source.yaml": gitRepository("library", server.URL, "secretRef: {name: key}")}), key(server.KnownHosts))
	f.settings.AllowedHosts = []string{other.Host}
	change := files{"cluster/library.yaml": fromSource("GitRepository")}
	f.plan(change).wantChanges("create "+library, "create ConfigMap/web/b").hides(strings.Split(server.Identity, "\n")[3])

	f.plan(files{"cluster/source.yaml": gitRepository("library", other.URL, "secretRef: {name: key}")}.with(change)).
		wantOwners("applied "+root, "unverified "+library).shows("this address is new")
	if offers := other.Offers.Load(); offers > 0 {
		t.Errorf("an address that the pull request chose was offered the key %d times", offers)
	}

	f.cluster.MustApply(t, "admin", key(other.KnownHosts))
	f.plan(change).wantOwners("applied "+root, "failed "+library).shows("known_hosts")
}

func TestAnOCIRepositoryLogsInWithItsServiceAccount(t *testing.T) {
	registry := serveShop(t, remotetest.Options{Username: "robot", Password: oldSecret, TLS: true})
	other := serveShop(t, remotetest.Options{Username: "robot", Password: newSecret})
	source := func(server *remotetest.Server) string {
		return object("source.toolkit.fluxcd.io/v1", "OCIRepository", "web/shop", fmt.Sprintf(
			"spec: {interval: 1h, url: %q, ref: {tag: 1.0.0}, serviceAccountName: puller, certSecretRef: {name: ca}}", server.Registry+"/shop"))
	}
	f := newFleet(t, oneApp("").with(files{"apps/source.yaml": source(registry)}),
		dockerConfig("web/pull", registry.Host, oldSecret), secret("web/ca", fmt.Sprintf("ca.crt: %q", registry.CA)),
		object("v1", "ServiceAccount", "web/puller", "imagePullSecrets: [{name: pull}]"))
	f.settings.AllowedHosts = []string{other.Host}
	change := files{"apps/shop.yaml": object("helm.toolkit.fluxcd.io/v2", "HelmRelease", "web/shop", "spec: {interval: 1h, chartRef: {kind: OCIRepository, name: shop}}")}
	f.plan(change).wantChanges("create "+shop, "create ConfigMap/web/shop").hides(oldSecret)

	f.plan(files{"apps/source.yaml": source(other)}.with(change)).wantOwners("applied "+apps, "unverified "+shop)
	for _, request := range other.Requests() {
		if request.Authorization != "" {
			t.Errorf("a login went to an address that the pull request chose: %v", request)
		}
	}
}

// The names under .test exist only at the proxy.

func TestASourceIsFetchedThroughItsOwnProxy(t *testing.T) {
	server := serveShop(t, remotetest.Options{})
	server.AddGit("acme/library", gittest.New(t, gittest.Files{"b.yaml": configMap("web/b", "mode: b")}).Dir)
	proxy := remotetest.StartProxy(t, server.Host)
	f := newFleet(t, oneApp(""), gitRepository("library", "http://git.test/acme/library.git", "proxySecretRef: {name: proxy}"),
		secret("flux-system/proxy", fmt.Sprintf("address: 'http://%s', username: %q, password: %q", proxy.Host, remotetest.ProxyUsername, remotetest.ProxyPassword)))
	f.plan(files{"cluster/library.yaml": fromSource("GitRepository")}).
		wantChanges("create "+library, "create ConfigMap/web/b").hides(remotetest.ProxyPassword)
}

func TestChartsAndRemoteFilesAreFetchedThroughTheEnvironmentsProxy(t *testing.T) {
	server := serveShop(t, remotetest.Options{})
	server.AddFile("b.yaml", []byte(configMap("web/b", "mode: b")))
	proxy := remotetest.StartProxy(t, server.Host)
	f := newFleet(t, oneApp(""), helmRepository("http://charts.test", ""))
	t.Setenv("HTTP_PROXY", proxy.URL("http"))
	t.Setenv("NO_PROXY", "elsewhere.test")
	f.plan(files{
		"apps/shop.yaml":          helmRelease("shop", "shop", "1.0.0", ""),
		"apps/kustomization.yaml": "resources: [a.yaml, shop.yaml, 'http://charts.test/b.yaml']",
	}).wantChanges("create "+shop, "create ConfigMap/web/shop", "create ConfigMap/web/b").hides(remotetest.ProxyPassword)
}

func TestASourceFailsWithoutTheSecretThatItNames(t *testing.T) {
	charts := serveShop(t, remotetest.Options{})
	f := newFleet(t, oneApp(""), widgets("secretName: {type: string}"))
	f.settings.AllowedHosts = []string{charts.Host}
	release := stream(helmRepository(charts.URL, "secretRef: {name: login}"), helmRelease("shop", "shop", "1.0.0", ""))
	login := secret("web/login", "username: a, password: "+oldSecret)

	f.plan(files{"apps/shop.yaml": release}).wantOwners("applied "+apps, "failed "+shop).shows("Secret/web/login")
	f.plan(files{"apps/shop.yaml": stream(release, widget("web/maker", "secretName: login"))}).wantOwners("applied "+apps, "applied "+shop)
	f.plan(files{"apps/shop.yaml": release, "apps/login.yaml": login}).wantOwners("applied "+apps, "applied "+shop)

	f.advance(files{"apps/shop.yaml": release, "apps/login.yaml": login})
	f.reconcile("flux-system", "apps")
	f.plan(files{"apps/login.yaml": ""}).wantOwners("applied "+apps, "failed "+shop).wantFacts(fact.BuildFailed)
}

func TestASourcesSecretMayComeFromAnotherNamespace(t *testing.T) {
	charts := serveShop(t, remotetest.Options{})
	f := newFleet(t, oneApp(""), secret("flux-system/login", "username: a"),
		object("v1", "Secret", "flux-system/copied", "  annotations: {reflector.v1.k8s.emberstack.com/reflection-auto-enabled: 'true'}"))
	f.settings.AllowedHosts = []string{charts.Host}
	plan := func(name string) result {
		return f.plan(files{"apps/shop.yaml": stream(helmRepository(charts.URL, "secretRef: {name: "+name+"}"), helmRelease("shop", "shop", "1.0.0", ""))})
	}
	plan("login").wantOwners("applied "+apps, "failed "+shop)
	plan("copied").wantOwners("applied "+apps, "applied "+shop)
}

func TestTheControllersFlagsHoldForCharts(t *testing.T) {
	f, charts := withCharts(t)
	controller := func(name, flag string) {
		f.cluster.MustApply(t, "admin", object("apps/v1", "Deployment", "flux-system/"+name,
			"spec: {selector: {matchLabels: {app: a}}, template: {metadata: {labels: {app: a}}, spec: {containers: [{name: manager, image: flux, args: ['"+flag+"']}]}}}"))
	}
	charts.AddChart("shop", "1.0.0", templates(configMap("shop", `address: '{{ getHostByName "db.test" }}'`)))
	change := files{"apps/shop.yaml": helmRelease("shop", "shop", "1.0.0", "")}
	f.plan(change).wantOwners("applied "+apps, "applied "+shop)

	controller("helm-controller", "--feature-gates=AllowDNSLookups=true")
	f.plan(change).wantOwners("applied "+apps, "unverified "+shop).shows("getHostByName")

	controller("source-controller", "--helm-chart-max-size=100")
	f.plan(change).wantOwners("applied "+apps, "failed "+shop).shows("limit of 100 bytes")
}

func dockerConfig(name, host, password string) string {
	return object("v1", "Secret", name, fmt.Sprintf(
		`type: kubernetes.io/dockerconfigjson
stringData: {.dockerconfigjson: '{"auths": {%q: {"username": "robot", "password": %q}}}'}`, host, password))
}
