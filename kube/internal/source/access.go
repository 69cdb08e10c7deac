package source

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/source/guard"
	"github.com/preflux/preflux/kube/internal/source/remote"
)

// accessSpec holds the fields by which all kinds of source get into their server.
type accessSpec struct {
	URL                       string
	Provider                  string
	SecretRef, CertSecretRef  struct{ Name string }
	ServiceAccountName        string
	PassCredentials, Insecure bool
}

// access returns how to fetch a source. The pull request has no say in where a
// credential goes: the live object names the Secrets, and only for its own URL.
func (r *Resolver) access(ctx context.Context, ref Ref, object Object) (remote.Access, error) {
	spec, err := decodeSpec[accessSpec](object.Unstructured)
	if err != nil {
		return remote.Access{}, err
	}
	access := remote.Access{Insecure: spec.Insecure}
	if slices.Contains([]string{"aws", "azure", "gcp"}, spec.Provider) && spec.SecretRef.Name == "" {
		return access, fault.Unverifiedf("Flux fetches the source with its %s workload identity, which preflux does not have", spec.Provider)
	}
	if spec.ServiceAccountName != "" {
		access.Lacking = "preflux does not use the pull secrets of a service account"
	}
	if spec.SecretRef.Name == "" && spec.CertSecretRef.Name == "" {
		return access, nil
	}

	live, err := r.liveAccess(ctx, ref)
	if err != nil {
		return access, err
	}
	if !sameURL(live.URL, spec.URL) || spec.Insecure && !live.Insecure {
		access.Lacking = "preflux sends a credential only to the address that the live source uses it for, and this address is new"
		return access, nil
	}
	if live.SecretRef != spec.SecretRef || live.CertSecretRef != spec.CertSecretRef {
		access.Lacking = "the source names another Secret than the live one, and preflux uses only that one's"
	}
	access.PassOn = live.PassCredentials && spec.PassCredentials
	for _, name := range []string{live.SecretRef.Name, live.CertSecretRef.Name} {
		if name == "" {
			continue
		}
		secret, err := r.Objects.Live(ctx, Ref{"Secret", ref.Namespace, name})
		switch {
		case fault.Is(err, fault.Passing):
			return access, err
		case err != nil:
			access.Lacking = fmt.Sprintf("preflux may not read the Secret %s/%s", ref.Namespace, name)
		case secret == nil:
			access.Lacking = fmt.Sprintf("the Secret %s/%s is not in the cluster", ref.Namespace, name)
		default:
			access.TLS = certificates(secret, access.TLS)
			if name == live.SecretRef.Name {
				logIn(&access, secret, live)
			}
		}
	}
	return access, nil
}

// liveAccess returns the zero spec for a source that is not live.
func (r *Resolver) liveAccess(ctx context.Context, ref Ref) (accessSpec, error) {
	live, err := r.Objects.Live(ctx, ref)
	if err != nil || live == nil {
		return accessSpec{}, err
	}
	return decodeSpec[accessSpec](live)
}

func sameURL(a, b string) bool { return strings.TrimRight(a, "/") == strings.TrimRight(b, "/") }

// entry returns the first of the keys that a Secret has.
func entry(secret *unstructured.Unstructured, keys ...string) string {
	for _, key := range keys {
		if value, _ := base64.StdEncoding.DecodeString(text(secret, "data", key)); len(value) > 0 {
			return string(value)
		}
	}
	return ""
}

func certificates(secret *unstructured.Unstructured, earlier guard.TLS) guard.TLS {
	return guard.TLS{
		CA:   cmp.Or(entry(secret, "ca.crt", "caFile"), earlier.CA),
		Cert: cmp.Or(entry(secret, "tls.crt", "certFile"), earlier.Cert),
		Key:  cmp.Or(entry(secret, "tls.key", "keyFile"), earlier.Key),
	}
}

func logIn(access *remote.Access, secret *unstructured.Unstructured, live accessSpec) {
	switch config := entry(secret, ".dockerconfigjson"); {
	case live.Provider == sourcev1.GitProviderGitHub:
		access.App = remote.GitHubApp{
			ID:           strings.TrimSpace(entry(secret, "githubAppID", "githubAppClientID")),
			PrivateKey:   entry(secret, "githubAppPrivateKey"),
			Installation: strings.TrimSpace(entry(secret, "githubAppInstallationID")),
			Owner:        strings.TrimSpace(entry(secret, "githubAppInstallationOwner")),
			BaseURL:      strings.TrimSpace(entry(secret, "githubAppBaseURL")),
		}
	case config != "":
		access.Username, access.Password = registryLogin(config, live.URL)
		if access.Password == "" {
			access.Lacking = "the source's Secret has no password for this registry that preflux can use"
		}
	default:
		access.Username, access.Password = entry(secret, "username"), entry(secret, "password")
		access.Token = strings.TrimSpace(entry(secret, "bearerToken"))
	}
}

// registryLogin returns the entry of a Docker configuration that fits an oci:// address most closely.
func registryLogin(config, address string) (username, password string) {
	var file struct {
		Auths map[string]struct{ Username, Password, Auth string }
	}
	if json.Unmarshal([]byte(config), &file) != nil {
		return "", ""
	}
	var best string
	for _, key := range slices.Sorted(maps.Keys(file.Auths)) {
		if prefix := registryPath(key); strings.HasPrefix(registryPath(address), prefix) && len(prefix) > len(best) {
			login := file.Auths[key]
			best, username, password = prefix, login.Username, login.Password
			if pair, _ := base64.StdEncoding.DecodeString(login.Auth); len(pair) > 0 {
				username, password, _ = strings.Cut(string(pair), ":")
			}
		}
	}
	return username, password
}

// registryPath returns host/path/, without the protocol and API version that old configurations hold.
func registryPath(address string) string {
	if _, rest, ok := strings.Cut(address, "://"); ok {
		address = rest
	}
	host, path, _ := strings.Cut(strings.TrimRight(address, "/")+"/", "/")
	if path == "v1/" || path == "v2/" {
		path = ""
	}
	if host == "index.docker.io" || host == "registry-1.docker.io" {
		host = "docker.io"
	}
	return host + "/" + path
}
