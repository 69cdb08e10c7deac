// Package rbac judges the rights of a service account by its roles and bindings, where the server cannot be asked.
package rbac

import (
	"cmp"
	"slices"

	"k8s.io/apiserver/pkg/authentication/serviceaccount"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/component-helpers/auth/rbac/validation"
)

// An Account is a service account. Its zero value is none.
type Account struct{ Namespace, Name string }

// User returns the name by which the account is impersonated, or "" for none.
func (a Account) User() string {
	if a.Name == "" {
		return ""
	}
	return serviceaccount.MakeUsername(a.Namespace, a.Name)
}

// Binding returns the role that a RoleBinding or ClusterRoleBinding gives the account, if it gives it one.
func (a Account) Binding(object *unstructured.Unstructured) (role rbacv1.RoleRef, ok bool) {
	var binding rbacv1.RoleBinding
	if runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &binding) != nil {
		return role, false
	}
	groups := []string{"system:authenticated", "system:serviceaccounts", "system:serviceaccounts:" + a.Namespace}
	return binding.RoleRef, slices.ContainsFunc(binding.Subjects, func(s rbacv1.Subject) bool {
		switch s.Kind {
		case rbacv1.ServiceAccountKind:
			return a == Account{cmp.Or(s.Namespace, binding.Namespace), s.Name}
		case rbacv1.UserKind:
			return s.Name == a.User()
		default:
			return slices.Contains(groups, s.Name)
		}
	})
}

// A Request is what someone wants to do.
type Request struct{ Verb, Group, Resource, Name string }

// Rule returns the least rule that allows the request.
func (r Request) Rule() rbacv1.PolicyRule {
	rule := rbacv1.PolicyRule{Verbs: []string{r.Verb}, APIGroups: []string{r.Group}, Resources: []string{r.Resource}}
	if r.Name != "" {
		rule.ResourceNames = []string{r.Name}
	}
	return rule
}

// Rules returns a Role's or a ClusterRole's own rules.
func Rules(object *unstructured.Unstructured) []rbacv1.PolicyRule {
	var role rbacv1.ClusterRole
	_ = runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &role) // A malformed role grants nothing.
	return role.Rules
}

// Cover reports whether some rules allow all that others do.
func Cover(held []rbacv1.PolicyRule, wanted ...rbacv1.PolicyRule) bool {
	covered, _ := validation.Covers(held, wanted)
	return covered
}

// Aggregated returns those of all ClusterRoles whose own rules a role that aggregates others gets, at any depth.
// They count as rights, but a plan does not list their copying as a change of that role.
func Aggregated(role *unstructured.Unstructured, all []*unstructured.Unstructured) (members []*unstructured.Unstructured) {
	seen := map[string]bool{role.GetName(): true}
	for queue := []*unstructured.Unstructured{role}; len(queue) > 0; queue = queue[1:] {
		fields, aggregates := queue[0].Object["aggregationRule"].(map[string]any)
		var rule rbacv1.AggregationRule
		if !aggregates || runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &rule) != nil {
			members = append(members, queue[0])
		}
		for _, term := range rule.ClusterRoleSelectors {
			selector, err := metav1.LabelSelectorAsSelector(&term)
			for _, other := range all {
				if err == nil && !seen[other.GetName()] && selector.Matches(labels.Set(other.GetLabels())) {
					seen[other.GetName()], queue = true, append(queue, other)
				}
			}
		}
	}
	return members
}
