package kube_test

import (
	"context"
	"encoding/base64"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/client-go/rest"

	"github.com/preflux/preflux/kube"
	"github.com/preflux/preflux/kube/internal/render/sops/sopstest"
	"github.com/preflux/preflux/kube/kubetest"
)

// A round counts requests that are under way at once, by verb and resource.
type round map[string]int

var (
	discovery = round{"get /version": 1, "get /api": 1, "get /apis": 1, "get gitrepositories": 1, "get kustomizations": 1}
	fluxLists = round{
		"list kustomizations": 1, "list helmreleases": 1, "list deployments": 2,
		"list gitrepositories": 1, "list helmrepositories": 1, "list ocirepositories": 1,
	}
	oneFile = []round{
		{
			"get kustomizations": 1, "get secrets": 3, "get namespaces": 1, "get configmaps": 2,
			"list validatingadmissionpolicybindings": 1, "list validatingadmissionpolicies": 1,
			"list validatingwebhookconfigurations": 1, "list mutatingwebhookconfigurations": 1,
		},
		{"patch configmaps": 1, "list deployments": 1, "list daemonsets": 1, "list statefulsets": 1},
	}
)

func TestTheRequestsOfAPlanDoNotGrowWithTheCluster(t *testing.T) {
	key := sopstest.Age(t)
	for _, size := range []int{3, 30} {
		t.Run(fmt.Sprint(size, " apps"), func(t *testing.T) {
			f := newFleetOfApps(t, key, size)
			request := f.propose(files{"apps/0/a.yaml": configMap("app0/a", "mode: b, token: '${TOKEN}'")})
			server := newLockstep(t, f.cluster)
			request.Clusters[0].Kubeconfig = server.kubeconfig

			cold := maps.Clone(discovery)
			maps.Copy(cold, fluxLists)
			server.expect(append([]round{cold}, oneFile...), func() { f.run(request).wantChanges("update ConfigMap/app0/a") })

			service := newPlanner(t, kube.Settings{Watch: true})
			planWith(t, service, request)
			server.expect(append([]round{discovery}, oneFile...), func() { planWith(t, service, request).wantChanges("update ConfigMap/app0/a") })
		})
	}
}

// newFleetOfApps gives each app a secret variable and a SOPS file, and for each app adds a chart and another repository.
func newFleetOfApps(t *testing.T, key sopstest.Key, size int) *fleet {
	base, byHand := files{}, []string{token, keySecret(key)}
	for i := range size {
		app, dir := fmt.Sprint("app", i), fmt.Sprintf("apps/%d/", i)
		base["cluster/"+app+".yaml"] = kustomization(app, dir, fromVars+decrypts)
		base[dir+"a.yaml"] = configMap(app+"/a", "mode: a, token: '${TOKEN}'")
		base[dir+"b.yaml"] = stream(object("v1", "Namespace", app, ""), configMap(app+"/b", "mode: a"))
		base[dir+"db.yaml"] = object("v1", "Secret", app+"/db", "data: {password: "+base64.StdEncoding.EncodeToString([]byte(newSecret))+"}")
		byHand = append(byHand, gitRepository(app, "https://git.invalid/acme/"+app, "secretRef: {name: login}"),
			strings.Replace(kustomization("team-"+app, ".", ""), "name: flux-system}", "name: "+app+"}", 1),
			strings.Replace(helmRepository("https://charts.invalid/"+app, ""), `"charts"`, app, 1),
			strings.Replace(helmRelease(app, "shop", "1.0.0", ""), "name: charts", "name: "+app, 1))
	}
	f := newFleet(t, base, byHand...)
	f.cluster.MustApply(t, "admin", kustomization("flux-system", "cluster", fromVars+decrypts))
	f.advance(files{"apps/0/db.yaml": encrypted(t, key, base["apps/0/db.yaml"])})
	f.tellApplied(kubetest.Object(t, base["cluster/app0.yaml"]))
	return f
}

// A lockstep stands before an API server. It answers no request of a round until all of them have
// come, so a plan that finishes takes no more round trips than there are rounds, on any machine.
type lockstep struct {
	t          *testing.T
	kubeconfig string

	mu      sync.Mutex
	awaited []round
	// complete has a channel for each round, which is closed once it and those before it have come.
	complete []chan struct{}
	next     int
}

// stall is how long a round may stay incomplete. Only a failing test waits that long.
const stall = 30 * time.Second

func newLockstep(t *testing.T, cluster *kubetest.Cluster) *lockstep {
	l := &lockstep{t: t, kubeconfig: filepath.Join(t.TempDir(), "kubeconfig")}
	target, err := url.Parse(cluster.Config.Host)
	must(t, err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.Transport, err = rest.TransportFor(cluster.Config)
	must(t, err)
	parser := request.RequestInfoFactory{APIPrefixes: sets.NewString("api", "apis"), GrouplessAPIPrefixes: sets.NewString("api")}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if info, err := parser.NewRequestInfo(r); err == nil && info.IsResourceRequest {
			l.hold(r.Context(), info.Verb+" "+info.Resource)
		} else {
			l.hold(r.Context(), "get "+r.URL.Path)
		}
		proxy.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	must(t, os.WriteFile(l.kubeconfig, []byte(kubeconfigFor(server.URL, "")), 0o600))
	return l
}

// expect fails the test unless plan sends just these requests, and each round's without waiting for one of its own or a later one.
func (l *lockstep) expect(rounds []round, plan func()) {
	l.mu.Lock()
	for _, r := range rounds {
		l.awaited, l.complete = append(l.awaited, maps.Clone(r)), append(l.complete, make(chan struct{}))
	}
	l.mu.Unlock()
	plan()
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.next < len(l.awaited) {
		l.t.Errorf("these requests were not sent: %v", l.awaited[l.next:])
	}
	l.awaited, l.complete, l.next = nil, nil, 0
}

func (l *lockstep) hold(ctx context.Context, name string) {
	if complete := l.arrive(name); complete != nil {
		select {
		case <-complete:
		case <-ctx.Done():
		case <-time.After(stall):
			l.giveUp()
		}
	}
}

// giveUp lets all requests through.
func (l *lockstep) giveUp() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.next < len(l.awaited) {
		l.t.Errorf("the plan waits for an answer before it sends the rest of round %d: %v", l.next+1, l.awaited[l.next:])
	}
	for ; l.next < len(l.awaited); l.next++ {
		close(l.complete[l.next])
	}
}

func (l *lockstep) arrive(name string) (complete <-chan struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for i, r := range l.awaited {
		if r[name] == 0 {
			continue
		}
		if r[name]--; r[name] == 0 {
			delete(r, name)
		}
		for ; l.next < len(l.awaited) && len(l.awaited[l.next]) == 0; l.next++ {
			close(l.complete[l.next])
		}
		return l.complete[i]
	}
	if l.awaited != nil {
		l.t.Errorf("the plan sends a further request: %q", name)
	}
	return nil
}
