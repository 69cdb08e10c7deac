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
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/preflux/preflux/checks"
	"github.com/preflux/preflux/kube"
	"github.com/preflux/preflux/kube/fact"
	"github.com/preflux/preflux/kube/kubetest"
)

const (
	writes     = "CREATE, UPDATE"
	everywhere = "matchExpressions: [{key: kubernetes.io/metadata.name, operator: NotIn, values: [flux-system]}]"
	onlyFlux   = `{expression: "request.userInfo.username == 'system:serviceaccount:flux-system:kustomize-controller'", message: only Flux may write}`
)

// housePolicy writes a policy over the ConfigMaps of some namespaces. It also
// objects to the ConfigMap named probe, by which [fleet.awaitPolicy] knows it.
func housePolicy(operations, namespaces, validation, action string) string {
	const api = "admissionregistration.k8s.io/v1"
	return stream(
		object(api, "ValidatingAdmissionPolicy", "house", fmt.Sprintf(`spec:
  matchConstraints:
    namespaceSelector: {%s}
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], operations: [%s], resources: [configmaps]}
    - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [configmaps], resourceNames: [probe]}
  validations: [{expression: "object == null || object.metadata.name != 'probe'", message: probed}, %s]`, namespaces, operations, validation)),
		object(api, "ValidatingAdmissionPolicyBinding", "house", "spec: {policyName: house, validationActions: ["+action+"]}"))
}

// awaitPolicy returns once the server, which learns of policies and webhooks with a delay, objects to the probe in a namespace.
func (f *fleet) awaitPolicy(namespace string) {
	f.t.Helper()
	must(f.t, wait.PollUntilContextTimeout(f.t.Context(), 20*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
		err := f.cluster.Client.Create(ctx, kubetest.Object(f.t, configMap(namespace+"/probe", "")), client.DryRunAll)
		return strings.Contains(fmt.Sprint(err), "probed"), nil
	}))
}

func (f *fleet) enforce(namespace, manifests string) {
	f.t.Helper()
	f.cluster.MustApply(f.t, "admin", manifests)
	f.awaitPolicy(namespace)
}

