package kube_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/client-go/rest"

	"github.com/preflux/preflux/kube"
)

// A front stands before an API server, and can answer in its place.
type front struct {
	kubeconfig string
	upset      atomic.Pointer[func(http.ResponseWriter, *http.Request) (answered bool)]
}

func (f *fleet) front() *front {
	t := f.t
	server := &front{kubeconfig: filepath.Join(t.TempDir(), "kubeconfig")}
	target, err := url.Parse(f.cluster.Config.Host)
	must(t, err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.Transport, err = rest.TransportFor(f.cluster.Config)
	must(t, err)
	listener := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if upset := server.upset.Load(); upset == nil || !(*upset)(w, r) {
			proxy.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(func() {
		listener.CloseClientConnections()
		listener.Close()
	})
	must(t, os.WriteFile(server.kubeconfig, []byte(kubeconfigFor(listener.URL, "")), 0o600))
	return server
}

func TestAClusterThatHangsIsGivenUpAndNotAskedAgain(t *testing.T) {
	f := newFleet(t, oneApp(""))
	server, planner := f.front(), newPlanner(t, kube.Settings{})
	request := f.propose(files{"apps/a.yaml": configMap("web/a", "mode: b")})
	request.Clusters[0].Kubeconfig = server.kubeconfig

	// It begins to hang in the middle of a plan.
	var hangs atomic.Bool
	var asked atomic.Int32
	server.upset.Store(new(func(_ http.ResponseWriter, r *http.Request) bool {
		if r.Method == http.MethodPatch {
			hangs.Store(true)
		}
		if !hangs.Load() {
			return false
		}
		if !strings.HasSuffix(r.URL.Path, "/namespaces/default") {
			asked.Add(1)
		}
		_, _ = io.Copy(io.Discard, r.Body)
		<-r.Context().Done()
		return true
	}))
	for try := range 3 {
		before := asked.Load()
		if r := tryToPlan(t, planner, request); !strings.Contains(r.Err, "does not answer") || !r.Temporary {
			t.Fatalf("the error is %q, want a temporary one that the server does not answer", r.Err)
		}
		if try > 0 && asked.Load() > before {
			t.Error("a further plan asked the cluster more than the probe")
		}
	}

	server.upset.Store(nil)
	for tryToPlan(t, planner, request).Err != "" {
		time.Sleep(100 * time.Millisecond)
	}
}

func TestAClusterThatIsDownFailsOnlyWhatCouldReachIt(t *testing.T) {
	f := newFleet(t, oneApp("").with(files{"staging/a.yaml": configMap("web/a", "mode: a")}))
	server, planner := f.front(), newPlanner(t, kube.Settings{})
	plan := func(change files) result {
		request := f.propose(change)
		request.Clusters[0].Kubeconfig = server.kubeconfig
		return tryToPlan(t, planner, request)
	}
	down := func(w http.ResponseWriter, _ *http.Request) bool {
		http.Error(w, "down", http.StatusServiceUnavailable)
		return true
	}
	readme := files{"README.md": "A fleet."}
	if server.upset.Store(&down); plan(readme).Err == "" {
		t.Error("a change passes on a cluster that has never answered")
	}
	server.upset.Store(nil)
	plan(readme)

	server.upset.Store(&down)
	for name, reaches := range map[string]bool{"README.md": false, "staging/a.yaml": false, "apps/new.yaml": true, "cluster/new.yaml": true, ".sourceignore": true} {
		if r := plan(files{name: configMap("web/new", "a: b")}); (r.Err != "") != reaches {
			t.Errorf("a change to %s has the error %q", name, r.Err)
		}
	}
}

func TestAKubeconfigIsReadAgainOnceItChanges(t *testing.T) {
	f := newFleet(t, oneApp(""))
	planner, request := newPlanner(t, kube.Settings{Watch: true}), f.propose(files{"apps/a.yaml": configMap("web/a", "mode: b")})
	good, err := os.ReadFile(request.Clusters[0].Kubeconfig)
	must(t, err)
	file := filepath.Join(t.TempDir(), "kubeconfig")
	request.Clusters[0].Kubeconfig = file

	must(t, os.WriteFile(file, []byte(`{current-context: c, contexts: [{name: c, context: {cluster: c, user: u}}], clusters: [{name: c, cluster: {server: "https://127.0.0.1:1"}}],
users: [{name: u, user: {exec: {apiVersion: client.authentication.k8s.io/v1, command: no-such-plugin, interactiveMode: Never}}}]}`), 0o600))
	if r := tryToPlan(t, planner, request); !strings.Contains(r.Err, "no-such-plugin, which cannot be run here") || r.Temporary {
		t.Errorf("the error is %q, want a lasting one that names the plugin", r.Err)
	}
	must(t, os.WriteFile(file, []byte(kubeconfigFor("https://127.0.0.1:1", "")), 0o600))
	if r := tryToPlan(t, planner, request); !r.Temporary {
		t.Errorf("the error is %q, want a temporary one", r.Err)
	}
	must(t, os.WriteFile(file, good, 0o600))
	planWith(t, planner, request).wantChanges("update ConfigMap/web/a")
}
