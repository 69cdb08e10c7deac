package guard

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/source/remote/remotetest"
)

// The addresses here are only judged; nothing is dialled.
func TestVet(t *testing.T) {
	for _, address := range strings.Fields(`127.0.0.1 127.9.9.9 0.0.0.0 0.1.2.3 10.0.0.1 172.16.0.1 192.168.1.1 169.254.1.1
		100.64.0.1 100.127.255.255 192.0.0.1 198.18.0.1 224.0.0.1 255.255.255.255 [::] [::1] [fe80::1] [fe80::1%eth0] [fd00::1]
		[fec0::1] [ff02::1] [::ffff:127.0.0.1] [::ffff:10.0.0.1] [::10.0.0.1] [64:ff9b::10.0.0.1] [64:ff9b:1::1] [2002:a00:1::]
		[2001::1] not-an-address`) {
		if err := vet(address + ":443"); !fault.Is(err, fault.Unverified) {
			t.Errorf("%s: got %v, want a refusal", address, err)
		}
	}
	for _, address := range strings.Fields(`203.0.113.1 100.128.0.1 172.32.0.1 [2001:db8::1] [::ffff:203.0.113.1] [64:ff9b::203.0.113.1]`) {
		if err := vet(address + ":443"); err != nil {
			t.Errorf("%s: %v", address, err)
		}
	}
}

func get(t *testing.T, allowed []string, c Credential, address string) error {
	t.Helper()
	g := New(allowed)
	g.resolve = fromTable
	defer g.Close()
	req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, address, nil)
	if err != nil {
		t.Fatal(err)
	}
	transport, err := g.Transport(c, req.URL)
	if err != nil {
		return err
	}
	req.Header.Set("Authorization", c.Authorization())
	resp, err := (&http.Client{Transport: transport}).Do(req)
	if err != nil {
		return err
	}
	return resp.Body.Close()
}

func start(t *testing.T, options remotetest.Options) *remotetest.Server {
	s := remotetest.Start(options)
	t.Cleanup(s.Close)
	return s
}

func redirectTo(address string) remotetest.Options {
	return remotetest.Options{Intercept: func(w http.ResponseWriter, r *http.Request) bool {
		http.Redirect(w, r, address, http.StatusFound)
		return true
	}}
}

func TestOnlyAllowedHostsAreDialled(t *testing.T) {
	target := start(t, remotetest.Options{})
	front := start(t, redirectTo(target.URL))
	byName := strings.Replace(target.URL, "127.0.0.1", "localhost", 1)
	for name, c := range map[string]struct {
		allowed []string
		url     string
		reached bool
	}{
		"by default":              {nil, target.URL, false},
		"by a name":               {nil, byName, false},
		"on another port":         {[]string{front.Host}, target.URL, false},
		"after a redirect":        {[]string{front.Host}, front.URL, false},
		"allowed with its port":   {[]string{target.Host}, target.URL, true},
		"allowed on every port":   {[]string{"127.0.0.1"}, front.URL, true},
		"allowed by a name":       {[]string{"LocalHost"}, byName, true},
		"allowed by another name": {[]string{"localhost"}, target.URL, false},
	} {
		t.Run(name, func(t *testing.T) {
			before := len(target.Requests())
			err := get(t, c.allowed, Credential{}, c.url)
			if reached := len(target.Requests()) > before; reached != c.reached || fault.Is(err, fault.Unverified) == c.reached {
				t.Errorf("reached: %t, with error %v", reached, err)
			}
		})
	}
}

func TestRedirectDropsTheCredential(t *testing.T) {
	target := start(t, remotetest.Options{})
	front := start(t, redirectTo(target.URL))
	if err := get(t, []string{"127.0.0.1"}, Credential{Token: "t0ken"}, front.URL); err != nil {
		t.Fatal(err)
	}
	if first, second := front.Requests()[0].Authorization, target.Requests()[0].Authorization; first != "Bearer t0ken" || second != "" {
		t.Errorf("the servers got %q and %q, want the token at the first alone", first, second)
	}
}

func TestClientCertificateStaysWithItsHost(t *testing.T) {
	shown := make(chan int, 2)
	serve := func(next string) *httptest.Server {
		s := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if shown <- len(r.TLS.PeerCertificates); next != "" {
				http.Redirect(w, r, next, http.StatusFound)
			}
		}))
		s.TLS = &tls.Config{ClientAuth: tls.RequestClientCert}
		s.StartTLS()
		t.Cleanup(s.Close)
		return s
	}
	front := serve(serve("").URL)
	key, err := x509.MarshalPKCS8PrivateKey(front.TLS.Certificates[0].PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	cert := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: front.Certificate().Raw}))
	certs := TLS{CA: cert, Cert: cert, Key: string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}))}
	if err := get(t, []string{"127.0.0.1"}, Credential{TLS: certs}, front.URL); err != nil {
		t.Fatal(err)
	}
	if first, second := <-shown, <-shown; first != 1 || second != 0 {
		t.Errorf("the servers saw %d and %d certificates, want 1 and 0", first, second)
	}
}

func TestMalformedCertificates(t *testing.T) {
	for _, certs := range []TLS{{CA: "s3cret"}, {Cert: "s3cret", Key: "s3cret"}} {
		_, err := New(nil).Transport(Credential{TLS: certs}, &url.URL{})
		if !fault.Is(err, fault.Failed) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("got %v, want a failure that quotes nothing", err)
		}
	}
}
