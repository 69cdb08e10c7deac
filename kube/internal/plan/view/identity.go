package view

import (
	"cmp"
	"context"

	"github.com/fluxcd/pkg/apis/meta"

	"github.com/preflux/preflux/kube/internal/cluster/live"
	"github.com/preflux/preflux/kube/internal/cluster/rbac"
	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/result"
)

// Identity returns where an owner applies, and as whom. kubeConfig may be nil, and account empty.
func (v *View) Identity(ctx context.Context, owner flux.ID, kubeConfig *meta.KubeConfigReference, account string) (live.Identity, error) {
	identity := live.Identity{Cluster: v.Env.Flux.Local}
	// A bootstrap makes the controllers' own accounts administrators.
	administrator := v.Env.Mode.Bootstraps() && owner.Namespace == flux.SystemNamespace && flux.IsController(account)
	if account != "" && !administrator {
		identity.Account = rbac.Account{Namespace: owner.Namespace, Name: account}
	}
	if kubeConfig == nil {
		return identity, nil
	}
	var err error
	if identity.Cluster, err = v.remote(ctx, owner, kubeConfig); err == nil {
		identity.KubeConfig = flux.NewID(flux.SecretKind, owner.Namespace, kubeConfig.SecretRef.Name)
	}
	return identity, err
}

// remote connects to the cluster that an owner's kubeConfig names. Only a live
// Secret counts, or a change could have secrets sent to a server of its choosing.
func (v *View) remote(ctx context.Context, owner flux.ID, ref *meta.KubeConfigReference) (*live.Cluster, error) {
	if ref.SecretRef == nil {
		return nil, fault.Unverifiedf("it reaches another cluster through a workload identity, which preflux does not have")
	}
	id := flux.NewID(flux.SecretKind, owner.Namespace, ref.SecretRef.Name)
	if e := v.Changed(id); e != nil && e.Action != result.Delete && e.Action != result.Adopt {
		return nil, fault.Unverifiedf("its kubeconfig, %s, comes with this change, and preflux uses only one that is in the cluster", id).
			Fix("Merge the kubeconfig first, and check again.")
	}
	secret, err := v.Object(ctx, id)
	if err == nil && secret == nil {
		err = cmp.Or[error](v.MadeLater(id, false),
			fault.Failf("its kubeconfig, %s, will not exist", id).Fix("Create that Secret, or correct spec.kubeConfig."))
	}
	if err != nil {
		return nil, err
	}
	if v.Env.Mode.Offline {
		return nil, fault.Unverifiedf("it applies to another cluster, and preflux runs offline")
	}
	entries := flux.Data(secret)
	kubeconfig := entries[ref.SecretRef.Key]
	if ref.SecretRef.Key == "" {
		kubeconfig = cmp.Or(entries["value"], entries["value.yaml"])
	}
	return v.Env.Remotes.Connect(ctx, kubeconfig)
}
