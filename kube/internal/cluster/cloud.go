package cluster

import (
	"bytes"
	"errors"
	"net/http"
	"strings"
	"sync"

	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"

	"github.com/preflux/preflux/kube/internal/cloud"
)

// CloudConfig is [Config] for a cluster that is reached with preflux's workload identity. The cloud is not asked until the first request.
func CloudConfig(identity *cloud.Identity, c cloud.Cluster) (*rest.Config, string) {
	config := &rest.Config{Host: "https://cluster.invalid", Transport: &cloudTransport{identity: identity, cluster: c}}
	return guarded(config), c.Name[strings.LastIndex(c.Name, "/")+1:]
}

// A cloudTransport sends each request to the address that the cloud gives, with a token that has not expired.
type cloudTransport struct {
	identity *cloud.Identity
	cluster  cloud.Cluster

	mu sync.Mutex
	// next trusts ca.
	ca   []byte
	next http.RoundTripper
}

func (t *cloudTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	endpoint, err := t.identity.Cluster(request.Context(), t.cluster)
	var next http.RoundTripper
	if err == nil {
		next, err = t.trusting(endpoint.CA)
	}
	if err != nil {
		if request.Body != nil {
			_ = request.Body.Close() // A RoundTripper must, even when it fails.
		}
		// Its cause stays hidden from errors.As, which would take the cloud's address or status for the cluster's.
		return nil, errors.New(strings.Join(strings.Fields(err.Error()), " "))
	}
	request = request.Clone(request.Context())
	request.URL.Host, request.Host = strings.TrimPrefix(endpoint.URL, "https://"), ""
	request.Header.Set("Authorization", "Bearer "+endpoint.Token)
	return next.RoundTrip(request)
}

func (t *cloudTransport) trusting(ca []byte) (_ http.RoundTripper, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.next == nil || !bytes.Equal(ca, t.ca) {
		t.ca = ca
		t.next, err = rest.TransportFor(&rest.Config{TLSClientConfig: rest.TLSClientConfig{CAData: ca}})
	}
	return t.next, err
}

// CloseIdleConnections is what [Client.Close] looks for.
func (t *cloudTransport) CloseIdleConnections() {
	t.mu.Lock()
	defer t.mu.Unlock()
	utilnet.CloseIdleConnectionsFor(t.next)
}
