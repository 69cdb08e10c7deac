package live

import (
	"context"
	"fmt"
	"sync"

	"github.com/preflux/preflux/kube/internal/cluster"
	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/memo"
	"github.com/preflux/preflux/kube/internal/secrecy/redact"
)

// Remotes connects to the clusters that owners' kubeconfigs name, for one plan. It must be closed.
type Remotes struct {
	Concurrency int
	// Ledger is told of the credentials, and of the kinds that each cluster serves.
	Ledger *redact.Ledger

	clusters memo.Group[memo.Digest, *Cluster]
	mu       sync.Mutex
	clients  []*cluster.Client
}

// Connect returns the cluster of a kubeconfig. No error quotes it.
func (r *Remotes) Connect(ctx context.Context, kubeconfig string) (*Cluster, error) {
	return r.clusters.Do(ctx, memo.DigestOf(kubeconfig), func() (*Cluster, error) {
		config, err := cluster.RemoteConfig([]byte(kubeconfig))
		if err != nil {
			return nil, err
		}
		r.Ledger.AddSecrets(kubeconfig, config.BearerToken, config.Password, config.Host)
		client, err := cluster.New(config, r.Concurrency)
		if err != nil {
			return nil, fault.Failf("the kubeconfig's address or certificates are not valid")
		}
		r.mu.Lock()
		r.clients = append(r.clients, client)
		r.mu.Unlock()
		catalog, err := client.Catalog(ctx)
		if err != nil {
			return nil, fmt.Errorf("the cluster in its kubeconfig cannot be reached: %w", cluster.Nameless(err))
		}
		r.Ledger.AddServed(catalog.Kinds())
		return &Cluster{Host: config.Host, Client: client, Catalog: catalog}, nil
	})
}

// Close drops the connections.
func (r *Remotes) Close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, client := range r.clients {
		client.Close()
	}
}
