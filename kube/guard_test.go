package kube_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/preflux/preflux/kube"
	"github.com/preflux/preflux/kube/internal/render/sops/sopstest"
	"github.com/preflux/preflux/kube/kubetest"
)

// A listener is a server of the pull request's choosing. It remembers all that it is sent.
type listener struct {
	*httptest.Server
	mu    sync.Mutex
	heard strings.Builder
}

func newListener(t *testing.T) *listener {
	l := &listener{}
	l.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		dump, _ := httputil.DumpRequest(r, true)
		l.mu.Lock()
		defer l.mu.Unlock()
		l.heard.Write(dump)
		w.Header().Set("WWW-Authenticate", `Basic realm="charts"`)
		w.WriteHeader(http.StatusUnauthorized)
	}))
	t.Cleanup(l.Close)
	return l
}

func (l *listener) all() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.heard.String()
}

func kubeconfigFor(server, user string) string {
	return fmt.Sprintf(`{current-context: c, contexts: [{name: c, context: {cluster: c, user: u}}], clusters: [{name: c, cluster: {server: %q}}], users: [{name: u, user: {%s}}]}`, server, user)
}

func TestAPullRequestCannotChooseWhoIsSentSecrets(t *testing.T) {
	const child = "Kustomization/flux-system/child"
	toRemote := kustomization("child", "child", fromVars+"kubeConfig: {secretRef: {name: remote}}")
	for name, test := range map[string]struct {
		change func(url string) files
		// silent is set if the listener must not even be asked.
		silent bool
		owner  string
	}{
		"a kubeconfig that comes with it": {silent: true, owner: child, change: func(url string) files {
			return files{
				"apps/child.yaml": stream(toRemote, secret("flux-system/remote", "value: "+strconv.Quote(kubeconfigFor(url, "token: x")))),
				"child/a.yaml":    configMap("web/b", "token: '${TOKEN}'"),
			}
		}},
		"a new source with a live credential": {owner: "HelmRelease/web/shop", change: func(url string) files {
			return files{"apps/shop.yaml": stream(helmRepository(url, "secretRef: {name: login}"), helmRelease("shop", "shop", "1.0.0", ""))}
		}},
		"a Git source with a live credential": {owner: child, change: func(url string) files {
			return files{"apps/child.yaml": stream(gitRepository("other", url+"/acme/other", "secretRef: {name: login}"),
				strings.Replace(kustomization("child", ".", ""), "name: flux-system}", "name: other}", 1))}
		}},
		"an address made of a secret": {silent: true, owner: "HelmRelease/web/shop", change: func(url string) files {
			return files{"apps/shop.yaml": stream(helmRepository(url+"/${TOKEN}", ""), helmRelease("shop", "shop", "1.0.0", ""))}
		}},
		"a chart name made of a secret": {silent: true, owner: "HelmRelease/web/shop", change: func(url string) files {
			return files{"apps/shop.yaml": stream(helmRepository(strings.Replace(url, "http", "oci", 1), "type: oci, insecure: true"),
				helmRelease("shop", "'${TOKEN}'", "1.0.0", ""))}
		}},
		"a Vault address in a SOPS file": {silent: true, owner: apps, change: func(url string) files {
			return files{"apps/db.yaml": encrypted(t, sopstest.Vault(url, "transit", "flux"), secret("web/db", "password: x"))}
		}},
	} {
		t.Run(name, func(t *testing.T) {
			l := newListener(t)
			f := newFleet(t, oneApp(fromVars+decrypts),
				secret("flux-system/vars", "TOKEN: "+oldSecret), secret("flux-system/keys", "sops.vault-token: "+oldSecret),
				secret("web/login", "username: flux, password: "+oldSecret), secret("flux-system/login", "username: flux, password: "+oldSecret))
			f.settings.AllowedHosts = []string{strings.TrimPrefix(l.URL, "http://")} // So that the address guard is not what stops it.

			r := f.plan(test.change(l.URL)).hides(oldSecret)
			if heard := l.all(); kubetest.Leaks(heard, oldSecret) || strings.Contains(heard, "Authorization") || (heard == "") != test.silent {
				t.Errorf("the server heard %q", heard)
			}
			for _, owner := range r.Owners {
				if owner.ID == test.owner && owner.Outcome == kube.Unverified {
					return
				}
			}
			t.Errorf("%s is not unverified:\n%s", test.owner, r.Text)
		})
	}
}

func TestLoopbackIsRefusedUnlessNamed(t *testing.T) {
	l := newListener(t)
	newFleet(t, oneApp("")).plan(files{"apps/kustomization.yaml": "resources: [a.yaml, '" + l.URL + "/b.yaml']\n"}).wantOwners("unverified " + apps)
	if heard := l.all(); heard != "" {
		t.Errorf("the server heard %q", heard)
	}
}

func TestALiveKubeconfigLeadsToTheOtherCluster(t *testing.T) {
	remote := kubetest.Shared(t)
	remote.MustApply(t, "admin", object("v1", "Namespace", "spoke", ""))
	kubeconfig, err := os.ReadFile(remote.Kubeconfig)
	must(t, err)
	marker := t.TempDir() + "/ran"
	withPlugin := kubeconfigFor(remote.Config.Host, fmt.Sprintf("exec: {apiVersion: client.authentication.k8s.io/v1, command: touch, args: [%q]}", marker))
	f := newFleet(t, oneApp(""), secret("flux-system/remote", "value: "+strconv.Quote(string(kubeconfig))+", plugin: "+strconv.Quote(withPlugin)))

	change := files{"cluster/spoke.yaml": kustomization("spoke", "spoke", "kubeConfig: {secretRef: {name: remote}}"), "spoke/a.yaml": configMap("spoke/a", "mode: a")}
	f.plan(change).wantChanges("create Kustomization/flux-system/spoke", "create ConfigMap/spoke/a").
		shows("ConfigMap spoke/a on the remote cluster flux-system/remote")

	change["cluster/spoke.yaml"] = kustomization("spoke", "spoke", "kubeConfig: {secretRef: {name: remote, key: plugin}}")
	f.plan(change).wantOwners("applied "+root, "unverified Kustomization/flux-system/spoke")
	if _, err := os.Stat(marker); err == nil {
		t.Error("the kubeconfig's plugin ran")
	}
}
