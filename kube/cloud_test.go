package kube_test

import (
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/preflux/preflux/checks"
	"github.com/preflux/preflux/kube"
	"github.com/preflux/preflux/kube/internal/cloud/cloudtest"
	"github.com/preflux/preflux/kube/internal/render/sops/sopstest"
	"github.com/preflux/preflux/kube/internal/source/remote/remotetest"
)

// inCloud puts the fleet's cluster behind a front that takes a cloud's tokens for the user reviewer, who is an administrator.
func (f *fleet) inCloud() *cloudtest.Cloud {
	config, err := clientcmd.BuildConfigFromFlags("", f.cluster.Kubeconfig)
	must(f.t, err)
	config.Impersonate = rest.ImpersonationConfig{UserName: "reviewer", Groups: []string{"system:masters"}}
	server, err := url.Parse(config.Host)
	must(f.t, err)
	proxy := httputil.NewSingleHostReverseProxy(server)
	proxy.Transport, err = rest.TransportFor(config)
	must(f.t, err)
	played := &cloudtest.Cloud{Lifetime: time.Hour}
	front := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !played.Issued(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")) {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		r.Header.Del("Authorization")
		proxy.ServeHTTP(w, r)
	}))
	f.t.Cleanup(front.Close)
	played.URL, played.CA = front.URL, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: front.Certificate().Raw})
	return played
}

func TestACloudsClusterIsReachedWithTheWorkloadIdentity(t *testing.T) {
	f := newFleet(t, oneApp(""))
	played, request := f.inCloud(), f.propose(files{"apps/a.yaml": configMap("web/a", "mode: b")})
	planner := func(settings kube.Settings) *kube.Planner {
		p := newPlanner(t, settings)
		played.Serve(t, p.Identity())
		return p
	}
	for provider, name := range cloudtest.Clusters {
		request.Clusters = []kube.Cluster{{Cloud: kube.CloudCluster{Provider: provider, Name: name}}}
		p := planner(kube.Settings{})
		played.Refusal = errors.New("the role may not be assumed")
		if r := tryToPlan(t, p, request); !r.Temporary || !strings.Contains(r.Err, provider+" identity gives no login") || !strings.Contains(r.Err, "may not be assumed") {
			t.Errorf("%s refuses, and the error is %q", provider, r.Err)
		}
		played.Refusal = nil
		if r := planWith(t, p, request).wantChanges("update ConfigMap/web/a"); r.Name != "production" {
			t.Errorf("the cluster of %s is named %q", provider, r.Name)
		}
		if r := tryToPlan(t, planner(kube.Settings{RequireGuard: true}), request); !strings.Contains(r.Err, "without its write guard") || !strings.Contains(r.Err, "user: reviewer") {
			t.Errorf("%s has no guard, and the error is %q", provider, r.Err)
		}
	}
}

func TestOwnLoginsGoOnlyToTheAddressOfALiveSource(t *testing.T) {
	const password = "for-preflux-alone"
	private, public := remotetest.Start(remotetest.Options{Username: "reader", Password: password}), remotetest.Start(remotetest.Options{})
	for _, registry := range []*remotetest.Server{private, public} {
		t.Cleanup(registry.Close)
		registry.AddChart("shop", "1.0.0", templates(configMap("shop", "mode: a")))
	}
	source := func(address, spec string) string { return helmRepository(address, "type: oci, "+spec) }
	install := func(version string) files { return files{"apps/shop.yaml": helmRelease("shop", "shop", version, "")} }
	f := newFleet(t, oneApp("").with(files{"apps/charts.yaml": source(private.Registry, "provider: aws")}))
	f.plan(install("1.0.0")).wantConclusion(checks.ActionRequired).shows("aws workload identity", "under registries")
	f.settings.AllowedHosts = []string{public.Host}
	f.plan(install("1.0.0").with(files{"apps/charts.yaml": source(public.Registry, "provider: aws")})).wantConclusion(checks.Success)

	dir := t.TempDir()
	file := filepath.Join(dir, "password")
	f.settings.Registries = map[string]kube.Registry{private.Host: {Username: "reader", PasswordFile: file}}
	f.plan(install("1.0.0")).wantConclusion(checks.ActionRequired).shows("preflux doctor")
	f.diagnosesRegistries("no login for " + private.Host)
	must(t, os.WriteFile(file, []byte("wrong\n"), 0o600))
	f.plan(install("1.0.0")).wantConclusion(checks.ActionRequired).shows("refuses preflux's own login")
	must(t, os.WriteFile(file, []byte(password+"\n"), 0o600))
	f.plan(install("1.0.0")).wantConclusion(checks.Success).hides(password)
	f.plan(install("2.0.0")).wantConclusion(checks.Failure)
	f.diagnosesRegistries("has a login for " + private.Host)

	sent := len(private.Requests())
	f.plan(install("1.0.0").with(files{"apps/charts.yaml": source(private.Registry+"/other", "provider: aws")})).wantConclusion(checks.ActionRequired)
	f.plan(install("1.0.0").with(files{"apps/charts.yaml": source(private.Registry, "provider: aws, insecure: true")})).wantConclusion(checks.ActionRequired)
	f.plan(install("1.0.0").with(files{"apps/charts.yaml": source(private.Registry, "")})).wantConclusion(checks.Failure)
	for _, r := range append(private.Requests()[sent:], public.Requests()...) {
		if r.Authorization != "" {
			t.Errorf("a registry got %+v", r)
		}
	}

	t.Setenv("DOCKER_CONFIG", dir)
	t.Setenv("HOME", dir)
	logins := fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`, private.Host, base64.StdEncoding.EncodeToString([]byte("reader:"+password)))
	must(t, os.WriteFile(filepath.Join(dir, "config.json"), []byte(logins), 0o600))
	f.settings = kube.Settings{}
	f.plan(install("1.0.0")).wantConclusion(checks.ActionRequired)
	f.settings.DockerLogins = true
	f.plan(install("1.0.0")).wantConclusion(checks.Success).hides(password)
}

func (f *fleet) diagnosesRegistries(want string) {
	f.t.Helper()
	if said := fmt.Sprint(newPlanner(f.t, f.settings).DiagnoseRegistries(f.t.Context())); !strings.Contains(said, want) {
		f.t.Errorf("doctor says %s, and not %q", said, want)
	}
}

func TestACloudsTokenIsRefusedForAnotherHost(t *testing.T) {
	_, err := kube.NewPlanner(kube.Settings{Registries: map[string]kube.Registry{"ghcr.io": {Provider: "gcp"}}})
	if !strings.Contains(fmt.Sprint(err), "ghcr.io: it is no registry of the provider gcp") {
		t.Errorf("got %v", err)
	}
}

func TestTheAdviceForAKMSNamesItsSetting(t *testing.T) {
	const arn = "arn:aws:kms:eu-west-1:123456789012:key/flux"
	newFleet(t, oneApp("decryption: {provider: sops}")).plan(files{"apps/login.yaml": encrypted(t, sopstest.KMS(arn), secret("web/login", "a: b"))}).
		wantConclusion(checks.ActionRequired).shows(arn, "sops.addresses")
}
