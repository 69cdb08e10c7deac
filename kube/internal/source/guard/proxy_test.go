package guard

import (
	"context"
	"errors"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"testing"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/source/remote/remotetest"
)

// fromTable resolves names without a name server. Nothing dials the addresses: the test's proxy has one target.
func fromTable(_ context.Context, _, host string) ([]netip.Addr, error) {
	outside, inside := netip.MustParseAddr("203.0.113.1"), netip.MustParseAddr("10.0.0.1")
	ips, ok := map[string][]netip.Addr{"example.com": {outside}, "internal.example.com": {inside}, "mixed.example.com": {outside, inside}}[host]
	if !ok {
		return nil, errors.New("no such host")
	}
	return ips, nil
}

func setProxy(t *testing.T, address, except string) {
	for _, name := range []string{"HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"} {
		t.Setenv(name, address)
	}
	t.Setenv("NO_PROXY", except)
	t.Setenv("no_proxy", except)
}

func TestGuardHoldsForTheHostBehindAProxy(t *testing.T) {
	server := start(t, remotetest.Options{TLS: true})
	for name, c := range map[string]struct {
		allowed     []string
		host, words string
	}{
		"public":              {nil, "example.com", ""},
		"internal":            {nil, "internal.example.com", "private"},
		"partly internal":     {nil, "mixed.example.com", "private"},
		"unknown":             {nil, "unknown.example.com", "cannot look the host up"},
		"unknown but allowed": {[]string{"unknown.example.com"}, "unknown.example.com", ""},
	} {
		t.Run(name, func(t *testing.T) {
			proxy := remotetest.StartProxy(t, server.Host)
			setProxy(t, proxy.URL("http"), "")
			err := get(t, c.allowed, Credential{Token: "t0ken", TLS: TLS{CA: server.CA}}, "https://"+c.host)
			switch asked := proxy.Requests(); {
			case c.words != "" && (len(asked) > 0 || !fault.Is(err, fault.Unverified) || !strings.Contains(err.Error(), c.words)):
				t.Errorf("the proxy got %v, with error %v", asked, err)
			case c.words == "" && (err != nil || len(asked) != 1 || asked[0] != remotetest.Request{Method: http.MethodConnect, Path: c.host + ":443"}):
				t.Errorf("the proxy got %v, with error %v; want one tunnel, and no token", asked, err)
			}
		})
	}
}

func TestRedirectBehindAProxyIsGuarded(t *testing.T) {
	proxy := remotetest.StartProxy(t, start(t, redirectTo("http://internal.example.com")).Host)
	if err := get(t, nil, Credential{Proxy: proxy.URL("http")}, "http://example.com"); !fault.Is(err, fault.Unverified) || len(proxy.Requests()) != 1 {
		t.Errorf("the proxy got %v, with error %v", proxy.Requests(), err)
	}
}

func TestProxysPasswordStaysWithTheProxy(t *testing.T) {
	server := start(t, remotetest.Options{TLS: true, Intercept: func(_ http.ResponseWriter, r *http.Request) bool {
		if got := r.Header.Get("Proxy-Authorization") + r.Header.Get("Authorization"); got != "" {
			t.Errorf("the server got %q", got)
		}
		return true
	}})
	proxy := remotetest.StartProxy(t, server.Host)
	for _, scheme := range []string{"http", "socks5"} {
		if err := get(t, nil, Credential{Proxy: proxy.URL(scheme), TLS: TLS{CA: server.CA}}, "https://example.com"); err != nil {
			t.Errorf("%s: %v", scheme, err)
		}
	}
	for _, address := range []string{"https://example.com", "http://example.com"} {
		err := get(t, nil, Credential{Proxy: "http://proxy:wr0ng@" + proxy.Host}, address)
		if !fault.Is(err, fault.Unverified) || !strings.Contains(err.Error(), "407") || strings.Contains(err.Error(), "wr0ng") {
			t.Errorf("a wrong password gives %v", err)
		}
	}
}

// Here proxies are only chosen; nothing is dialled.
func TestChoiceOfProxy(t *testing.T) {
	setProxy(t, "http://environment:1", ".svc")
	for _, c := range []struct{ host, own, want string }{
		{"example.com", "", "environment:1"},
		{"charts.flux.svc", "", ""},
		{"charts.flux.svc", "http://own:1", "own:1"},
	} {
		var got string
		proxy, err := New(nil).proxyFor(&url.URL{Scheme: "https", Host: c.host}, c.own)
		if proxy != nil {
			got = proxy.Host
		}
		if got != c.want || err != nil {
			t.Errorf("%+v: got %q, %v", c, got, err)
		}
	}
}
