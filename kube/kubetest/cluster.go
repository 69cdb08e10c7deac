// Package kubetest runs a real etcd and kube-apiserver on loopback, with Flux's CRDs, and loads
// recorded cases into them. No controller runs unless [Cluster.StartControllers] is called.
//
// A server takes seconds to start, so the tests of a package share one:
//
//	func TestMain(m *testing.M) { kubetest.Main(m) }
//
//	func TestSomething(t *testing.T) {
//		cluster := kubetest.Shared(t)
//		cluster.MustApply(t, "kubectl", manifests)
//	}
//
// A program calls [Start] and [Cluster.Stop].
package kubetest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/go-logr/logr"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/preflux/preflux/kube/kubetest/internal/tether"
)

// patience bounds every wait. It is generous, since tests share few cores with their servers.
const patience = 3 * time.Minute

// Cluster is a running API server with RBAC on.
type Cluster struct {
	// Kubeconfig is the path of an administrator's kubeconfig file.
	Kubeconfig string
	// Config is an administrator's configuration, with no rate limit. Copy it before changing it.
	Config *rest.Config
	// Client is an administrator's client. Reset replaces it.
	Client client.Client

	options  Options
	dir      string
	env      *envtest.Environment
	baseline *snapshot
}

// Options say how a cluster differs from those of [Start] and [Shared].
type Options struct {
	// ServiceAccounts makes the server refuse a Pod whose service account is missing, as a real
	// cluster does. Only [ControllerOptions.Workloads] makes each namespace's default account.
	ServiceAccounts bool
	// Only, if set, names the one test that may use the cluster.
	Only string
}

// Start starts a cluster. Its processes end with Stop, or soon after the calling process does.
func Start(ctx context.Context) (*Cluster, error) { return Options{}.Start(ctx) }

// Start is like the function [Start].
func (o Options) Start(ctx context.Context) (*Cluster, error) {
	log.SetLogger(logr.Discard())
	dir, err := os.MkdirTemp("", "kubetest-")
	if err != nil {
		return nil, err
	}
	c := &Cluster{options: o, dir: dir}
	if err := c.start(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("starting a test cluster: %w", err), c.Stop())
	}
	return c, nil
}

func (c *Cluster) start(ctx context.Context) error {
	crds, err := fluxCRDs(ctx)
	if err != nil {
		return err
	}
	if c.env, err = environment(c.dir, c.options); err != nil {
		return err
	}
	if c.Config, err = c.env.Start(); err != nil {
		return fmt.Errorf("%w\n%s", err, tether.Tail(filepath.Join(c.dir, logName)))
	}
	c.Config.QPS = -1
	c.Config.WarningHandler = rest.NoWarnings{}
	if c.Kubeconfig, err = c.writeKubeconfig(&clientcmdapi.AuthInfo{
		ClientCertificateData: c.Config.CertData,
		ClientKeyData:         c.Config.KeyData,
	}); err != nil {
		return err
	}
	if c.Client, err = client.New(c.Config, client.Options{}); err != nil {
		return err
	}
	if err := c.ApplyObjects(ctx, setupManager, crds...); err != nil {
		return err
	}
	// The server makes this Service last of its own objects, which the baseline must hold.
	if err := await(ctx, "the kubernetes Service", func(ctx context.Context) error {
		return c.Client.Get(ctx, client.ObjectKey{Namespace: "default", Name: "kubernetes"}, &corev1.Service{})
	}); err != nil {
		return err
	}
	c.baseline, err = c.snapshot(ctx)
	return err
}

// Stop ends the servers and removes their files.
func (c *Cluster) Stop() error {
	var err error
	if c.env != nil {
		err = c.env.Stop()
	}
	return errors.Join(err, os.RemoveAll(c.dir))
}

// KubeconfigFor returns the path of a kubeconfig file with a token of an existing service account.
func (c *Cluster) KubeconfigFor(ctx context.Context, namespace, serviceAccount string) (string, error) {
	account := &corev1.ServiceAccount{}
	account.Namespace, account.Name = namespace, serviceAccount
	request := &authenticationv1.TokenRequest{}
	if err := c.Client.SubResource("token").Create(ctx, account, request); err != nil {
		return "", fmt.Errorf("requesting a token for %s/%s: %w", namespace, serviceAccount, err)
	}
	return c.writeKubeconfig(&clientcmdapi.AuthInfo{Token: request.Status.Token})
}

func (c *Cluster) writeKubeconfig(user *clientcmdapi.AuthInfo) (string, error) {
	const name = "test"
	dir, err := os.MkdirTemp(c.dir, "user-")
	if err != nil {
		return "", err
	}
	path := filepath.Join(dir, "kubeconfig")
	return path, clientcmd.WriteToFile(clientcmdapi.Config{
		CurrentContext: name,
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: user},
		Clusters: map[string]*clientcmdapi.Cluster{
			name: {Server: c.Config.Host, CertificateAuthorityData: c.Config.CAData},
		},
	}, path)
}

// await polls until check returns nil, and otherwise reports its last error.
func await(ctx context.Context, what string, check func(context.Context) error) error {
	var last error
	err := wait.PollUntilContextTimeout(ctx, 25*time.Millisecond, patience, true, func(ctx context.Context) (bool, error) {
		last = check(ctx)
		return last == nil, nil
	})
	if err != nil {
		return fmt.Errorf("waiting for %s: %w", what, errors.Join(last, err))
	}
	return nil
}
