package workload_test

import (
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/preflux/preflux/kube/internal/cluster/workload"
)

func TestTemplate(t *testing.T) {
	const pod = "metadata: {labels: {app: shop}}, spec: {containers: [{name: app, image: shop}]}"
	for manifest, isWorkload := range map[string]bool{
		"{apiVersion: v1, kind: Pod, " + pod + "}":                                                      true,
		"{apiVersion: apps/v1, kind: DaemonSet, spec: {template: {" + pod + "}}}":                       true,
		"{apiVersion: batch/v1, kind: CronJob, spec: {jobTemplate: {spec: {template: {" + pod + "}}}}}": true,
		"{apiVersion: example.com/v1, kind: Deployment, spec: {template: {" + pod + "}}}":               false,
		"{apiVersion: apps/v1, kind: Deployment, spec: {}}":                                             false,
		"{apiVersion: apps/v1, kind: Deployment, spec: {template: {spec: {containers: app}}}}":          false,
	} {
		var object unstructured.Unstructured
		if err := yaml.Unmarshal([]byte(manifest), &object); err != nil {
			t.Fatal(err)
		}
		template := workload.Template(&object)
		if (template != nil) != isWorkload || isWorkload && (template.Labels["app"] != "shop" || template.Spec.Containers[0].Image != "shop") {
			t.Errorf("the template of %s is %v", manifest, template)
		}
	}
}
