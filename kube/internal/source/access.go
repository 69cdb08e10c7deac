package source

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/source/login"
	"github.com/preflux/preflux/kube/internal/source/remote"
)

// accessSpec holds the fields by which all kinds of source get into their server.
type accessSpec struct {
	URL                                      string
	Provider                                 string
	SecretRef, CertSecretRef, ProxySecretRef localRef
	Verify                                   verification
	ServiceAccountName                       string
	PassCredentials, Insecure                bool
}

type localRef struct{ Name string }

type verification struct{ SecretRef localRef }

// logins returns the names of what the source logs in with.
func (s accessSpec) logins() [3]string {
	return [...]string{s.SecretRef.Name, s.CertSecretRef.Name, s.ServiceAccountName}
}

// access returns how to fetch a source. The pull request has no say in where a
// credential goes: the live object names the Secrets, and only for its own URL.
func (r *Resolver) access(ctx context.Context, ref flux.ID, object Object) (remote.Access, error) {
	spec, err := decodeSpec[accessSpec](object.Unstructured)
	if err != nil {
		return remote.Access{}, err
	}
	anonymous := spec.logins() == accessSpec{}.logins() && (spec.cloud() == "" || !spec.isRegistry())
	switch {
	case spec.cloud() != "" && ref.Kind == sourcev1.GitRepositoryKind:
		return remote.Access{}, fault.Unverifiedf("Flux fetches the source with its %s workload identity, which preflux does not have", spec.Provider)
	case strings.HasPrefix(spec.URL, "ssh://") && spec.SecretRef.Name == "":
		return remote.Access{}, fault.Failf("the source has an SSH address and no key").
			Fix("Name a Secret with identity and known_hosts in spec.secretRef, or use the repository's HTTPS address.")
	}
	b := accessBuilder{resolver: r, ref: ref}
	b.Insecure = spec.Insecure
	b.SkipVerify = spec.Insecure && spec.CertSecretRef.Name == "" && ref.Kind == sourcev1.OCIRepositoryKind
	if anonymous && spec.ProxySecretRef.Name == "" {
		return b.Access, nil
	}

	live, err := r.liveAccess(ctx, ref)
	if err != nil {
		return remote.Access{}, err
	}
	var failure error
	switch {
	case anonymous:
	case !sameURL(live.URL, spec.URL) || spec.Insecure && !live.Insecure:
		b.Lacking = "preflux sends a credential only to the address that the live source uses it for, and this address is new"
	default:
		if live.logins() != spec.logins() || live.cloud() != spec.cloud() {
			b.Lacking = "the source names another Secret, service account or provider than the live one, and preflux uses only that one's"
		}
		b.PassOn = live.PassCredentials && spec.PassCredentials
		b.SkipVerify = b.SkipVerify && live.CertSecretRef.Name == ""
		if failure = b.logIn(ctx, live); failure == nil {
			b.useOwnLogin(ctx, live)
		}
	}
	if failure == nil && spec.ProxySecretRef.Name != "" {
		failure = b.useProxy(ctx, live.ProxySecretRef.Name)
	}
	switch {
	case b.err != nil:
		return remote.Access{}, b.err
	case b.Lacking != "":
		return b.Access, nil // The fault may lie in a Secret that Flux will no longer read.
	}
	return b.Access, failure
}

// liveAccess returns the zero spec for a source that is not live.
func (r *Resolver) liveAccess(ctx context.Context, ref flux.ID) (accessSpec, error) {
	live, err := r.Objects.Live(ctx, ref)
	if err != nil || live == nil {
		return accessSpec{}, err
	}
	return decodeSpec[accessSpec](live)
}

func sameURL(a, b string) bool { return strings.TrimRight(a, "/") == strings.TrimRight(b, "/") }

// An accessBuilder reads a live source's Secrets. It notes what it cannot have in Lacking, and a temporary error in err.
type accessBuilder struct {
	remote.Access
	resolver *Resolver
	ref      flux.ID
	err      error
	// forbidden is set if preflux may not read one of the Secrets.
	forbidden bool
}

// logIn returns an error if source-controller would refuse the Secrets.
func (b *accessBuilder) logIn(ctx context.Context, live accessSpec) (err error) {
	var secret, certificates corev1.Secret
	found := b.read(ctx, flux.SecretKind, live.SecretRef.Name, &secret)
	if b.read(ctx, flux.SecretKind, live.CertSecretRef.Name, &certificates) {
		if err := login.Certificates(&b.Access, certificates); err != nil {
			return err
		}
	}
	switch {
	case b.ref.Kind == sourcev1.OCIRepositoryKind:
		secrets := []corev1.Secret{secret}
		var account corev1.ServiceAccount
		b.read(ctx, flux.AccountKind, live.ServiceAccountName, &account)
		for _, pull := range account.ImagePullSecrets {
			var secret corev1.Secret
			b.read(ctx, flux.SecretKind, pull.Name, &secret)
			secrets = append(secrets, secret)
		}
		return login.Registry(ctx, &b.Access, strings.TrimPrefix(live.URL, sourcev1.OCIRepositoryPrefix), secrets)
	case !found:
		return nil
	case b.ref.Kind == sourcev1.HelmRepositoryKind:
		return login.HelmRepository(&b.Access, live.URL, secret)
	}
	return login.Git(&b.Access, live.URL, live.Provider, secret)
}

// useProxy takes the live source's proxy for any URL, since its password goes to the proxy alone.
func (b *accessBuilder) useProxy(ctx context.Context, liveName string) error {
	var secret corev1.Secret
	if !b.read(ctx, flux.SecretKind, liveName, &secret) {
		b.LacksProxy = true
		return nil
	}
	return login.Proxy(&b.Access, secret)
}

// read fills in a live object of the source's namespace, and reports whether it could.
func (b *accessBuilder) read(ctx context.Context, kind schema.GroupKind, name string, into any) bool {
	if name == "" {
		return false
	}
	ref := flux.NewID(kind, b.ref.Namespace, name)
	live, err := b.resolver.Objects.Live(ctx, ref)
	var planned Object
	if err == nil {
		planned, err = b.resolver.Objects.Get(ctx, ref)
	}
	switch {
	case fault.Is(err, fault.Temporary):
		b.err = err
		return false
	case live == nil && err != nil:
		b.Lacking, b.forbidden = fmt.Sprintf("preflux may not read %s", ref), true
		return false
	case live == nil:
		b.Lacking = fmt.Sprintf("%s is not in the cluster yet", ref)
		return false
	case planned.Unstructured != nil && !sameContent(live.Object, planned.Object):
		b.Lacking = fmt.Sprintf("the change alters %s, and preflux uses only the live one", ref)
	}
	return runtime.DefaultUnstructuredConverter.FromUnstructured(live.Object, into) == nil
}

// sameContent compares what counts of a Secret or a service account.
func sameContent(a, b map[string]any) bool {
	return !slices.ContainsFunc([]string{"data", "stringData", "imagePullSecrets"}, func(field string) bool {
		return !reflect.DeepEqual(a[field], b[field])
	})
}
