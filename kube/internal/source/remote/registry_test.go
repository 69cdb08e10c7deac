package remote

import (
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/source/chart"
	"github.com/preflux/preflux/kube/internal/source/git"
	"github.com/preflux/preflux/kube/internal/source/remote/remotetest"
	"github.com/preflux/preflux/kube/internal/source/tree/treetest"
)

func app(url, version string) ChartQuery {
	return ChartQuery{Repository: url, Name: "app", Version: version}
}

func count(server *remotetest.Server, method, text string) int {
	return len(slices.DeleteFunc(server.Requests(), func(r remotetest.Request) bool { return r.Method != method || !strings.Contains(r.Path, text) }))
}

func TestLaterPlansOnlyAskWhatATagStandsFor(t *testing.T) {
	server := start(t, remotetest.Options{})
	server.AddChart("app", "1.0.0", nil)
	server.AddChart("app", "2.0.0", nil)
	client := newClient(t, git.Limits{}, server)
	for range 3 {
		s := client.Session(nil)
		wantChart(t, s, server.Registry, "1.0.0", Access{}, "1.0.0")
		wantChart(t, s, server.Registry, "2.0.0", Access{}, "2.0.0")
	}
	if pulls, all := count(server, http.MethodGet, "/manifests/"), len(server.Requests()); pulls != 2 || all != 2+2+3*3 {
		t.Errorf("got %v, want two manifests, two layers, and a ping and two HEADs for each plan", server.Requests())
	}

	server.AddChart("app", "1.0.0", files{"moved": ""})
	moved, err := client.Session(nil).Chart(t.Context(), app(server.Registry, "1.0.0"), Access{})
	if err != nil || moved.ID("moved") == "" {
		t.Errorf("a tag that has moved gives its old chart, or %v", err)
	}
}

func TestRegistryWithoutHEAD(t *testing.T) {
	server := start(t, remotetest.Options{Intercept: func(w http.ResponseWriter, r *http.Request) bool {
		if r.Method == http.MethodHead {
			w.WriteHeader(http.StatusMethodNotAllowed)
		}
		return r.Method == http.MethodHead
	}})
	server.AddChart("app", "1.0.0", nil)
	wantChart(t, session(t, server), server.Registry, "1.0.0", Access{}, "1.0.0")
}

func TestShortRetryAfterIsWaitedOut(t *testing.T) {
	var until atomic.Pointer[time.Time]
	server := start(t, remotetest.Options{Intercept: func(w http.ResponseWriter, _ *http.Request) bool {
		until.CompareAndSwap(nil, new(time.Now().Add(time.Second)))
		if time.Now().After(*until.Load()) {
			return false
		}
		w.Header().Set("Retry-After", "1")
		w.WriteHeader(http.StatusTooManyRequests)
		return true
	}})
	server.AddChart("app", "1.0.0", nil)
	wantChart(t, session(t, server), server.URL, "1.0.0", Access{}, "1.0.0")
}

func TestRateLimitIsATemporaryErrorAndIsHeeded(t *testing.T) {
	for name, answer := range map[string]struct {
		status int
		after  string
	}{
		"in seconds": {http.StatusTooManyRequests, "3600"},
		"as a date":  {http.StatusTooManyRequests, time.Now().Add(time.Hour).UTC().Format(http.TimeFormat)},
		"as a 403":   {http.StatusForbidden, "3600"},
	} {
		t.Run(name, func(t *testing.T) {
			var refused atomic.Int32
			options := remotetest.Options{Intercept: func(w http.ResponseWriter, r *http.Request) bool {
				if r.Header.Get("Authorization") != "" || r.Method != http.MethodGet || r.URL.Path == "/v2/" {
					return false
				}
				refused.Add(1)
				w.Header().Set("Retry-After", answer.after)
				w.WriteHeader(answer.status)
				return true
			}}
			eachProtocol(t, options, func(t *testing.T, server *remotetest.Server, url string) {
				server.AddChart("app", "1.0.0", nil)
				refused.Store(0)
				client := newClient(t, git.Limits{}, server)
				for range 2 {
					_, err := client.Session(nil).Chart(t.Context(), app(url, "1.0.0"), Access{Lacking: "a reason"})
					treetest.WantError(t, err, fault.Temporary, "limits how often")
				}
				if got := refused.Load(); got != 1 {
					t.Errorf("the server had to refuse %d times, want 1", got)
				}
				wantChart(t, client.Session(nil), url, "1.0.0", login, "1.0.0")
			})
		})
	}
}