// houseWebhook serves a validating webhook over the ConfigMaps outside flux-system, and writes its configuration.
func houseWebhook(t *testing.T, judge func(*admissionv1.AdmissionRequest) (refusal string, warnings []string)) string {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		if json.NewDecoder(r.Body).Decode(&review) != nil {
			w.WriteHeader(http.StatusBadRequest)
			return
		}
		refusal, warnings := judge(review.Request)
		if review.Request.Name == "probe" {
			refusal = "probed"
		}
		review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: refusal == "", Result: &metav1.Status{Message: refusal}, Warnings: warnings}
		_ = json.NewEncoder(w).Encode(review)
	}))
	t.Cleanup(server.Close)
	authority := base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	return object("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "house", fmt.Sprintf(`webhooks:
- name: house.example.com
  sideEffects: None
  failurePolicy: Ignore
  admissionReviewVersions: [v1]
  clientConfig: {url: %q, caBundle: %s}
  namespaceSelector: {%s}
  rules: [{apiGroups: [""], apiVersions: [v1], operations: ["*"], resources: [configmaps]}]`, server.URL, authority, everywhere))
}

// inNewNamespace is a change that brings the namespace blog, with these labels, and a ConfigMap in it.
func inNewNamespace(labels, data string) files {
	return files{"apps/blog.yaml": stream(object("v1", "Namespace", "blog", "  labels: {"+labels+"}"), configMap("blog/settings", data))}
}

func TestAnObjectInANewNamespaceMeetsThePoliciesOfThatNamespace(t *testing.T) {
	const needsMode = `{expression: "has(object.data) && 'mode' in object.data", message: the default namespace rule wants a mode}`
	t.Run("of the stand-in alone", func(t *testing.T) {
		f := newFleet(t, oneApp(""))
		f.enforce("default", housePolicy(writes, "matchLabels: {kubernetes.io/metadata.name: default}", needsMode, "Deny"))
		f.plan(inNewNamespace("", "a: b")).wantConclusion(checks.Success).wantChanges("create Namespace/blog", "create ConfigMap/blog/settings")
	})
	t.Run("of both", func(t *testing.T) {
		f := newFleet(t, oneApp(""))
		f.enforce("default", housePolicy(writes, everywhere, needsMode, "Deny"))
		f.plan(inNewNamespace("", "a: b")).wantConclusion(checks.Failure).shows("wants a mode")
		f.plan(inNewNamespace("", "mode: b")).wantConclusion(checks.Success)
	})
	t.Run("of the new one alone", func(t *testing.T) {
		f := newFleet(t, oneApp(""), object("v1", "Namespace", "strict", "  labels: {tier: strict}"))
		f.enforce("strict", housePolicy(writes, "matchLabels: {tier: strict}", needsMode, "Deny"))
		f.plan(inNewNamespace("tier: strict", "a: b")).wantConclusion(checks.Failure).shows("wants a mode")
		f.plan(inNewNamespace("tier: lax", "a: b")).wantConclusion(checks.Success)
	})
	t.Run("a webhook", func(t *testing.T) {
		f := newFleet(t, oneApp(""))
		f.enforce("default", houseWebhook(t, func(r *admissionv1.AdmissionRequest) (string, []string) {
			if strings.Contains(string(r.Object.Raw), "latest") {
				return "resource ConfigMap/" + r.Namespace + "/" + r.Name + " was blocked", nil
			}
			return "", nil
		}))
		f.plan(inNewNamespace("", "tag: latest")).wantConclusion(checks.ActionRequired).shows("ConfigMap/blog/settings was blocked", "merge the Namespace first")
		f.plan(files{"apps/a.yaml": configMap("web/a", "tag: latest")}).wantConclusion(checks.Failure)
	})
}

func TestTheServersWarningsAreShownOnceAndMasked(t *testing.T) {
	f := newFleet(t, oneApp(fromVars).with(files{"apps/b.yaml": configMap("web/b", "mode: a"), "apps/kept.yaml": configMap("web/kept", "mode: a")}),
		secret("flux-system/vars", "TOKEN: "+oldSecret))
	f.enforce("web", houseWebhook(t, func(r *admissionv1.AdmissionRequest) (string, []string) {
		var sent struct{ Data map[string]string }
		if json.Unmarshal(r.Object.Raw, &sent) != nil {
			return "", []string{"somebody may still read " + r.Name}
		}
		return "", []string{"the mode " + sent.Data["mode"] + " is going away"}
	}))
	r := f.plan(files{"apps/a.yaml": configMap("web/a", "mode: fast"), "apps/b.yaml": configMap("web/b", "mode: fast")}).wantConclusion(checks.Success)
	if strings.Count(r.Text, "is going away") != 1 || !strings.Contains(r.Text, "the mode fast is going away") {
		t.Errorf("want the one warning about the changed objects:\n%s", r.Text)
	}
	f.plan(files{"apps/a.yaml": configMap("web/a", "mode: '${TOKEN}'")}).wantFacts(fact.ServerWarns).shows("may quote a secret").hides(oldSecret)
	f.plan(files{"apps/b.yaml": ""}).wantConclusion(checks.Success).shows("somebody may still read b")
}

func TestAProtectedObjectCannotBeDeleted(t *testing.T) {
	guarded := func(data string) string {
		return object("v1", "ConfigMap", "web/guarded", "immutable: true\ndata: {"+data+"}")
	}
	protection := housePolicy("DELETE", everywhere, `{expression: "oldObject.metadata.name != 'guarded'", message: ask the data team first}`, "Deny")
	f := newFleet(t, oneApp("force: true").with(files{
		"apps/guarded.yaml": guarded("mode: a"), "apps/policy.yaml": protection,
		"cluster/more.yaml": kustomization("more", "more", ""), "more/guarded.yaml": configMap("default/guarded", ""),
	}),
		limitedRole, grantLimited("{apiGroups: ['*'], resources: ['*'], verbs: [get, list, create, patch]}"))
	f.awaitPolicy("web")

	f.plan(files{"apps/a.yaml": ""}).wantConclusion(checks.Success).wantChanges("delete ConfigMap/web/a")
	f.plan(files{"apps/guarded.yaml": ""}).wantConclusion(checks.Failure).wantChanges().shows("refuses to delete", "ask the data team first")
	f.plan(files{"apps/guarded.yaml": guarded("mode: b")}).wantConclusion(checks.Failure).wantChanges().shows("ask the data team first")
	f.plan(files{"cluster/more.yaml": ""}).wantConclusion(checks.Failure).shows("ask the data team first")
	f.plan(files{"apps/guarded.yaml": "", "apps/policy.yaml": ""}).wantConclusion(checks.ActionRequired).shows("may accept that once")

	// Without the right to dry-run a deletion, preflux evaluates the policies, and cannot ask a webhook.
	f.planAsLimited(files{"apps/guarded.yaml": ""}).wantConclusion(checks.Failure).shows("ask the data team first")
	f.planAsLimited(files{"apps/a.yaml": ""}).wantConclusion(checks.Success)
	f.cluster.MustApply(t, "admin", houseWebhook(t, func(*admissionv1.AdmissionRequest) (string, []string) { return "", nil }))
	f.planAsLimited(files{"apps/a.yaml": ""}).wantConclusion(checks.ActionRequired).wantChanges("delete ConfigMap/web/a").shows("may not dry-run its deletion")
}

func TestAPolicyThatAsksWhoWritesIsJudgedAsFlux(t *testing.T) {
	edit := files{"apps/a.yaml": configMap("web/a", "mode: b"), "apps/b.yaml": configMap("web/b", "mode: b"), "apps/gone.yaml": ""}
	changes := []string{"update ConfigMap/web/a", "create ConfigMap/web/b", "delete ConfigMap/web/gone"}
	start := func(t *testing.T, spec, validation string) *fleet {
		f := newFleet(t, oneApp(spec).with(files{"apps/gone.yaml": configMap("web/gone", "mode: a")}))
		f.enforce("web", housePolicy(writes+", DELETE", everywhere, validation, "Deny"))
		return f
	}
	t.Run("it admits Flux alone", func(t *testing.T) {
		f := start(t, "force: true", onlyFlux)
		f.plan(edit).wantConclusion(checks.Success).wantChanges(changes...).wantFacts()
		f.plan(inNewNamespace("", "a: b")).wantConclusion(checks.Success)
		f.plan(files{"apps/a.yaml": configMap("web/a", "'not a key': b")}).wantConclusion(checks.Failure)
		f.diagnoses("admission", "the policy house", "match condition")

		f.cluster.MustApply(t, "admin", houseWebhook(t, func(*admissionv1.AdmissionRequest) (string, []string) { return "", nil }))
		f.plan(edit).wantConclusion(checks.ActionRequired).wantChanges(changes...).shows("refuses preflux", "match condition")
	})
	t.Run("it refuses Flux alone", func(t *testing.T) {
		f := start(t, "", strings.NewReplacer("==", "!=", "only Flux may", "Flux may not").Replace(onlyFlux))
		f.plan(edit).wantConclusion(checks.Failure).shows("Flux may not write")
		f.diagnoses("admission", "no policy or webhook refuses preflux")
	})
	t.Run("only the server can evaluate it", func(t *testing.T) {
		f := start(t, "", `{expression: "!authorizer.group('').resource('nodes').check('get').allowed()", message: no administrators}`)
		f.plan(edit).wantConclusion(checks.ActionRequired).wantChanges(changes...).shows("refuses preflux", "match condition")
	})
}

// diagnoses checks what doctor says under one heading. Without parts, it must say nothing.
func (f *fleet) diagnoses(check string, parts ...string) {
	f.t.Helper()
	var said string
	for _, d := range newPlanner(f.t, f.settings).Diagnose(f.t.Context(), kube.Cluster{Kubeconfig: f.cluster.Kubeconfig}) {
		if d.Check == check {
			said = fmt.Sprintf("%+v", d)
		}
	}
	for _, part := range parts {
		if !strings.Contains(said, part) {
			f.t.Errorf("doctor does not say %q of %s: %s", part, check, said)
		}
	}
	if len(parts) == 0 && said != "" {
		f.t.Errorf("doctor says %s", said)
	}
}

func TestDoctorFindsAKyvernoThatWritesOnDryRuns(t *testing.T) {
	kyverno := func(tag string) string {
		return object("apps/v1", "Deployment", "web/kyverno", `  labels: {app.kubernetes.io/component: admission-controller}
spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {containers: [{name: kyverno, image: 'kyverno/kyverno:`+tag+`'}]}}}`)
	}
	asPolicy := strings.NewReplacer("example.com", "policies.kyverno.io", "Widget", "GeneratingPolicy", "widgets", "generatingpolicies").Replace
	f := newFleet(t, oneApp(""), asPolicy(widgets("")), kyverno("v1.16.2"))
	f.diagnoses("Kyverno")
	f.cluster.MustApply(t, "admin", asPolicy(widget("web/copy-secrets", "")))
	f.diagnoses("Kyverno", "Err:version 1.16.2 can make real writes", "GeneratingPolicy")
	f.cluster.MustApply(t, "admin", kyverno("v1.17.1"))
	f.diagnoses("Kyverno")
}

// Flux has applied the object and is ready, so only the server can tell that its next try will fail.
func TestWhatArrivedSinceTheLastApplyMayRefuseAnUnalteredObject(t *testing.T) {
	start := func(t *testing.T) *fleet {
		return newFleet(t, oneApp("").with(files{"apps/kept.yaml": configMap("web/kept", "mode: a")}))
	}
	edit := files{"apps/a.yaml": configMap("web/a", "mode: b")}
	t.Run("a policy", func(t *testing.T) {
		f := start(t)
		f.enforce("web", housePolicy(writes, everywhere, `{expression: "object.metadata.name == 'a'", message: no longer welcome}`, "Deny"))
		f.plan(edit).wantConclusion(checks.ActionRequired).shows("ConfigMap", "kept", "no longer welcome")
	})
	t.Run("a webhook", func(t *testing.T) {
		f := start(t)
		f.enforce("web", houseWebhook(t, func(request *admissionv1.AdmissionRequest) (refusal string, _ []string) {
			if request.Name != "a" {
				refusal = "no longer welcome"
			}
			return refusal, nil
		}))
		f.plan(edit).wantConclusion(checks.ActionRequired).shows("ConfigMap", "kept", "no longer welcome")
	})
}
