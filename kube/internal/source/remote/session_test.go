package remote

import (
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/source/git"
	"github.com/preflux/preflux/kube/internal/source/guard"
	"github.com/preflux/preflux/kube/internal/source/remote/remotetest"
	"github.com/preflux/preflux/kube/internal/source/tree/treetest"
)

type files = map[string]string

var (
	private = remotetest.Options{Username: "flux", Password: "s3cret"}
	login   = Access{Credential: guard.Credential{Username: "flux", Password: "s3cret"}}
)

func start(t *testing.T, options remotetest.Options) *remotetest.Server {
	s := remotetest.Start(options)
	t.Cleanup(s.Close)
	return s
}

// newClient retries at once, and may reach the test's own servers.
func newClient(t *testing.T, limits git.Limits, servers ...*remotetest.Server) *Client {
	options := Options{Limits: limits}
	for _, s := range servers {
		options.AllowedHosts = append(options.AllowedHosts, s.Host)
	}
	c := New(options)
	c.firstRetry = time.Microsecond
	t.Cleanup(c.Close)
	return c
}

func session(t *testing.T, servers ...*remotetest.Server) *Session {
	return newClient(t, git.Limits{}, servers...).Session(nil)
}

// eachProtocol runs a test against a new server, as a chart repository and as a registry.
func eachProtocol(t *testing.T, options remotetest.Options, test func(t *testing.T, server *remotetest.Server, url string)) {
	t.Run("index", func(t *testing.T) {
		server := start(t, options)
		test(t, server, server.URL)
	})
	t.Run("registry", func(t *testing.T) {
		server := start(t, options)
		test(t, server, server.Registry)
	})
}

func wantChart(t *testing.T, s *Session, url, version string, access Access, want string) {
	t.Helper()
	got, err := s.Chart(t.Context(), ChartQuery{Repository: url, Name: "app", Version: version}, access)
	if err != nil {
		t.Errorf("version %q: %v", version, err)
		return
	}
	if meta := treetest.Read(t, got)["Chart.yaml"]; !strings.HasSuffix(meta, "version: "+want+"\n") {
		t.Errorf("version %q gave %q, want %s", version, meta, want)
	}
}

func TestChartVersions(t *testing.T) {
	eachProtocol(t, remotetest.Options{}, func(t *testing.T, server *remotetest.Server, url string) {
		for _, version := range []string{"1.9.0", "1.10.0+build", "2.0.0", "3.0.0-rc.1"} {
			server.AddChart("app", version, nil)
		}
		s := session(t, server)
		for version, want := range map[string]string{"": "2.0.0", "1.x": "1.10.0+build", "1.9.0": "1.9.0", "1.10.0+build": "1.10.0+build"} {
			wantChart(t, s, url+"/", version, Access{}, want)
		}
		for version, words := range map[string]string{"9.9.9": "9.9.9", "9.x": "no version that matches", "newest": "neither a version"} {
			_, err := s.Chart(t.Context(), ChartQuery{Repository: url, Name: "app", Version: version}, Access{})
			treetest.WantError(t, err, fault.Failed, words)
		}
		_, err := s.Chart(t.Context(), ChartQuery{Repository: url, Name: "typo", Version: "1.9.0"}, Access{})
		treetest.WantError(t, err, fault.Failed, "typo")
	})
}

func TestEachVersionIsFetchedOnce(t *testing.T) {
	eachProtocol(t, remotetest.Options{}, func(t *testing.T, server *remotetest.Server, url string) {
		server.AddChart("app", "1.0.0", nil)
		server.AddChart("app", "2.0.0", nil)
		client := newClient(t, git.Limits{}, server)
		for plans := 1; plans <= 2; plans++ {
			s := client.Session(nil)
			var askers sync.WaitGroup
			for range 50 {
				askers.Go(func() { wantChart(t, s, url, "1.0.0", Access{}, "1.0.0") })
				askers.Go(func() { wantChart(t, s, url, "2.0.0", Access{}, "2.0.0") })
				askers.Go(func() { wantChart(t, s, url, "2.x", Access{}, "2.0.0") })
			}
			askers.Wait()
			if downloads, lists := server.Downloads(), server.Count("index.yaml")+server.Count("/tags/"); downloads != 2 || lists != plans {
				t.Errorf("after %d plans: %d downloads and %d lists, want 2 and %[1]d", plans, downloads, lists)
			}
		}
	})
}

func TestTemporaryErrorsAreRetried(t *testing.T) {
	var failures atomic.Int32
	flaky := remotetest.Options{Intercept: func(w http.ResponseWriter, _ *http.Request) bool {
		if failures.Add(-1) < 0 {
			return false
		}
		w.WriteHeader(http.StatusServiceUnavailable)
		return true
	}}
	eachProtocol(t, flaky, func(t *testing.T, server *remotetest.Server, url string) {
		server.AddChart("app", "1.0.0", nil)
		failures.Store(2)
		wantChart(t, session(t, server), url, "1.0.0", Access{}, "1.0.0")

		failures.Store(3)
		_, err := session(t, server).Chart(t.Context(), ChartQuery{Repository: url, Name: "app", Version: "1.0.0"}, Access{})
		treetest.WantError(t, err, fault.Temporary, "503")
	})
}

