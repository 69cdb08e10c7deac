package deploy_test

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/preflux/preflux/kube/kubetest"
)

// Namespaces, CRDs, Pods, Services and objects with finalizers each have their own way of being deleted.
func TestTheAccountCanDeleteOnlyAsADryRun(t *testing.T) {
	cluster := kubetest.Shared(t)
	objects := map[string]string{
		"/api/v1/namespaces/default/configmaps/plain": `{apiVersion: v1, kind: ConfigMap, metadata: {name: plain, namespace: default}}`,
		"/api/v1/namespaces/default/configmaps/held":  `{apiVersion: v1, kind: ConfigMap, metadata: {name: held, namespace: default, finalizers: [example.com/hold]}}`,
		"/api/v1/namespaces/default/services/shop":    `{apiVersion: v1, kind: Service, metadata: {name: shop, namespace: default}, spec: {ports: [{port: 80}]}}`,
		"/api/v1/namespaces/default/pods/shop": `{apiVersion: v1, kind: Pod, metadata: {name: shop, namespace: default},` +
			` spec: {nodeName: a, containers: [{name: a, image: a}]}}`,
		"/api/v1/namespaces/shop": `{apiVersion: v1, kind: Namespace, metadata: {name: shop}}`,
		"/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/shop": `{apiVersion: admissionregistration.k8s.io/v1,` +
			` kind: ValidatingWebhookConfiguration, metadata: {name: shop}}`,
		"/apis/apiregistration.k8s.io/v1/apiservices/v1.example.com": `{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.example.com},` +
			` spec: {group: example.com, version: v1, groupPriorityMinimum: 1000, versionPriority: 100}}`,
		"/apis/apiextensions.k8s.io/v1/customresourcedefinitions/widgets.example.com": crd("widgets", "Widget", "example.com"),
	}
	for _, manifest := range objects {
		cluster.MustApply(t, "kubectl", "---\n"+manifest)
	}
	config, err := clientcmd.BuildConfigFromFlags("", install(t, cluster, "{path: deploy/access}"))
	must(t, err)
	account, err := rest.HTTPClientFor(config)
	must(t, err)
	send := func(path, body string) (int, string) {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodDelete, strings.TrimSuffix(config.Host, "/")+path, strings.NewReader(body))
		must(t, err)
		request.Header.Set("Content-Type", "application/json")
		response, err := account.Do(request)
		must(t, err)
		defer response.Body.Close()
		answer, err := io.ReadAll(response.Body)
		must(t, err)
		return response.StatusCode, string(answer)
	}

	for path, manifest := range objects {
		for _, way := range []struct {
			query, body string
			dryRun      bool
		}{
			{"?dryRun=All", "", true},
			{"?dryRun=All&propagationPolicy=Foreground", "", true},
			{"", `{"dryRun": ["All"]}`, true},
			{"", "", false},
			{"?gracePeriodSeconds=0", "", false},
			{"?propagationPolicy=Orphan", "", false},
			{"", `{"propagationPolicy": "Foreground"}`, false},
			{"?dryRun=All", `{}`, false}, // The body overrides the query.
			{"?dryRun=All", `{"dryRun": []}`, false},
		} {
			status, answer := send(path+way.query, way.body)
			if refused := status == http.StatusForbidden && strings.Contains(answer, guard); refused == way.dryRun || way.dryRun && status >= http.StatusMultipleChoices {
				t.Errorf("DELETE %s%s with the body %q: %d %s", path, way.query, way.body, status, answer)
			}
		}
		object := kubetest.Object(t, "---\n"+manifest)
		must(t, cluster.Client.Get(t.Context(), client.ObjectKeyFromObject(object), object))
		if object.GetDeletionTimestamp() != nil {
			t.Errorf("%s is being deleted", path)
		}
	}
	if status, answer := send("/api/v1/namespaces/default/configmaps?dryRun=All", ""); status != http.StatusForbidden {
		t.Errorf("the deletion of a collection: %d %s", status, answer)
	}
}
