package images

import (
	"cmp"
	"context"
	"slices"

	"github.com/google/go-containerregistry/pkg/name"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/after"
	"github.com/preflux/preflux/kube/internal/source/login"
	"github.com/preflux/preflux/kube/internal/source/remote"
)

// loginsFor returns the logins that a workload's pull secrets have for a repository,
// as the cluster holds them now. lacksOne says that the kubelet may have another.
//
// An entry names the host that it is for, so a pull request cannot send it elsewhere.
// One with a wildcard is used only for a host that the live workload already pulls from.
func loginsFor(ctx context.Context, c *after.Cluster, u use, repository name.Repository) (logins []remote.Access, lacksOne bool, _ error) {
	on := u.verdict.Identity.Cluster
	references, err := pullSecretsOf(ctx, c, u)
	if fault.Is(err, fault.Temporary) {
		return nil, false, err
	}
	lacksOne = err != nil
	for _, reference := range references {
		id := flux.NewID(flux.SecretKind, u.effect.Namespace, reference.Name)
		live, err := on.Get(ctx, id)
		if fault.Is(err, fault.Temporary) {
			return nil, false, err
		}
		var secret corev1.Secret
		var access remote.Access
		switch {
		case !decode(live, &secret), login.Registry(ctx, &access, repository.Name(), []corev1.Secret{secret}) != nil:
			lacksOne = true
		case access == remote.Access{}:
		case login.HasWildcard(secret) && !pullsFrom(u.effect.Live, repository.Registry):
			lacksOne = true
		default:
			logins = append(logins, access)
		}
		if planned, _ := c.Get(ctx, on, id); planned != nil && !flux.SameAt(live, planned, "data") { // Its error was met above.
			lacksOne = true
		}
	}
	return logins, lacksOne, nil
}

// pullSecretsOf returns the Pod's own pull secrets or, if it names none, those of its service account.
func pullSecretsOf(ctx context.Context, c *after.Cluster, u use) ([]corev1.LocalObjectReference, error) {
	if len(u.pod.ImagePullSecrets) > 0 {
		return u.pod.ImagePullSecrets, nil
	}
	id := flux.NewID(flux.AccountKind, u.effect.Namespace, cmp.Or(u.pod.ServiceAccountName, u.pod.DeprecatedServiceAccount, "default"))
	object, err := c.Get(ctx, u.verdict.Identity.Cluster, id)
	var account corev1.ServiceAccount
	decode(object, &account)
	return account.ImagePullSecrets, err
}

func decode(object *unstructured.Unstructured, into any) bool {
	return object != nil && runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, into) == nil
}

func pullsFrom(workload *unstructured.Unstructured, registry name.Registry) bool {
	return slices.ContainsFunc(pullsIn(workload), func(p pull) bool {
		image, err := name.ParseReference(p.image)
		return err == nil && image.Context().RegistryStr() == registry.RegistryStr()
	})
}
