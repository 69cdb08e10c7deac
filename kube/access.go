package kube

import (
	"cmp"
	"context"
	"fmt"

	"github.com/fluxcd/pkg/apis/meta"

	"github.com/preflux/preflux/kube/internal/cluster"
	"github.com/preflux/preflux/kube/internal/cluster/rbac"
	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/flux"
)

// An access is where an owner applies, and as whom.
type access struct {
	site    *site
	account rbac.Account
}

func (a access) client() *cluster.Client { return a.site.client.As(a.account.User()) }

// asPreflux reports whether preflux's identity stands in for the controller's,
// so that a lack of rights says nothing about Flux.
func (a access) asPreflux() bool { return a.site.host == "" && a.account.Name == "" }

func (v *view) access(ctx context.Context, owner flux.ID, kubeConfig *meta.KubeConfigReference, account string) (access, error) {
	a := access{site: v.home}
	if account != "" && !v.bootstrapMakes(owner.Namespace, account) {
		a.account = rbac.Account{Namespace: owner.Namespace, Name: account}
	}
	if kubeConfig == nil {
		return a, nil
	}
	var err error
	a.site, err = v.remote(ctx, owner, kubeConfig)
	return a, err
}

// remote connects to the cluster that an owner's kubeConfig names. Only a live
// Secret counts, or a change could have secrets sent to a server of its choosing.
func (v *view) remote(ctx context.Context, owner flux.ID, ref *meta.KubeConfigReference) (*site, error) {
	if ref.SecretRef == nil {
		return nil, fault.Unverifiedf("it reaches another cluster through a workload identity, which preflux does not have")
	}
	id := flux.NewID(flux.SecretKind, owner.Namespace, ref.SecretRef.Name)
	if e := v.changed(id); e != nil && e.action != Delete && e.action != Adopt {
		return nil, fault.Unverifiedf("its kubeconfig, %s, comes with this change, and preflux uses only one that is in the cluster", v.names.owner(id)).
			Fix("Merge the kubeconfig first, and check again.")
	}
	secret, err := v.object(ctx, id)
	if err == nil && secret == nil {
		err = cmp.Or[error](v.madeLater(id, false),
			fault.Failf("its kubeconfig, %s, will not exist", v.names.owner(id)).Fix("Create that Secret, or correct spec.kubeConfig."))
	}
	if err != nil {
		return nil, err
	}
	if v.planner.settings.Offline {
		return nil, fault.Unverifiedf("it applies to another cluster, and preflux runs offline")
	}
	entries := flux.Data(secret)
	kubeconfig := entries[ref.SecretRef.Key]
	if ref.SecretRef.Key == "" {
		kubeconfig = cmp.Or(entries["value"], entries["value.yaml"])
	}
	return v.remotes.Do(ctx, digestOf(kubeconfig), func() (*site, error) { return v.connect(ctx, kubeconfig) })
}

func (r *run) connect(ctx context.Context, kubeconfig string) (*site, error) {
	config, err := cluster.RemoteConfig([]byte(kubeconfig))
	if err != nil {
		return nil, err
	}
	r.net.Add(kubeconfig, config.BearerToken, config.Password, config.Host)
	client, err := cluster.New(config, r.cluster.Concurrency)
	if err != nil {
		return nil, fault.Failf("the kubeconfig's address or certificates are not valid")
	}
	s := &site{host: config.Host, client: client}
	r.mu.Lock()
	r.sites = append(r.sites, s)
	r.mu.Unlock()
	if s.catalog, err = client.Catalog(ctx); err != nil {
		return nil, fmt.Errorf("the cluster in its kubeconfig cannot be reached: %w", cluster.Nameless(err))
	}
	return s, nil
}

func cannotImpersonate(what string) *fault.Error {
	return fault.Unverifiedf("%s as a service account that preflux may not impersonate", what).
		Fix("Add the account to preflux's impersonation component.")
}
