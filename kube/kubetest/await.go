package kubetest

import (
	"context"
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/discovery"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// served returns what discovery lists, each as group/version/resource.
func (c *Cluster) served() (sets.Set[string], error) {
	api, err := discovery.NewDiscoveryClientForConfig(c.Config)
	if err != nil {
		return nil, err
	}
	_, lists, err := api.ServerGroupsAndResources()
	if err != nil && !discovery.IsGroupDiscoveryFailedError(err) {
		return nil, err
	}
	served := sets.New[string]()
	for _, list := range lists {
		for _, resource := range list.APIResources {
			served.Insert(list.GroupVersion + "/" + resource.Name)
		}
	}
	return served, nil
}

func (c *Cluster) awaitCRD(ctx context.Context, obj *unstructured.Unstructured) error {
	var crd apiextensionsv1.CustomResourceDefinition
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(obj.Object, &crd); err != nil {
		return err
	}
	return await(ctx, crd.Name, func(context.Context) error {
		served, err := c.served()
		if err != nil {
			return err
		}
		for _, version := range crd.Spec.Versions {
			if served.Has(crd.Spec.Group+"/"+version.Name+"/"+crd.Spec.Names.Plural) != version.Served {
				return fmt.Errorf("discovery is out of date for version %s", version.Name)
			}
		}
		return nil
	})
}

const sentinelPolicy = `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: %[1]s}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [namespaces], resourceNames: [%[1]s]}
  validations: [{expression: "false"}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: %[1]s}
spec: {policyName: %[1]s, validationActions: [Deny]}
`

// awaitPolicies returns once every change to admission policies so far is in force. The server gives
// no sign of that, but it loads them in order, so it is enough to see a newer one refuse a request.
func (c *Cluster) awaitPolicies(ctx context.Context) error {
	probe := &corev1.Namespace{}
	probe.Name = "sentinel-" + rand.String(8)
	sentinel, err := Objects(fmt.Sprintf(sentinelPolicy, probe.Name))
	if err != nil {
		return err
	}
	for _, obj := range sentinel {
		if err := c.Client.Create(ctx, obj); err != nil {
			return err
		}
	}
	err = await(ctx, "admission policies", func(ctx context.Context) error {
		err := c.Client.Create(ctx, probe.DeepCopy(), client.DryRunAll)
		if err != nil && strings.Contains(err.Error(), "binding '"+probe.Name+"'") {
			return nil
		}
		return errors.Join(errors.New("the newest policy is not in force"), err)
	})
	for _, obj := range sentinel {
		err = errors.Join(err, c.Client.Delete(ctx, obj))
	}
	return err
}