func TestCalendarVersions(t *testing.T) {
	eachProtocol(t, remotetest.Options{}, func(t *testing.T, server *remotetest.Server, url string) {
		for _, version := range []string{"2025.12.1", "2026.01.0"} {
			server.AddChart("app", version, nil)
		}
		s := session(t, server)
		wantChart(t, s, url, "2026.01.0", Access{}, "2026.01.0")
		if url == server.URL {
			wantChart(t, s, url, ">=2025", Access{}, "2026.01.0")
			return
		}
		wantChart(t, s, url, ">=2025", Access{}, "2025.12.1") // Helm does not list the other.
		if layer, err := s.Layer(t.Context(), Image{URL: url + "/app", SemVer: ">=2025"}, Access{}); err != nil || !strings.HasPrefix(layer.Revision, "2026.01.0@") {
			t.Errorf("an OCIRepository gets %q, %v", layer.Revision, err)
		}
	})
}

func TestArchiveLabelledAsEncoded(t *testing.T) {
	eachProtocol(t, remotetest.Options{Intercept: func(w http.ResponseWriter, r *http.Request) bool {
		if strings.HasSuffix(r.URL.Path, ".tgz") || strings.Contains(r.URL.Path, "/blobs/") {
			w.Header().Set("Content-Encoding", "gzip")
		}
		return false
	}}, func(t *testing.T, server *remotetest.Server, url string) {
		server.AddChart("app", "1.0.0", nil)
		wantChart(t, session(t, server), url, "1.0.0", Access{}, "1.0.0")
	})
}

func TestOlderLayerType(t *testing.T) {
	server := start(t, remotetest.Options{})
	server.Push("app", "1.0.0", remotetest.Layer{MediaType: "application/tar+gzip", Data: appArchive})
	server.Push("app", "2.0.0", remotetest.Layer{MediaType: remotetest.FluxMediaType, Data: appArchive})
	s := session(t, server)
	wantChart(t, s, server.Registry, "1.0.0", Access{}, "1.0.0")
	_, err := s.Chart(t.Context(), app(server.Registry, "2.0.0"), Access{})
	treetest.WantError(t, err, fault.Failed, "not a Helm chart")
}

func TestSourceControllersLimits(t *testing.T) {
	eachProtocol(t, remotetest.Options{}, func(t *testing.T, server *remotetest.Server, url string) {
		server.AddChart("app", "1.0.0", nil)
		server.AddChart("app", "2.0.0", files{"big": strings.Repeat("x", 5<<20+1)})
		s, q := session(t, server), app(url, "1.0.0")
		q.Limits = chart.Limits{Archive: 10}
		_, err := s.Chart(t.Context(), q, Access{})
		treetest.WantError(t, err, fault.Failed, "packaged chart is past source-controller's limit of 10 bytes")
		q.Repackaged = true
		if _, err := s.Chart(t.Context(), q, Access{}); err != nil {
			t.Errorf("a chart that is packaged again is measured: %v", err)
		}
		_, err = s.Chart(t.Context(), app(url, "2.0.0"), Access{})
		treetest.WantError(t, err, fault.Failed, "big is past Flux's limit")
		if q.Limits.Index = 10; url == server.URL {
			_, err := s.Chart(t.Context(), q, Access{})
			treetest.WantError(t, err, fault.Failed, "index: it is past source-controller's limit of 10 bytes")
		}
	})
}

func TestAPlanHoldsOnlySoMuch(t *testing.T) {
	server := start(t, remotetest.Options{})
	for _, version := range []string{"1.0.0", "2.0.0"} {
		server.AddChart("app", version, files{"a": strings.Repeat("x", 6000)})
	}
	s := newClient(t, git.Limits{Bytes: 10_000}, server).Session(nil)
	wantChart(t, s, server.Registry, "1.0.0", Access{}, "1.0.0")
	_, err := s.Chart(t.Context(), app(server.Registry, "2.0.0"), Access{})
	treetest.WantError(t, err, fault.Failed, "together past the limit of 10000 bytes")
}

func TestRegistrysAnswersAreBounded(t *testing.T) {
	page := `{"tags": ["` + strings.Repeat("x", 3<<20) + `"]}`
	server := start(t, remotetest.Options{Intercept: func(w http.ResponseWriter, r *http.Request) bool {
		switch {
		case strings.Contains(r.URL.Path, "/tags/"):
			w.Header().Set("Link", `</v2/app/tags/list?last=x>; rel="next"`)
			_, _ = w.Write([]byte(page))
		case strings.Contains(r.URL.Path, "/manifests/"):
			_, _ = w.Write(make([]byte, maxAnswer+1))
		}
		return true
	}})
	_, err := session(t, server).Chart(t.Context(), app(server.Registry, "*"), Access{})
	treetest.WantError(t, err, fault.Unverified, "past preflux's limit of 16 MiB")
	_, err = session(t, server).Chart(t.Context(), app(server.Registry, "1.0.0"), Access{})
	treetest.WantError(t, err, fault.Failed, "download is past the limit")
}
