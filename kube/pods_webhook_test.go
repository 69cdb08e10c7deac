package kube_test

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/preflux/preflux/kube/fact"
	"github.com/preflux/preflux/kube/kubetest"
)

// injectOrDeny is a webhook that denies the tag latest, and adds a sidecar of 512Mi to any other Pod.
func injectOrDeny(w http.ResponseWriter, r *http.Request) {
	var review admissionv1.AdmissionReview
	var pod corev1.Pod
	if json.NewDecoder(r.Body).Decode(&review) != nil || json.Unmarshal(review.Request.Object.Raw, &pod) != nil {
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	review.Response = &admissionv1.AdmissionResponse{
		UID: review.Request.UID, Allowed: true, PatchType: new(admissionv1.PatchTypeJSONPatch),
		Patch: []byte(`[{"op": "add", "path": "/spec/containers/-", "value": {"name": "proxy", "image": "proxy", "resources": {"requests": {"memory": "512Mi"}}}}]`),
	}
	if strings.HasSuffix(pod.Spec.Containers[0].Image, ":latest") {
		review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Result: &metav1.Status{Message: "pin the image"}}
	}
	_ = json.NewEncoder(w).Encode(review)
}

func TestAWebhookOnPodsCounts(t *testing.T) {
	server := httptest.NewTLSServer(http.HandlerFunc(injectOrDeny))
	t.Cleanup(server.Close)
	authority := base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	inMesh := strings.NewReplacer("NS", "mesh").Replace
	const small, latest = "resources: {requests: {memory: 64Mi}}, ", "image: 'shop:latest'"
	shopFile := func(spec, container string) files {
		return files{"apps/shop.yaml": inMesh(shopOf(spec, small+container))}
	}

	f := newFleet(t, oneApp(fromVars).with(files{"cluster/hook.yaml": object("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", "mesh", fmt.Sprintf(`webhooks:
- name: mesh.example.com
  sideEffects: None
  admissionReviewVersions: [v1]
  clientConfig: {url: %q, caBundle: %s}
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: mesh}}
  rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]`, server.URL, authority))}),
		inMesh(unlabelled), inMesh(quotaOf("hard: {requests.memory: 1Gi}")), secret("flux-system/vars", "TOKEN: "+oldSecret))
	// awaitRefusal returns once the server, which learns of webhooks and quotas with a delay, refuses a Pod with some words.
	awaitRefusal := func(image, words string) {
		probe := kubetest.Object(t, object("v1", "Pod", "mesh/probe", "spec: {containers: [{name: app, "+small+image+"}]}"))
		must(t, wait.PollUntilContextTimeout(t.Context(), 10*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
			return strings.Contains(fmt.Sprint(f.cluster.Client.Create(ctx, probe.DeepCopy(), client.DryRunAll)), words), nil
		}))
	}
	awaitRefusal(latest, "pin the image")

	f.plan(shopFile("", "")).wantPods()
	f.plan(shopFile("replicas: 2", "")).wantPods("Deployment/shop start ResourceQuota").shows("requests.memory=576Mi")
	f.plan(shopFile("", latest)).wantPods("Deployment/shop start").shows("pin the image")
	f.plan(shopFile("", latest+", args: ['${TOKEN}']")).wantPods("Deployment/shop start").shows("pin the image").hides(oldSecret)
	f.plan(shopFile("", latest).with(files{"cluster/hook.yaml": ""})).wantFacts(fact.NotVerified).shows("this change may alter that")

	// A quota without room for one Pod has the server refuse it, and so not show the sidecar.
	must(t, f.cluster.Client.Status().Patch(t.Context(), kubetest.Object(t, inMesh(quotaOf(""))),
		client.RawPatch(types.MergePatchType, []byte(`{"status": {"hard": {"requests.memory": "1Gi"}, "used": {"requests.memory": "900Mi"}}}`))))
	awaitRefusal(nextImage, "exceeded quota")
	f.plan(shopFile("", "")).wantPods("Deployment/shop start ResourceQuota").shows("requests.memory=576Mi")

	server.Close()
	if r := f.tryToRun(f.propose(shopFile("", ""))).wantPods("Deployment/shop start").shows("Bring the admission webhook back"); !r.Temporary {
		t.Errorf("the plan is not to be tried again:\n%s", r.Text)
	}
}
