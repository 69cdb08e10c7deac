package kubetest

import (
	"context"

	"github.com/preflux/preflux/kube/kubetest/internal/controllers"
)

// ControllerOptions choose what [Cluster.StartControllers] runs. The zero value is ready for use.
type ControllerOptions struct {
	// Workloads adds Kubernetes' controllers for workloads, service accounts and quotas. There is
	// no kubelet: an admitted Pod is ready at once, or has succeeded if it is meant to finish.
	Workloads bool
	// Flags holds more flags for Flux's controllers, by name, such as "helm-controller".
	Flags map[string][]string
}

// Controllers are Flux's real source-controller, kustomize-controller and helm-controller, and those
// of Kubernetes that finish deletions. They reach loopback addresses, the repositories given to
// [Controllers.Serve], and nothing else.
type Controllers struct{ set *controllers.Set }

// StartControllers starts the programs that `make controllers` builds, and makes their Deployments
// in the namespace flux-system. They must be stopped before the cluster is reset or stopped.
func (c *Cluster) StartControllers(ctx context.Context, options ControllerOptions) (*Controllers, error) {
	set, err := controllers.Start(ctx, controllers.Options{
		Config: c.Config, Kubeconfig: c.Kubeconfig, Find: Program, Workloads: options.Workloads, Flags: options.Flags,
	})
	if err != nil {
		return nil, err
	}
	if err := set.StartOwners(); err != nil {
		set.Stop()
		return nil, err
	}
	return &Controllers{set}, nil
}

// Serve makes the Git repository in dir, bare or not, answer the controllers at a URL under
// https://github.com, such as [RepoURL].
func (c *Controllers) Serve(url, dir string) { c.set.Git.Serve(url, dir) }

// Bootstrap makes the GitRepository and the Kustomization flux-system/flux-system, which apply a
// folder of the URL's branch main. It does not wait for them.
func (c *Controllers) Bootstrap(ctx context.Context, url, path string) error {
	return c.set.Bootstrap(ctx, controllers.Namespace, url, path)
}

// Settle makes Flux fetch its sources now, and waits for the state that lasts: owners are reconciled
// until that changes nothing, and each workload has its Pods or is stuck. An owner that fails is no error.
func (c *Controllers) Settle(ctx context.Context) error { return c.set.Settle(ctx, "") }

// Stop ends the controllers. They also end soon after the calling process does.
func (c *Controllers) Stop() { c.set.Stop() }
