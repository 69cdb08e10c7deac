package apply

import (
	"context"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/preflux/preflux/kube/internal/cluster/admission"
	"github.com/preflux/preflux/kube/internal/cluster/guard"
	"github.com/preflux/preflux/kube/internal/cluster/workload"
	"github.com/preflux/preflux/kube/internal/flux"
)

// admitsUnchanged reports whether an apply that leaves the object as it is will pass without a word.
// Flux made the same request when the owner last succeeded, so that holds unless something
// that may have arrived since has a say in it. An audit always asks the server.
func (o *object) admitsUnchanged(ctx context.Context) bool {
	v := o.applier.Verdict
	typed := flux.BuiltIn(o.Resource.GroupVersionKind)
	_, deprecated := typed.(interface{ APILifecycleDeprecated() (major, minor int) })
	switch {
	case v.Today == nil, !v.Today.Ready, v.Today.Suspended, o.Host != "", o.applier.View.Env.Mode.Audit:
		return false
	case typed == nil, deprecated: // A CRD may have changed, and a deprecation is told by the server.
		return false
	case o.GroupKind == workload.Pod, o.GroupKind == flux.ClaimKind: // Limits and quotas judge them on every update.
		return false
	case o.Group == rbacv1.GroupName && !v.Identity.IsPreflux(): // A tenant must still hold what it grants.
		return false
	}
	ruled, err := o.applier.shared.ruled.Do(ctx, o.Resource, func() (bool, error) { return o.meetsRules(ctx) })
	return err == nil && !ruled // After an error, the dry run tells.
}

// meetsRules reports whether a webhook or a policy, other than preflux's write guard, may see an update of the object's kind.
func (o *object) meetsRules(ctx context.Context) (bool, error) {
	request := o.trialOf(o.Live, o.Live).request.Attributes()
	for _, kind := range admission.RuleKinds {
		objects, err := o.applier.Cluster().List(ctx, kind, "")
		objects = slices.DeleteFunc(slices.Clone(objects), func(u *unstructured.Unstructured) bool {
			return kind == admission.PolicyKind && strings.HasPrefix(u.GetName(), guard.Prefix)
		})
		if err != nil || admission.MayCall(objects, request) {
			return true, err
		}
	}
	return false, nil
}
