// Package rbac judges the rights of a service account whose roles or bindings
// are not in the cluster yet, so that the server cannot be asked.
package rbac

import (
	"cmp"
	"slices"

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
	return "system:serviceaccount:" + a.Namespace + ":" + a.Name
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

// Allows reports whether a Role or ClusterRole allows the request. A role that
// aggregates others and has no rules yet is given the benefit of the doubt.
func Allows(object *unstructured.Unstructured, request Request) bool {
	var role rbacv1.ClusterRole
	if runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &role) != nil {
		return false
	}
	if role.AggregationRule != nil && len(role.Rules) == 0 {
		return true
	}
	wanted := rbacv1.PolicyRule{Verbs: []string{request.Verb}, APIGroups: []string{request.Group}, Resources: []string{request.Resource}}
	if request.Name != "" {
		wanted.ResourceNames = []string{request.Name}
	}
	allowed, _ := validation.Covers(role.Rules, []rbacv1.PolicyRule{wanted})
	return allowed
}

// Aggregated returns those of all ClusterRoles whose own rules a role that aggregates others gets, at any depth.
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
