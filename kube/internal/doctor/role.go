package doctor

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/metadata"
	"sigs.k8s.io/yaml"

	"github.com/preflux/preflux/kube/internal/cluster"
)

// Role returns, in YAML, a ClusterRole and its binding that let the service
// account preflux/preflux read and dry-run the cluster's custom resources.
func Role(ctx context.Context, kubeconfig, kubeContext string) ([]byte, error) {
	config, name, err := cluster.Config(kubeconfig, kubeContext)
	if err != nil {
		return nil, err
	}
	client, err := metadata.NewForConfig(config)
	if err != nil {
		return nil, fmt.Errorf("connecting to %s: %w", name, err)
	}
	crds, err := client.Resource(apiextensionsv1.SchemeGroupVersion.WithResource("customresourcedefinitions")).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("listing the CustomResourceDefinitions of %s: %w; check that the kubeconfig reaches it, and may list them", name, err)
	}

	meta := metav1.ObjectMeta{Name: "preflux-custom-resources"}
	typeOf := func(kind string) metav1.TypeMeta {
		return metav1.TypeMeta{APIVersion: rbacv1.SchemeGroupVersion.String(), Kind: kind}
	}
	role, err := yaml.Marshal(rbacv1.ClusterRole{TypeMeta: typeOf("ClusterRole"), ObjectMeta: meta, Rules: rulesFor(crds.Items)})
	if err != nil {
		return nil, err
	}
	binding, err := yaml.Marshal(rbacv1.ClusterRoleBinding{
		TypeMeta:   typeOf("ClusterRoleBinding"),
		ObjectMeta: meta,
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: meta.Name},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: "preflux", Name: "preflux"}},
	})
	return slices.Concat(role, []byte("---\n"), binding), err
}

// rulesFor returns a rule for each API group.
func rulesFor(crds []metav1.PartialObjectMetadata) []rbacv1.PolicyRule {
	resources := map[string][]string{}
	for _, crd := range crds {
		// A CRD that borrows the admission policies' name must not open them to writes.
		if resource, group, _ := strings.Cut(crd.Name, "."); group != admissionv1.GroupName {
			resources[group] = append(resources[group], resource)
		}
	}
	rules := []rbacv1.PolicyRule{}
	for _, group := range slices.Sorted(maps.Keys(resources)) {
		slices.Sort(resources[group])
		rules = append(rules, rbacv1.PolicyRule{
			APIGroups: []string{group},
			Resources: resources[group],
			Verbs:     []string{"get", "list", "create", "patch", "delete"},
		})
	}
	return rules
}