func TestServerThatHangsUpIsATemporaryError(t *testing.T) {
	broken := remotetest.Options{Intercept: func(http.ResponseWriter, *http.Request) bool { panic(http.ErrAbortHandler) }}
	eachProtocol(t, broken, func(t *testing.T, server *remotetest.Server, url string) {
		_, err := session(t, server).Chart(t.Context(), ChartQuery{Repository: url, Name: "app", Version: "1.0.0"}, Access{})
		treetest.WantError(t, err, fault.Temporary, "check that its server is up")
		if strings.Contains(err.Error(), "127.0.0.1") {
			t.Errorf("the error quotes the address: %v", err)
		}
	})
}

func TestGuardAndOfflineStopEveryFetch(t *testing.T) {
	server := start(t, remotetest.Options{})
	for words, s := range map[string]*Session{"loopback": session(t), "offline": Offline()} {
		_, file := s.File(t.Context(), server.URL+"/a.yaml")
		_, _, base := s.Base(t.Context(), server.URL+"/acme/lib.git//a")
		_, indexed := s.Chart(t.Context(), ChartQuery{Repository: server.URL, Name: "app", Version: ""}, Access{})
		_, layer := s.Layer(t.Context(), Image{URL: server.Registry + "/app"}, Access{})
		for _, err := range []error{file, base, indexed, layer} {
			treetest.WantError(t, err, fault.Unverified, words)
		}
	}
	if got := server.Requests(); len(got) > 0 {
		t.Errorf("the server got %v", got)
	}
}

func TestFile(t *testing.T) {
	server := start(t, remotetest.Options{})
	s := newClient(t, git.Limits{}).Session([]guard.Host{guard.HostOf(server.Host)})
	for range 2 {
		if got, err := s.File(t.Context(), server.AddFile("a.yaml", []byte("content"))); string(got) != "content" || err != nil {
			t.Errorf("got %q, %v", got, err)
		}
	}
	if got := server.Count("a.yaml"); got != 1 {
		t.Errorf("%d fetches, want 1", got)
	}
	_, err := s.File(t.Context(), "http://user:s3cret@"+server.Host+"/b.yaml?token=s3cret")
	treetest.WantError(t, err, fault.Failed, server.URL+"/b.yaml does not exist")
	_, err = s.File(t.Context(), "ftp://"+server.Host+"/a.yaml")
	treetest.WantError(t, err, fault.Failed, "not an HTTP")
}

func TestBadDownloads(t *testing.T) {
	server := start(t, remotetest.Options{})
	page := []byte("<html>")
	server.List("app", "1.0.0", server.AddFile("app.tgz", page), page)
	server.AddFile("site/index.yaml", page)
	server.Push("app", "1.0.0", remotetest.Layer{MediaType: remotetest.ChartMediaType, Data: page})
	server.Push("big", "latest", remotetest.Layer{Data: treetest.Archive(files{"a": strings.Repeat("x", 2000)}), MediaType: remotetest.FluxMediaType})
	server.Push("long", "latest", remotetest.Layer{Data: make([]byte, 2000), MediaType: remotetest.FluxMediaType})
	s := newClient(t, git.Limits{Bytes: 1000}, server).Session(nil)

	for url, words := range map[string]string{server.URL: "not an archive", server.Registry: "not an archive", server.URL + "/site": "not the index"} {
		_, err := s.Chart(t.Context(), ChartQuery{Repository: url, Name: "app", Version: "1.0.0"}, Access{})
		treetest.WantError(t, err, fault.Failed, words)
	}
	for words, image := range map[string]Image{
		"tree is past the limit of 1000":     {URL: server.Registry + "/big"},
		"download is past the limit of 1000": {URL: server.Registry + "/long"},
		"no layer of media type text/plain":  {URL: server.Registry + "/big", MediaType: "text/plain"},
		"is not a tag":                       {URL: server.Registry + "/big", Tag: "../../app/manifests/1.0.0"},
		"the address is not":                 {URL: server.Registry + "/big/../app"},
		"is not a digest":                    {URL: server.Registry + "/big", Digest: "abc"},
		"not a regular expression":           {URL: server.Registry + "/big", SemVer: "*", Filter: "("},
		"not that of an OCI":                 {URL: server.Registry + "/big:latest"},
	} {
		_, err := s.Layer(t.Context(), image, Access{})
		treetest.WantError(t, err, fault.Failed, words)
	}
}
