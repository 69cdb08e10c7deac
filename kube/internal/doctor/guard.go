package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/preflux/preflux/kube/internal/cluster/live"
)

// writeGuard starts the name of the admission policy that denies preflux every real write.
// Each release of the chart has its own.
const writeGuard = "preflux-dry-run-only"

// diagnoseGuard reads the policies and their bindings. Trying a real write would be the better proof, but preflux sends none.
func diagnoseGuard(ctx context.Context, local *live.Cluster, user string) Diagnosis {
	fail := func(format string, args ...any) Diagnosis {
		return Diagnosis{Check: "write guard", Err: fmt.Sprintf(format, args...), Fix: "Install preflux's chart or deploy/access in the cluster, and run preflux as the service account that it makes."}
	}
	policies, policiesErr := listAdmission[admissionv1.ValidatingAdmissionPolicy](ctx, local, "ValidatingAdmissionPolicy")
	bindings, bindingsErr := listAdmission[admissionv1.ValidatingAdmissionPolicyBinding](ctx, local, "ValidatingAdmissionPolicyBinding")
	if err := errors.Join(policiesErr, bindingsErr); err != nil {
		return fail("the admission policies cannot be read: %v", err)
	}
	result := fail("no ValidatingAdmissionPolicy %s* names %s, so the cluster itself would let it write", writeGuard, cmp.Or(user, "this identity"))
	for _, policy := range policies {
		if !guards(policy, user) {
			continue
		}
		if slices.ContainsFunc(bindings, func(b admissionv1.ValidatingAdmissionPolicyBinding) bool {
			return b.Spec.PolicyName == policy.Name && slices.Contains(b.Spec.ValidationActions, admissionv1.Deny)
		}) {
			return Diagnosis{Check: "write guard", Detail: "the policy " + policy.Name + " denies this identity every write that is not a dry run"}
		}
		result = fail("the policy %s is not bound to deny writes", policy.Name)
	}
	return result
}

// guards reports whether a policy is a write guard whose expressions name the user.
func guards(policy admissionv1.ValidatingAdmissionPolicy, user string) bool {
	var expressions string
	for _, condition := range policy.Spec.MatchConditions {
		expressions += condition.Expression
	}
	for _, validation := range policy.Spec.Validations {
		expressions += validation.Expression
	}
	named := strings.Contains(expressions, "'"+user+"'") || strings.Contains(expressions, `"`+user+`"`)
	return strings.HasPrefix(policy.Name, writeGuard) && user != "" && named && strings.Contains(expressions, "request.dryRun")
}

func listAdmission[T any](ctx context.Context, local *live.Cluster, kind string) ([]T, error) {
	objects, err := local.List(ctx, schema.GroupKind{Group: admissionv1.GroupName, Kind: kind}, "")
	typed := make([]T, len(objects))
	for i, object := range objects {
		err = errors.Join(err, runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &typed[i]))
	}
	return typed, err
}
