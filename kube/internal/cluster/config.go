// Package cluster reads from a Kubernetes API server and sends it dry runs.
// Nothing made by this package can write to a cluster.
package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"slices"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/memo"
)

// Config finds a cluster as kubectl does, and returns it with the name of its
// context. Clients made from it refuse every write that is not a dry run.
func Config(kubeconfig, context string) (*rest.Config, string, error) {
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(loadingRules(kubeconfig), &clientcmd.ConfigOverrides{CurrentContext: context})
	config, err := loader.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, "", errors.New("no cluster is configured: name a kubeconfig, or set KUBECONFIG")
	}
	if err != nil {
		return nil, "", fmt.Errorf("the kubeconfig cannot be used; check its path and context: %w", err)
	}
	raw, err := loader.RawConfig()
	if err != nil {
		return nil, "", fmt.Errorf("reading the kubeconfig: %w", err)
	}
	if plugin := config.ExecProvider; plugin != nil {
		if _, err := exec.LookPath(plugin.Command); err != nil {
			return nil, "", fmt.Errorf("the kubeconfig logs in with the program %s, which cannot be run here; install it, or give the kubeconfig a token", plugin.Command)
		}
	}
	return guarded(config), cmp.Or(context, raw.CurrentContext, "cluster"), nil
}

func loadingRules(kubeconfig string) *clientcmd.ClientConfigLoadingRules {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = kubeconfig
	rules.MigrationRules = nil // They would copy files.
	return rules
}

// ConfigDigest stands for the files that [Config] reads.
func ConfigDigest(kubeconfig string) memo.Digest {
	var contents [][]byte
	for _, name := range loadingRules(kubeconfig).GetLoadingPrecedence() {
		var content []byte
		// A pipe can be read only once. Config tells of a file that cannot be read.
		if info, err := os.Stat(name); err == nil && info.Mode().IsRegular() {
			content, _ = os.ReadFile(name)
		}
		contents = append(contents, content)
	}
	return memo.DigestOf(contents)
}

// RemoteConfig reads a kubeconfig that a Flux object refers to. Only what is
// written in it counts: it runs no program and reads no file. No error quotes it.
func RemoteConfig(kubeconfig []byte) (*rest.Config, error) {
	raw, err := clientcmd.Load(kubeconfig)
	if err != nil {
		return nil, fault.Failf("the kubeconfig is not valid").Fix("Store a kubeconfig under the key that spec.kubeConfig names.")
	}
	current := raw.Contexts[raw.CurrentContext]
	if current == nil || raw.Clusters[current.Cluster] == nil {
		return nil, fault.Failf("the kubeconfig has no current context").Fix("Set its current-context.")
	}
	server := raw.Clusters[current.Cluster]
	config := &rest.Config{Host: server.Server}
	config.CAData, config.ServerName = server.CertificateAuthorityData, server.TLSServerName
	outside := server.CertificateAuthority != "" || server.InsecureSkipTLSVerify || server.ProxyURL != ""
	if user := raw.AuthInfos[current.AuthInfo]; user != nil {
		config.BearerToken, config.Username, config.Password = user.Token, user.Username, user.Password
		config.CertData, config.KeyData = user.ClientCertificateData, user.ClientKeyData
		outside = outside || user.Exec != nil || user.AuthProvider != nil || user.TokenFile+user.ClientCertificate+user.ClientKey != ""
	}
	if outside {
		return nil, fault.Unverifiedf("the kubeconfig needs a plugin, a file, a proxy or unverified TLS, which preflux does not use").
			Fix("Give the kubeconfig its own certificate authority, and a token or a client certificate.")
	}
	return guarded(config), nil
}

func guarded(config *rest.Config) *rest.Config {
	config.QPS = -1 // Client bounds the requests in flight instead.
	config.UserAgent = "preflux"
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return dryRunOnly{next} })
	return config
}

// ErrWrite is the transport's answer to a write that is not a dry run.
var ErrWrite = errors.New("preflux never writes to a cluster: the request lacks dryRun=All")

type dryRunOnly struct{ next http.RoundTripper }

func (t dryRunOnly) RoundTrip(request *http.Request) (*http.Response, error) {
	if harmless(request) {
		return t.next.RoundTrip(request)
	}
	if request.Body != nil {
		_ = request.Body.Close() // A RoundTripper must, even when it fails.
	}
	return nil, ErrWrite
}

func harmless(request *http.Request) bool {
	dryRun := slices.Equal(request.URL.Query()["dryRun"], []string{"All"})
	switch request.Method {
	case http.MethodGet, http.MethodHead:
		return true
	case http.MethodPost, http.MethodPut, http.MethodPatch:
		return dryRun
	case http.MethodDelete:
		// If it has a body, the server takes its options from there, and ignores the query.
		return dryRun && (request.Body == nil || request.Body == http.NoBody)
	default:
		return false
	}
}

// WrappedRoundTripper lets client-go find the connections to close.
func (t dryRunOnly) WrappedRoundTripper() http.RoundTripper { return t.next }
