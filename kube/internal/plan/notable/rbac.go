package notable

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/component-helpers/auth/rbac/validation"

	"github.com/preflux/preflux/kube/internal/secrecy/mask"
)

// mostRights bounds the rights that are compared one by one.
const mostRights = 20_000

// Rights returns what a role newly allows, as in "get, list secrets". Every
// chart brings a role, so of a new role it returns only the far-reaching rights.
func (c Change) Rights() []string {
	if c.Kind.Group != rbacv1.GroupName || c.After == nil {
		return nil
	}
	before, after := decode[rbacv1.ClusterRole](c.Before).Rules, decode[rbacv1.ClusterRole](c.After).Rules
	if countRights(after) > mostRights {
		return nil
	}
	for _, rule := range before { // What is hidden may have allowed anything.
		for _, names := range [][]string{rule.Verbs, rule.APIGroups, rule.Resources, rule.NonResourceURLs} {
			if i := slices.Index(names, mask.Hidden); i >= 0 {
				names[i] = "*"
			}
		}
	}
	_, gained := validation.Covers(before, after)
	verbs := map[string][]string{}
	for _, right := range gained {
		if c.Before != nil || farReaching(right, c.Kind.Kind == "ClusterRole") {
			verbs[target(right)] = append(verbs[target(right)], right.Verbs[0])
		}
	}
	var rights []string
	for _, target := range slices.Sorted(maps.Keys(verbs)) {
		rights = append(rights, strings.Join(without(verbs[target], nil), ", ")+" "+target)
	}
	return rights
}

func countRights(rules []rbacv1.PolicyRule) (n int) {
	for _, r := range rules {
		n += len(r.Verbs) * (len(r.APIGroups)*len(r.Resources)*max(len(r.ResourceNames), 1) + len(r.NonResourceURLs))
	}
	return n
}

// target names what a rule with one verb and one resource is about, as kubectl does.
func target(right rbacv1.PolicyRule) string {
	if len(right.NonResourceURLs) > 0 {
		return right.NonResourceURLs[0]
	}
	name := strings.TrimSuffix(right.Resources[0]+"."+right.APIGroups[0], ".")
	return strings.Join(append([]string{name}, right.ResourceNames...), " ")
}

// farReaching reports whether a rule with one verb and one resource is a way to most other rights.
func farReaching(right rbacv1.PolicyRule, clusterWide bool) bool {
	if len(right.Resources) == 0 {
		return false
	}
	name := target(right)
	return slices.Contains([]string{"escalate", "bind", "impersonate"}, right.Verbs[0]) ||
		slices.Contains([]string{"*.*", "*", "pods/exec", "nodes/proxy", "serviceaccounts/token"}, name) ||
		clusterWide && name == "secrets"
}

// Grants returns the role of a binding, as Kind/name, and the subjects that gain it, as Kind/namespace/name.
func (c Change) Grants() (role string, subjects []string) {
	if c.Kind.Group != rbacv1.GroupName {
		return "", nil
	}
	before, after := decode[rbacv1.RoleBinding](c.Before), decode[rbacv1.RoleBinding](c.After)
	names := func(binding rbacv1.RoleBinding) []string {
		var names []string
		for _, s := range binding.Subjects {
			names = append(names, path.Join(s.Kind, s.Namespace)+"/"+cmp.Or(s.Name, mask.Hidden))
		}
		return names
	}
	if before.RoleRef.Kind != after.RoleRef.Kind || before.RoleRef.Name != after.RoleRef.Name {
		before.Subjects = nil
	}
	return after.RoleRef.Kind + "/" + after.RoleRef.Name, without(names(after), names(before))
}

// decode reads the fields that make a role or a binding. If masking has changed their shape, they stay empty.
func decode[T any](object map[string]any) (typed T) {
	fields := map[string]any{"rules": object["rules"], "subjects": object["subjects"], "roleRef": object["roleRef"]}
	_ = runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &typed)
	return typed
}
