package guard

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/preflux/preflux/kube/internal/fault"
)

// A Credential is what a source shows to its server. The zero value is anonymous.
type Credential struct {
	Username, Password string
	// Token is a bearer token, which comes before the password.
	Token string
	// IdentityToken is traded at a registry's token service, in the body of a request.
	IdentityToken string
	TLS
	// Proxy is the URL of the source's own proxy, with its password.
	Proxy string
}

// TLS holds PEM: authorities to trust beside the system's, and a client's certificate and key.
type TLS struct {
	CA, Cert, Key string
	// SkipVerify accepts any server, as Flux does for an OCIRepository that is insecure.
	SkipVerify bool
}

// Authorization returns the value of the header of that name, or "".
func (c Credential) Authorization() string {
	switch {
	case c.Token != "":
		return "Bearer " + c.Token
	case c.Username != "" || c.Password != "":
		return "Basic " + base64.StdEncoding.EncodeToString([]byte(c.Username+":"+c.Password))
	}
	return ""
}

// A Transport makes guarded requests. Those that leave its credential's
// origins, by a redirect or otherwise, go without the credential.
type Transport struct {
	guard      *Guard
	credential Credential
	origins    sync.Map // a set of strings
	withheld   atomic.Bool
}

// Transport returns a transport that confines a credential to the scheme, host
// and port of the given URLs. Requests set their own Authorization header.
func (g *Guard) Transport(c Credential, meantFor ...*url.URL) (*Transport, error) {
	t := &Transport{guard: g, credential: c}
	for _, u := range meantFor {
		t.Admit(u)
	}
	_, err := g.pool(route{TLS: c.TLS})
	return t, err
}

// Admit lets the credential go to one more origin.
func (t *Transport) Admit(u *url.URL) { t.origins.Store(origin(u), true) }

// RoundTrip implements [http.RoundTripper].
func (t *Transport) RoundTrip(req *http.Request) (*http.Response, error) {
	way := route{TLS: t.credential.TLS}
	if _, admitted := t.origins.Load(origin(req.URL)); !admitted {
		req, way.Cert, way.Key = t.anonymous(req), "", ""
	}
	proxy, err := t.guard.proxyFor(req.URL, t.credential.Proxy)
	if proxy != nil {
		way.proxy, err = proxy.String(), t.guard.vetName(req.Context(), hostPort(req.URL))
	}
	if err != nil {
		return nil, err
	}
	pool, err := t.guard.pool(way)
	if err != nil {
		return nil, err
	}
	resp, err := pool.RoundTrip(req)
	if err == nil && proxy != nil && resp.StatusCode == http.StatusProxyAuthRequired {
		_ = resp.Body.Close()
		return nil, proxyAnswer(resp.StatusCode)
	}
	return resp, err
}

// anonymous returns a request without the credential.
func (t *Transport) anonymous(req *http.Request) *http.Request {
	req = req.Clone(req.Context())
	req.Header.Del("Referer") // Its query may hold a token.
	if own := t.credential.Authorization(); own != "" && req.Header.Get("Authorization") == own {
		req.Header.Del("Authorization")
		t.withheld.Store(true)
	}
	if t.credential.IdentityToken != "" && req.Body != nil {
		req.Body, req.GetBody, req.ContentLength = nil, nil, 0
		t.withheld.Store(true)
	}
	return req
}

// Withheld reports whether the credential was taken off a request.
func (t *Transport) Withheld() bool { return t.withheld.Load() }

func origin(u *url.URL) string { return u.Scheme + "://" + hostPort(u) }

func hostPort(u *url.URL) string {
	port := "80"
	if u.Scheme == "https" {
		port = "443"
	}
	return net.JoinHostPort(strings.ToLower(u.Hostname()), cmp.Or(u.Port(), port))
}

// A route is what connections must have in common to be shared.
type route struct {
	TLS
	proxy string
}

func (g *Guard) pool(way route) (*http.Transport, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if pool, ok := g.pools[way]; ok {
		return pool, nil
	}
	config, err := way.config()
	if err != nil {
		return nil, err
	}
	pool := &http.Transport{
		DialContext:           g.dial,
		TLSClientConfig:       config,
		ForceAttemptHTTP2:     true,
		TLSHandshakeTimeout:   10 * time.Second,
		ResponseHeaderTimeout: time.Minute,
		IdleConnTimeout:       time.Minute,
	}
	if way.proxy != "" {
		pool.Proxy = func(*http.Request) (*url.URL, error) { return url.Parse(way.proxy) }
		pool.DialContext = (&net.Dialer{Timeout: dialTime}).DialContext // It dials only the proxy.
		pool.OnProxyConnectResponse = func(_ context.Context, _ *url.URL, _ *http.Request, answer *http.Response) error {
			return proxyAnswer(answer.StatusCode)
		}
	}
	g.pools[way] = pool
	return pool, nil
}

func (certs TLS) config() (*tls.Config, error) {
	const fix = "Mend the Secret that the source names."
	config := &tls.Config{MinVersion: tls.VersionTLS12, InsecureSkipVerify: certs.SkipVerify}
	if certs.CA != "" {
		roots, err := x509.SystemCertPool()
		if err != nil {
			roots = x509.NewCertPool()
		}
		if !roots.AppendCertsFromPEM([]byte(certs.CA)) {
			return nil, fault.Failf("the source's CA is not a certificate in PEM form").Fix(fix)
		}
		config.RootCAs = roots
	}
	if certs.Cert != "" || certs.Key != "" {
		pair, err := tls.X509KeyPair([]byte(certs.Cert), []byte(certs.Key))
		if err != nil {
			return nil, fault.Failf("the source's client certificate and key are not a pair in PEM form").Fix(fix)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}
