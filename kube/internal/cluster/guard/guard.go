// Package guard finds the write guard: the admission policy that denies preflux's identity every write
// that is not a dry run. Trying a real write would be the better proof, but preflux sends none.
package guard

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/preflux/preflux/kube/internal/cluster/live"
	"github.com/preflux/preflux/kube/internal/fault"
)

// Prefix starts the name of each guard. Each release of the chart has its own.
const Prefix = "preflux-dry-run-only"

// A State says whether the cluster itself keeps preflux from writing.
type State struct {
	User string
	// OfCloud is set if that is a cloud's workload identity.
	OfCloud bool
	// Policy names the guard, if one is in force. Otherwise, Fault says why none is.
	Policy, Fault string
}

// Required reports whether the identity is preflux's own, and so one that the install can guard.
func (s State) Required() bool {
	return s.OfCloud || strings.HasPrefix(s.User, "system:serviceaccount:")
}

// Fix says how to put a guard in force.
func (s State) Fix() string {
	if s.OfCloud {
		return "Install preflux's chart in that cluster with `accessOnly: true` and `user: " + s.User + "`."
	}
	if !s.Required() {
		return "Install preflux's chart or deploy/access in the cluster, and run preflux as the service account that it makes."
	}
	return "If the chart made this account, upgrade the release with the same values. If deploy/ did, run `kubectl apply -k deploy/guard`. " +
		"For an account of your own, apply a copy of deploy/guard/policy.yaml that names it."
}

// Require returns an error if preflux has an identity of its own that no guard holds.
// The error counts as temporary, so that plans resume once someone has mended its cause.
func Require(ctx context.Context, c *live.Cluster) error {
	state, err := Read(ctx, c)
	if err != nil || state.Fault == "" || !state.Required() {
		return err
	}
	return fmt.Errorf("preflux does not plan without its write guard: %s. %s", state.Fault, strings.TrimSuffix(state.Fix(), "."))
}

// Read asks a cluster who preflux is, and for its admission policies. It fails only if the cluster does not answer.
func Read(ctx context.Context, c *live.Cluster) (State, error) {
	var (
		policies []admissionv1.ValidatingAdmissionPolicy
		bindings []admissionv1.ValidatingAdmissionPolicyBinding
		lists    errgroup.Group
	)
	lists.Go(func() error { return list(ctx, c, "ValidatingAdmissionPolicy", &policies) })
	lists.Go(func() error { return list(ctx, c, "ValidatingAdmissionPolicyBinding", &bindings) })
	user, err := c.Client.Identity(ctx)
	switch listErr := lists.Wait(); {
	case err != nil:
		return State{}, fmt.Errorf("the cluster does not say who preflux is: %w", err)
	case fault.Is(listErr, fault.Temporary):
		return State{}, fmt.Errorf("the admission policies cannot be read: %w", listErr)
	case listErr != nil:
		return State{User: user, OfCloud: c.Client.OfCloud, Fault: user + " may not list the admission policies and their bindings, so it cannot tell whether it is guarded"}, nil
	}
	state := judge(user, policies, bindings)
	state.OfCloud = c.Client.OfCloud
	return state, nil
}

func list[T any](ctx context.Context, c *live.Cluster, kind string, into *[]T) error {
	objects, err := c.List(ctx, schema.GroupKind{Group: admissionv1.GroupName, Kind: kind}, "")
	*into = make([]T, len(objects))
	for i, object := range objects {
		err = errors.Join(err, runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &(*into)[i]))
	}
	return err
}

func judge(user string, policies []admissionv1.ValidatingAdmissionPolicy, bindings []admissionv1.ValidatingAdmissionPolicyBinding) State {
	state := State{User: user, Fault: fmt.Sprintf("no ValidatingAdmissionPolicy %s* names %s, so the cluster itself would let it write", Prefix, user)}
	for _, policy := range policies {
		if !strings.HasPrefix(policy.Name, Prefix) || !names(policy.Spec, user) {
			continue
		}
		denies := func(b admissionv1.ValidatingAdmissionPolicyBinding) bool {
			return b.Spec.PolicyName == policy.Name && slices.Contains(b.Spec.ValidationActions, admissionv1.Deny) && matchesAll(b.Spec.MatchResources)
		}
		switch {
		case !complete(policy.Spec):
			state.Fault = fmt.Sprintf("the policy %s was changed, and lets some writes through", policy.Name)
		case !slices.ContainsFunc(bindings, denies):
			state.Fault = fmt.Sprintf("the policy %s is not bound to deny every write", policy.Name)
		default:
			return State{User: user, Policy: policy.Name}
		}
	}
	return state
}

func names(policy admissionv1.ValidatingAdmissionPolicySpec, user string) bool {
	return slices.ContainsFunc(policy.MatchConditions, func(condition admissionv1.MatchCondition) bool {
		return strings.Contains(condition.Expression, "'"+user+"'") || strings.Contains(condition.Expression, `"`+user+`"`)
	})
}

// complete reports whether a policy that names preflux holds each of its writes to being a dry run.
func complete(policy admissionv1.ValidatingAdmissionPolicySpec) bool {
	return len(policy.MatchConditions) == 1 && matchesAll(policy.MatchConstraints) &&
		slices.ContainsFunc(policy.Validations, func(v admissionv1.Validation) bool { return v.Expression == "has(request.dryRun) && request.dryRun" })
}

func matchesAll(match *admissionv1.MatchResources) bool {
	if match == nil {
		return true
	}
	empty := func(s *metav1.LabelSelector) bool { return s == nil || len(s.MatchLabels)+len(s.MatchExpressions) == 0 }
	everything := func(r admissionv1.NamedRuleWithOperations) bool {
		return slices.Contains(r.APIGroups, "*") && slices.Contains(r.APIVersions, "*") && slices.Contains(r.Resources, "*/*") &&
			slices.Contains(r.Operations, admissionv1.OperationAll) && len(r.ResourceNames) == 0 && (r.Scope == nil || *r.Scope == admissionv1.AllScopes)
	}
	return empty(match.NamespaceSelector) && empty(match.ObjectSelector) && len(match.ExcludeResourceRules) == 0 &&
		(len(match.ResourceRules) == 0 || slices.ContainsFunc(match.ResourceRules, everything))
}
