// Package login reads the credentials in a source's Secrets, as source-controller does.
//
// Its errors are those for which the controller refuses a Secret. They quote nothing from it.
package login

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"net/url"
	"slices"
	"strings"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/authn/kubernetes"
	"github.com/google/go-containerregistry/pkg/name"
	corev1 "k8s.io/api/core/v1"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/source/remote"
)

// entry returns the first of the keys that a Secret has.
func entry(secret corev1.Secret, keys ...string) string {
	for _, key := range keys {
		if value := secret.Data[key]; len(value) > 0 {
			return string(value)
		}
	}
	return ""
}

// Certificates adds those of the Secret in certSecretRef.
func Certificates(access *remote.Access, secret corev1.Secret) error {
	if !readCertificates(access, secret) {
		return fault.Failf("the Secret in spec.certSecretRef holds no certificate").Fix("Give it the key ca.crt, or tls.crt and tls.key.")
	}
	return nil
}

// readCertificates keeps the certificates that access has already, and reports whether it has any.
func readCertificates(access *remote.Access, secret corev1.Secret) bool {
	if access.CA+access.Cert+access.Key == "" {
		access.CA = entry(secret, "ca.crt", "caFile")
		access.Cert, access.Key = entry(secret, "tls.crt", "certFile"), entry(secret, "tls.key", "keyFile")
	}
	return access.CA+access.Cert+access.Key != ""
}

// Proxy adds the proxy of the Secret in proxySecretRef.
func Proxy(access *remote.Access, secret corev1.Secret) error {
	address, err := url.Parse(entry(secret, "address"))
	if err != nil || address.Host == "" {
		return fault.Failf("the Secret in spec.proxySecretRef has no valid address").Fix("Give it the key address, as in http://host:port.")
	}
	if username := entry(secret, "username"); username != "" {
		address.User = url.UserPassword(username, entry(secret, "password"))
	}
	access.Proxy = address.String()
	return nil
}

// Git adds the login of a GitRepository.
func Git(access *remote.Access, address, provider string, secret corev1.Secret) error {
	if strings.HasPrefix(address, "ssh://") {
		key := remote.SSHKey{Identity: entry(secret, "identity"), Passphrase: entry(secret, "password"), KnownHosts: entry(secret, "known_hosts")}
		if key.Identity == "" || key.KnownHosts == "" {
			return fault.Failf("the Secret in spec.secretRef lacks what SSH needs").Fix("Give it the keys identity and known_hosts.")
		}
		access.SSH = key
		return nil
	}
	readCertificates(access, secret)
	trimmed := func(keys ...string) string { return strings.TrimSpace(entry(secret, keys...)) }
	switch {
	case provider == sourcev1.GitProviderGitHub:
		access.App = remote.GitHubApp{
			ID: trimmed("githubAppID", "githubAppClientID"), PrivateKey: entry(secret, "githubAppPrivateKey"),
			Installation: trimmed("githubAppInstallationID"), Owner: trimmed("githubAppInstallationOwner"),
			BaseURL: trimmed("githubAppBaseURL"),
		}
	case entry(secret, "githubAppID") != "":
		return fault.Failf("the Secret in spec.secretRef is that of a GitHub App, and the source's provider is not github").Fix("Set spec.provider to github.")
	default:
		access.Username, access.Password, access.Token = entry(secret, "username"), entry(secret, "password"), trimmed("bearerToken")
	}
	return nil
}

// HelmRepository adds the login of one. From a Docker configuration it takes the entry of the very host, whatever its path.
func HelmRepository(access *remote.Access, address string, secret corev1.Secret) error {
	readCertificates(access, secret)
	if !strings.HasPrefix(address, sourcev1.OCIRepositoryPrefix) || secret.Type != corev1.SecretTypeDockerConfigJson {
		_, hasUsername := secret.Data["username"]
		if _, hasPassword := secret.Data["password"]; hasUsername != hasPassword {
			return fault.Failf("the Secret in spec.secretRef has only one of username and password").Fix("Give it the keys username and password.")
		}
		access.Username, access.Password = entry(secret, "username"), entry(secret, "password")
		return nil
	}
	var config struct{ Auths map[string]authn.AuthConfig }
	if json.Unmarshal(secret.Data[corev1.DockerConfigJsonKey], &config) != nil {
		return errDockerConfig
	}
	host := hostOf(address)
	for _, key := range slices.Concat([]string{host}, slices.Sorted(maps.Keys(config.Auths))) {
		if auth, found := config.Auths[key]; found && hostOf(key) == host {
			access.Username, access.Password = auth.Username, auth.Password
			return nil
		}
	}
	return fault.Failf("the Secret in spec.secretRef has no login for the repository's host").
		Fix("Add an entry to its .dockerconfigjson for the host, spelt as in the URL.")
}

var errDockerConfig = fault.Failf("a pull secret does not hold a valid Docker configuration").
	Fix("Make it again with `kubectl create secret docker-registry`.")

func hostOf(address string) string {
	_, rest, _ := strings.Cut(address, "://")
	host, _, _ := strings.Cut(cmp.Or(rest, address), "/")
	if host == "docker.io" {
		return name.DefaultRegistry
	}
	return host
}

// Registry adds the login that pull secrets have for a repository, such as ghcr.io/acme/app.
// Entries are matched as for an OCIRepository and by the kubelet: by host, with wildcards, and by the start of the path.
func Registry(ctx context.Context, access *remote.Access, repository string, pullSecrets []corev1.Secret) error {
	keychain, err := kubernetes.NewFromPullSecrets(ctx, pullSecrets)
	if err != nil {
		return errDockerConfig
	}
	repo, err := name.NewRepository(strings.TrimSuffix(repository, "/"))
	if err != nil {
		return nil // Whoever fetches reports the address.
	}
	authenticator, err := keychain.Resolve(repo)
	if err != nil {
		return errDockerConfig
	}
	auth, err := authenticator.Authorization()
	if err != nil {
		return errDockerConfig
	}
	access.Username, access.Password, access.Token, access.IdentityToken = auth.Username, auth.Password, auth.RegistryToken, auth.IdentityToken
	return nil
}

// HasWildcard reports whether a pull secret has an entry that stands for many hosts, such as *.example.com.
func HasWildcard(secret corev1.Secret) bool {
	var config struct{ Auths map[string]json.RawMessage }
	// [Registry] reports a malformed one.
	_ = json.Unmarshal(secret.Data[corev1.DockerConfigJsonKey], &config)
	_ = json.Unmarshal(secret.Data[corev1.DockerConfigKey], &config.Auths)
	return slices.ContainsFunc(slices.Collect(maps.Keys(config.Auths)), func(host string) bool { return strings.ContainsAny(host, "*?[") })
}
