package guard

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/preflux/preflux/kube/internal/fault"
)

// A Credential is what a source shows to its server. The zero value is anonymous.
type Credential struct {
	Username, Password string
	// Token is a bearer token, which comes before the password.
	Token string
	TLS
}

// TLS holds PEM: authorities to trust beside the system's, and a client's certificate and key.
type TLS struct{ CA, Cert, Key string }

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
	authorization   string
	origins         []string
	inside, outside *http.Transport
	withheld        atomic.Bool
}

// Transport returns a transport that confines a credential to the scheme, host
// and port of the given URLs. Requests set their own Authorization header.
func (g *Guard) Transport(c Credential, meantFor ...*url.URL) (*Transport, error) {
	t := &Transport{authorization: c.Authorization()}
	for _, u := range meantFor {
		t.origins = append(t.origins, origin(u))
	}
	var err error
	if t.inside, err = g.pool(c.TLS); err != nil {
		return nil, err
	}
	if t.outside, err = g.pool(TLS{CA: c.CA}); err != nil {
		return nil, err
	}
	return t, nil
}

// RoundTrip implements [http.RoundTripper].
func (t *Transport) RoundTrip(req *http.Request) (*http.Response, error) {
	if slices.Contains(t.origins, origin(req.URL)) {
		return t.inside.RoundTrip(req)
	}
	req = req.Clone(req.Context())
	req.Header.Del("Referer") // Its query may hold a token.
	if t.authorization != "" && req.Header.Get("Authorization") == t.authorization {
		req.Header.Del("Authorization")
		t.withheld.Store(true)
	}
	return t.outside.RoundTrip(req)
}

// Withheld reports whether the credential was taken off a request.
func (t *Transport) Withheld() bool { return t.withheld.Load() }

func origin(u *url.URL) string {
	port := "80"
	if u.Scheme == "https" {
		port = "443"
	}
	return u.Scheme + "://" + net.JoinHostPort(strings.ToLower(u.Hostname()), cmp.Or(u.Port(), port))
}

// pool returns the connections that are made with the given certificates.
func (g *Guard) pool(certs TLS) (*http.Transport, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if pool, ok := g.pools[certs]; ok {
		return pool, nil
	}
	config, err := certs.config()
	if err != nil {
		return nil, err
	}
	g.pools[certs] = &http.Transport{
		DialContext:           g.dial,
		TLSClientConfig:       config,
		ForceAttemptHTTP2:     true,
		TLSHandshakeTimeout:   10 * time.Second,
		ResponseHeaderTimeout: time.Minute,
		IdleConnTimeout:       time.Minute,
	}
	return g.pools[certs], nil
}

func (certs TLS) config() (*tls.Config, error) {
	const fix = "Mend the Secret that the source names."
	config := &tls.Config{MinVersion: tls.VersionTLS12}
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
