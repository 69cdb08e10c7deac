package kube_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/preflux/preflux/kube"
	"github.com/preflux/preflux/kube/fact"
	"github.com/preflux/preflux/kube/kubetest"
)

// A podCase is a change to one namespace, which manifests call NS.
type podCase struct {
	base, head []string
	// want holds the pod-refused facts, each as "Kind/name consequence refuser", where the consequence of a warning is "later".
	want  []string
	shows []string
}

// runPodCases plans each case in a namespace of its own, so that nothing the server caches of one bears on another.
func runPodCases(t *testing.T, cases map[string]podCase) {
	file := func(name string, manifests []string) files {
		namespace := strings.ToLower(strings.ReplaceAll(name, " ", "-"))
		return files{"apps/" + namespace + ".yaml": strings.ReplaceAll(stream(manifests...), "NS", namespace)}
	}
	base := oneApp(fromVars)
	for name, c := range cases {
		if c.base != nil {
			base.with(file(name, c.base))
		}
	}
	f := newFleet(t, base, secret("flux-system/vars", "TOKEN: "+oldSecret+", SIZE: 777Mi"))
	planner := newPlanner(t, kube.Settings{})
	for name, c := range cases {
		request := f.propose(file(name, c.head))
		t.Run(name, func(t *testing.T) {
			r := planWith(t, planner, request).wantOwners("applied " + apps).wantPods(c.want...).shows(c.shows...).hides(oldSecret)
			for _, change := range r.Changes {
				if change.Restarts && slices.ContainsFunc(r.Facts, func(f kube.Fact) bool {
					return f.Kind == fact.PodRefused && f.Case != fact.Racing && f.Object == change.Object
				}) {
					t.Errorf("%s gets no Pod, and is said to restart", change.Object)
				}
			}
			if strings.Contains(r.JSON, "777Mi") {
				t.Errorf("the plan shows a secret size:\n%s", r.Text)
			}
		})
	}
}

var podCases = map[fact.Case]string{
	fact.Usual: "rollout", fact.ToStart: "start", fact.ToScale: "scale", fact.ForJob: "job", fact.Outage: "outage", fact.Claims: "claim", fact.Racing: "race",
}

func (r result) wantPods(want ...string) result {
	r.t.Helper()
	var got []string
	for _, f := range r.Facts {
		if f.Kind == fact.PodRefused || f.Kind == fact.PodsIrreplaceable {
			refuser, _, _ := strings.Cut(f.Other, "/")
			needs := podCases[f.Case]
			if f.Kind == fact.PodsIrreplaceable {
				needs = "later"
			}
			got = append(got, strings.TrimSpace(fmt.Sprintf("%s/%s %s %s %s",
				f.Object.Kind, f.Object.Name, needs, refuser, map[bool]string{true: "(old)"}[f.Old])))
		}
	}
	return r.want("refused Pods", got, want)
}

// podsOf writes a workload in NS. spec, pod and container are further members of flow mappings.
func podsOf(kind, name, spec, pod, container string) string {
	if !strings.Contains(container, "image:") {
		container = "image: 'shop:1', " + container
	}
	api, selector := "apps/v1", "selector: {matchLabels: {app: a}}, "
	if kind == "Job" || kind == "CronJob" {
		api, selector, pod = "batch/v1", "", "restartPolicy: Never, "+pod
	}
	template := fmt.Sprintf("template: {metadata: {labels: {app: a}}, spec: {containers: [{name: app, %s}], %s}}", container, pod)
	if kind == "CronJob" {
		template = "schedule: '@daily', jobTemplate: {spec: {" + template + "}}"
	}
	return object(api, kind, "NS/"+name, "spec: {"+selector+template+", "+spec+"}")
}

func shopOf(spec, container string) string { return podsOf("Deployment", "shop", spec, "", container) }

func enforcing(level string) string {
	return object("v1", "Namespace", "NS", "  labels: {pod-security.kubernetes.io/enforce: "+level+"}")
}

func quotaOf(spec string) string {
	return object("v1", "ResourceQuota", "NS/budget", "spec: {"+spec+"}")
}

func limitRange(limit string) string {
	return object("v1", "LimitRange", "NS/limits", "spec: {limits: [{"+limit+"}]}")
}

// policyOn writes a policy and its binding, for one resource in NS.
func policyOn(resource, spec, binding string) string {
	const api = "admissionregistration.k8s.io/v1"
	return stream(
		object(api, "ValidatingAdmissionPolicy", "NS", fmt.Sprintf(`spec:
  matchConstraints:
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: NS}}
    resourceRules: [{apiGroups: ["*"], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [%s]}]
  %s`, resource, spec)),
		object(api, "ValidatingAdmissionPolicyBinding", "NS", "spec: {policyName: NS, validationActions: [Deny], "+binding+"}"))
}

const (
	privileged  = "securityContext: {privileged: true}"
	nextImage   = "image: 'shop:1.1'"
	onlyVersion = `validations: [{expression: "object.spec.containers.all(c, c.image == 'shop:1')", message: only version 1}]`
	withClaim   = "volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 2Gi}}}}]"
)

var (
	unlabelled = object("v1", "Namespace", "NS", "")
	baseline   = enforcing("baseline")
)

func TestEachKindOfWorkloadNeedsPodsInItsOwnWay(t *testing.T) {
	turning := func(kind, spec string, want ...string) podCase {
		return podCase{
			base: []string{baseline, podsOf(kind, "shop", spec, "", "")},
			head: []string{baseline, podsOf(kind, "shop", spec, "", privileged)}, want: want,
		}
	}
	refused := shopOf("", privileged)
	runPodCases(t, map[string]podCase{
		"Recreate":      turning("Deployment", "strategy: {type: Recreate}", "Deployment/shop outage Namespace"),
		"paused":        turning("Deployment", "paused: true"),
		"no replicas":   turning("Deployment", "replicas: 0"),
		"StatefulSet":   turning("StatefulSet", "replicas: 2", "StatefulSet/shop rollout Namespace"),
		"OnDelete":      turning("StatefulSet", "updateStrategy: {type: OnDelete}", "StatefulSet/shop later Namespace"),
		"all held back": turning("StatefulSet", "updateStrategy: {rollingUpdate: {partition: 1}}"),
		"DaemonSet":     turning("DaemonSet", "", "DaemonSet/shop outage Namespace"),
		"ReplicaSet":    turning("ReplicaSet", "", "ReplicaSet/shop later Namespace"),
		"suspended":     turning("CronJob", "suspend: true"),
		"a new Job":     {base: []string{baseline}, head: []string{baseline, podsOf("Job", "once", "", "", privileged)}, want: []string{"Job/once job Namespace"}},
		"a bump of Pods that could not be replaced": {
			base: []string{baseline, refused}, head: []string{baseline, shopOf("", privileged+", "+nextImage)}, want: []string{"Deployment/shop rollout Namespace"},
		},
		"a CronJob that fails already": {
			base: []string{baseline, podsOf("CronJob", "backup", "", "", privileged)},
			head: []string{baseline, podsOf("CronJob", "backup", "", "", privileged+", "+nextImage)}, want: []string{"CronJob/backup job Namespace (old)"},
		},
		"a stricter level over an old fault": {base: []string{baseline, refused}, head: []string{enforcing("restricted"), refused}},
		"a name too long for a label": {
			base: []string{unlabelled}, head: []string{unlabelled, podsOf("StatefulSet", strings.Repeat("a", 55), "", "", "")},
			want: []string{"StatefulSet/" + strings.Repeat("a", 55) + " start"}, shows: []string{"63"},
		},
	})
}

func TestConstraintsThatComeWithTheChangeCount(t *testing.T) {
	const large = "resources: {limits: {memory: 2Gi}}"
	small, wide := limitRange("type: Container, max: {memory: 1Gi}"), limitRange("type: Container, max: {memory: 4Gi}")
	plain, account := shopOf("", ""), podsOf("Deployment", "shop", "", "serviceAccountName: shop", "")
	urgent := func(container string) string {
		return podsOf("Deployment", "shop", "", "priorityClassName: NS", container)
	}
	class := object("scheduling.k8s.io/v1", "PriorityClass", "NS", "value: 10")
	byController := policyOn("pods", `validations: [{expression: "request.userInfo.username.startsWith('system:serviceaccount:kube-system:')"}]`, "")
	byParams := func(image string) string {
		return stream(configMap("NS/allowed", "image: '"+image+"'"), policyOn("pods", `paramKind: {apiVersion: v1, kind: ConfigMap}
  validations: [{expression: "object.spec.containers[0].image == params.data.image"}]`, "paramRef: {name: allowed, parameterNotFoundAction: Deny}"))
	}
	runPodCases(t, map[string]podCase{
		"a new namespace and its level":    {head: []string{baseline, shopOf("", privileged)}, want: []string{"Deployment/shop start Namespace"}, shows: []string{"privileged"}},
		"a new namespace and its limits":   {head: []string{unlabelled, small, shopOf("", large)}, want: []string{"Deployment/shop start LimitRange"}, shows: []string{"is 1Gi, but limit is 2Gi"}},
		"a new namespace and its quota":    {head: []string{unlabelled, quotaOf("hard: {pods: 1}"), shopOf("replicas: 2", "")}, want: []string{"Deployment/shop start ResourceQuota"}},
		"a new namespace and its account":  {head: []string{baseline, object("v1", "ServiceAccount", "NS/shop", ""), account}},
		"a new namespace without account":  {head: []string{unlabelled, account}, want: []string{"Deployment/shop start ServiceAccount"}, shows: []string{"ServiceAccount shop"}},
		"defaults that satisfy a quota":    {head: []string{unlabelled, small, quotaOf("hard: {limits.memory: 1Gi}"), plain}},
		"a LimitRange is widened":          {base: []string{unlabelled, small, plain}, head: []string{unlabelled, wide, shopOf("", large)}},
		"a LimitRange lowers its defaults": {base: []string{unlabelled, wide, plain}, head: []string{unlabelled, small, shopOf("", nextImage)}},
		"a LimitRange is narrowed":         {base: []string{unlabelled, wide, shopOf("", large)}, head: []string{unlabelled, small, shopOf("", large)}, want: []string{"Deployment/shop later LimitRange"}},
		"a default limit below a request": {
			base: []string{unlabelled, shopOf("", "resources: {requests: {memory: 2Gi}}")},
			head: []string{unlabelled, small, shopOf("", "resources: {requests: {memory: 2Gi}}")}, want: []string{"Deployment/shop later LimitRange"},
		},
		"a request above the default limit": {
			base: []string{unlabelled, small, plain}, head: []string{unlabelled, small, shopOf("", "resources: {requests: {memory: 2Gi}}")},
			want: []string{"Deployment/shop rollout LimitRange"}, shows: []string{"default memory limit per Container is 1Gi"},
		},
		"a claim above a LimitRange": {
			base: []string{unlabelled, limitRange("type: PersistentVolumeClaim, max: {storage: 1Gi}")},
			head: []string{unlabelled, limitRange("type: PersistentVolumeClaim, max: {storage: 1Gi}"), podsOf("StatefulSet", "db", withClaim, "", "")},
			want: []string{"StatefulSet/db claim LimitRange"},
		},
		"a class arrives":    {base: []string{unlabelled, plain}, head: []string{unlabelled, class, urgent("")}},
		"a class is missing": {base: []string{unlabelled, plain}, head: []string{unlabelled, urgent("")}, want: []string{"Deployment/shop rollout PriorityClass"}},
		"a class goes":       {base: []string{unlabelled, class, urgent("")}, head: []string{unlabelled, urgent("")}, want: []string{"Deployment/shop later PriorityClass"}},
		"an arriving class hides nothing": {
			base: []string{baseline, plain}, head: []string{baseline, class, urgent(privileged)}, want: []string{"Deployment/shop rollout Namespace"},
		},
		"a lifted level hides no policy": {
			base: []string{baseline, policyOn("pods", onlyVersion, ""), plain},
			head: []string{unlabelled, policyOn("pods", onlyVersion, ""), shopOf("", privileged+", "+nextImage)},
			want: []string{"Deployment/shop rollout ValidatingAdmissionPolicy"}, shows: []string{"only version 1"},
		},
		"a policy goes":                     {base: []string{unlabelled, policyOn("pods", onlyVersion, ""), plain}, head: []string{unlabelled, shopOf("", nextImage)}},
		"a policy lets only controllers in": {base: []string{unlabelled, byController, plain}, head: []string{unlabelled, byController, shopOf("", nextImage)}},
		"the parameters of a policy follow": {base: []string{unlabelled, byParams("shop:1"), plain}, head: []string{unlabelled, byParams("shop:1.1"), shopOf("", nextImage)}},
		"a policy arrives with parameters": {
			base: []string{unlabelled, plain}, head: []string{unlabelled, byParams("shop:1.1"), plain}, want: []string{"Deployment/shop later ValidatingAdmissionPolicy"},
		},
	})
}

func TestQuotaIsWorkedOutOverTheRollout(t *testing.T) {
	const (
		half  = "resources: {requests: {memory: 512Mi}}"
		whole = "resources: {requests: {memory: 1Gi}}"
	)
	twoPods, memory := quotaOf("hard: {pods: 2}"), quotaOf("hard: {requests.memory: 1536Mi}")
	under := func(quota string, base, head []string, want ...string) podCase {
		return podCase{base: append(base, unlabelled, quota), head: append(head, unlabelled, quota), want: want}
	}
	bump := func(kind, spec string, want ...string) podCase {
		return under(twoPods, []string{podsOf(kind, "shop", spec, "", "")}, []string{podsOf(kind, "shop", spec, "", nextImage)}, want...)
	}
	other := podsOf("Deployment", "other", "", "", "")
	runPodCases(t, map[string]podCase{
		"no room to surge":     bump("Deployment", "replicas: 2", "Deployment/shop rollout ResourceQuota"),
		"one may be away":      bump("Deployment", "replicas: 2, strategy: {rollingUpdate: {maxUnavailable: 1}}"),
		"a StatefulSet":        bump("StatefulSet", "replicas: 2"),
		"larger Pods":          under(memory, []string{podsOf("StatefulSet", "db", "replicas: 2", "", half)}, []string{podsOf("StatefulSet", "db", "replicas: 2", "", whole)}, "StatefulSet/db rollout ResourceQuota"),
		"fewer and new Pods":   under(twoPods, []string{shopOf("replicas: 2", "")}, []string{shopOf("replicas: 1", nextImage)}),
		"another one goes":     under(twoPods, []string{shopOf("", ""), other}, []string{shopOf("replicas: 2", "")}),
		"two want one place":   under(quotaOf("hard: {pods: 3}"), []string{shopOf("", ""), other}, []string{shopOf("replicas: 2", ""), podsOf("Deployment", "other", "replicas: 2", "", "")}, "Deployment/shop race ResourceQuota", "Deployment/other race ResourceQuota"),
		"a place is taken":     under(twoPods, []string{podsOf("StatefulSet", "db", "", "", "")}, []string{podsOf("StatefulSet", "db", "", "", nextImage), shopOf("replicas: 3", "")}, "Deployment/shop start ResourceQuota", "StatefulSet/db race ResourceQuota"),
		"two take turns":       under(quotaOf("hard: {pods: 3}"), []string{shopOf("", ""), other}, []string{shopOf("", nextImage), podsOf("Deployment", "other", "", "", nextImage)}),
		"two billion replicas": under(twoPods, []string{shopOf("", "")}, []string{shopOf("replicas: 2000000000", nextImage)}, "Deployment/shop rollout ResourceQuota"),
		"a Job runs in turn":   under(twoPods, nil, []string{podsOf("Job", "many", "parallelism: 5", "", "")}),
		"out of scope":         under(quotaOf("hard: {pods: 0}, scopes: [BestEffort]"), nil, []string{shopOf("", half)}),
		"in scope":             under(quotaOf("hard: {pods: 0}, scopes: [BestEffort]"), nil, []string{shopOf("", "")}, "Deployment/shop start ResourceQuota"),
		"claims":               under(quotaOf("hard: {requests.storage: 3Gi}"), nil, []string{podsOf("StatefulSet", "db", "replicas: 2, "+withClaim, "", "")}, "StatefulSet/db claim ResourceQuota"),
		"a quota asks for requests": {
			base: []string{unlabelled, shopOf("", "")}, head: []string{unlabelled, memory, shopOf("", "")},
			want: []string{"Deployment/shop later ResourceQuota"}, shows: []string{"must specify requests.memory"},
		},
		"a quota falls to what runs":    {base: []string{unlabelled, shopOf("replicas: 2", "")}, head: []string{unlabelled, twoPods, shopOf("replicas: 2", "")}},
		"a quota falls below what runs": {base: []string{unlabelled, shopOf("replicas: 3", "")}, head: []string{unlabelled, twoPods, shopOf("replicas: 3", "")}, want: []string{"Deployment/shop later ResourceQuota"}},
	})
}

func TestARefusalOfPodsQuotesNoSecret(t *testing.T) {
	const token = "env: [{name: TOKEN, value: '${TOKEN}'}]"
	telling := policyOn("pods", `validations: [{expression: "!has(object.spec.containers[0].env)", message: no variables, messageExpression: "object.spec.containers[0].env[0].value.upperAscii()"}]`, "")
	runPodCases(t, map[string]podCase{
		"Pod Security": {
			base: []string{baseline}, head: []string{baseline, shopOf("", "securityContext: {capabilities: {add: ['${TOKEN}']}}")},
			want: []string{"Deployment/shop start Namespace"}, shows: []string{"non-default capabilities"},
		},
		"a live policy": {
			base: []string{unlabelled, telling}, head: []string{unlabelled, telling, shopOf("", token)},
			want: []string{"Deployment/shop start ValidatingAdmissionPolicy"}, shows: []string{"no variables"},
		},
		"an arriving policy": {
			base: []string{unlabelled, shopOf("", token)}, head: []string{unlabelled, telling, shopOf("", token)},
			want: []string{"Deployment/shop later ValidatingAdmissionPolicy"}, shows: []string{"no variables"},
		},
		"a secret quota": {
			head: []string{unlabelled, quotaOf("hard: {requests.memory: '${SIZE}'}"), shopOf("", "resources: {requests: {memory: 1Gi}}")},
			want: []string{"Deployment/shop start ResourceQuota"},
		},
		"a secret default": {
			head: []string{unlabelled, limitRange("type: Container, default: {memory: '${SIZE}'}"), quotaOf("hard: {limits.memory: 1Mi}"), shopOf("", "")},
			want: []string{"Deployment/shop start ResourceQuota"},
		},
		"words that the stand-in gets too": {
			base: []string{unlabelled}, head: []string{unlabelled, podsOf("StatefulSet", strings.Repeat("b", 55), "", "", token)},
			want: []string{"StatefulSet/" + strings.Repeat("b", 55) + " start"}, shows: []string{"63"},
		},
	})
}

func TestAnArrivingPolicyJudgesTheOtherObjects(t *testing.T) {
	inWeb := func(resource, spec string) string {
		return strings.ReplaceAll(policyOn(resource, spec, ""), "NS", "web")
	}
	onlyB := inWeb("configmaps", `validations: [{expression: "object.data.mode == 'b'", message: only mode b}]`)
	f := newFleet(t, oneApp("").with(files{"apps/old.yaml": configMap("web/old", "mode: b")}))

	f.plan(files{"apps/policy.yaml": onlyB, "apps/old.yaml": ""}).wantOwners("failed "+apps).wantFacts(fact.Refused).shows("ConfigMap web/a", "only mode b").
		wantChanges("delete ConfigMap/web/old", "create ValidatingAdmissionPolicy/web", "create ValidatingAdmissionPolicyBinding/web")
	f.plan(files{"apps/policy.yaml": onlyB, "apps/a.yaml": configMap("web/a", "mode: b")}).wantOwners("applied " + apps).wantFacts()
	f.plan(files{"apps/policy.yaml": strings.Replace(onlyB, "[Deny]", "[Warn]", 1)}).wantOwners("applied " + apps).wantFacts()

	// The owner's own objects are created before the policy is in force, and another's are not.
	onCreate := strings.Replace(onlyB, "CREATE, UPDATE", "CREATE", 1)
	f.plan(files{"apps/policy.yaml": onCreate, "apps/c.yaml": configMap("web/c", "mode: c")}).wantOwners("applied " + apps)
	f.plan(files{"cluster/policy.yaml": onCreate, "apps/c.yaml": configMap("web/c", "mode: c")}).wantOwners("applied "+root, "failed "+apps)

	login := secret("web/login", "password: "+oldSecret)
	f.plan(files{"apps/login.yaml": stream(login, inWeb("secrets", `validations: [{expression: "object.type != 'Opaque'"}]`))}).wantOwners("failed " + apps)
	f.plan(files{"apps/login.yaml": stream(login, inWeb("secrets", `validations: [{expression: "object.data.password < 'n'"}]`))}).
		wantOwners("applied " + apps).wantFacts(fact.NotVerified)
	f.plan(files{"apps/policy.yaml": inWeb("configmaps", `validations: [{expression: "authorizer.path('/x').check('get').allowed()"}]`)}).
		wantOwners("applied " + apps).wantFacts(fact.NotVerified)
}

func TestUndoingAStuckRolloutNeedsNoPod(t *testing.T) {
	inUndone := strings.NewReplacer("NS", "undone").Replace
	f := newFleet(t, oneApp("").with(files{"apps/shop.yaml": inUndone(shopOf("", nextImage))}), inUndone(unlabelled))
	stuck := kubetest.Object(t, inUndone(shopOf("", "")))
	must(t, f.cluster.Client.Status().Patch(t.Context(), stuck, client.RawPatch(types.MergePatchType, []byte(`{"status": {"observedGeneration": 1, "replicas": 1}}`))))
	madeBy := func(kind, name, manifest string) string {
		return strings.Replace(inUndone(manifest), "metadata:\n", fmt.Sprintf(
			"metadata:\n  labels: {pod-template-hash: old}\n  ownerReferences: [{apiVersion: apps/v1, kind: %s, name: %s, uid: %s, controller: true}]\n", kind, name, stuck.GetUID()), 1)
	}
	f.cluster.MustApply(t, "kube-controller-manager", stream(madeBy("Deployment", "shop", podsOf("ReplicaSet", "shop-old", "", "", "")),
		madeBy("ReplicaSet", "shop-old", object("v1", "Pod", "NS/shop-old-a", "spec: {containers: [{name: app, image: 'shop:1'}]}")), inUndone(quotaOf("hard: {pods: 1}"))))

	if r := f.plan(files{"apps/shop.yaml": inUndone(shopOf("", ""))}).wantPods().wantChanges("update Deployment/undone/shop"); r.Changes[0].Restarts {
		t.Errorf("the Pod that stays is said to restart:\n%s", r.Text)
	}
	f.plan(files{"apps/shop.yaml": inUndone(shopOf("", "image: 'shop:1.2'"))}).wantPods("Deployment/shop rollout ResourceQuota (old)")
}

func TestTheHooksOfAReleaseAreJudged(t *testing.T) {
	f, charts := withCharts(t)
	hook := func(events, manifest string) string {
		return strings.Replace(manifest, `namespace: "NS"`, "annotations: {helm.sh/hook: '"+events+"', helm.sh/hook-delete-policy: hook-succeeded}", 1)
	}
	account := object("v1", "ServiceAccount", "NS/migrate", "")
	job := podsOf("Job", "migrate", "", "serviceAccountName: migrate, hostNetwork: {{ .Values.host }}", "")
	charts.AddChart("shop", "1.0.0", templates(hook("pre-install", account), hook("pre-install", job)))
	charts.AddChart("shop", "1.1.0", templates(object("v1", "ServiceAccount", "migrate", ""), hook("pre-install", job)))
	charts.AddChart("shop", "1.2.0", templates(object("v1", "ServiceAccount", "migrate", ""), hook("post-install,pre-upgrade", job)))
	release := func(version string, host bool) files {
		return files{"apps/shop.yaml": stream(strings.ReplaceAll(baseline, "NS", "jobs"),
			helmRelease("shop", "shop", version, fmt.Sprintf("targetNamespace: jobs, values: {host: %t}", host)))}
	}
	f.plan(release("1.0.0", false)).wantPods()
	f.plan(release("1.0.0", true)).wantPods("Job/migrate job Namespace")
	f.plan(release("1.1.0", false)).wantPods("Job/migrate job ServiceAccount").shows("only after this hook has run")
	f.plan(release("1.2.0", false)).wantPods()
}

func TestPodsAreJudgedOnlyWhereAWorkloadOrAConstraintChanges(t *testing.T) {
	inWeb := func(manifest string) string { return strings.ReplaceAll(manifest, "NS", "web") }
	deployments := object("rbac.authorization.k8s.io/v1", "ClusterRole", "deployments", "rules: [{apiGroups: [apps], resources: [deployments], verbs: [get, create, patch]}]")
	f := newFleet(t, oneApp("").with(files{"apps/shop.yaml": inWeb(shopOf("", ""))}), limitedRole, deployments,
		object("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", "deployments", `roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: deployments}
subjects: [{kind: ServiceAccount, name: limited, namespace: flux-system}]`))
	// The account may ask for nothing that the check needs, so any request of the check's would show.
	plan := func(change files) result {
		request := f.propose(change)
		var err error
		request.Clusters[0].Kubeconfig, err = f.cluster.KubeconfigFor(t.Context(), "flux-system", "limited")
		must(t, err)
		return f.run(request)
	}
	plan(files{"apps/a.yaml": configMap("web/a", "mode: b")}).wantFacts()
	plan(files{"apps/shop.yaml": inWeb(shopOf("minReadySeconds: 5", ""))}).wantFacts()
	plan(files{"apps/shop.yaml": inWeb(shopOf("", nextImage))}).wantFacts(fact.NotVerified).shows("Deployment web/shop", "does not cover pods")
}

func TestADeploymentThatStartedPausedNeedsNoPods(t *testing.T) {
	inPaused := strings.NewReplacer("NS", "paused").Replace
	shop := func(spec string) files { return files{"apps/shop.yaml": inPaused(shopOf(spec, ""))} }
	f := newFleet(t, oneApp("").with(shop("paused: true")), inPaused(unlabelled), inPaused(quotaOf("hard: {pods: 0}")))
	f.setStatus(inPaused(shopOf("", "")), `{"observedGeneration": 1}`)
	f.plan(shop("paused: true, replicas: 2")).wantPods()
	f.plan(shop("paused: false")).wantPods("Deployment/shop start ResourceQuota")
}

// The quotas of so many namespaces come from one list.
func TestAmongManyNamespacesEachMeetsItsOwnQuota(t *testing.T) {
	apps := func(container string) files {
		var manifests []string
		for i := range 60 {
			manifest := stream(object("v1", "Namespace", "NS", ""), podsOf("Deployment", "NS", "replicas: 2", "", container))
			if i == 7 {
				manifest = stream(manifest, quotaOf("hard: {pods: 2}"))
			}
			manifests = append(manifests, strings.ReplaceAll(manifest, "NS", fmt.Sprint("team-", i)))
		}
		return files{"apps/teams.yaml": stream(manifests...)}
	}
	newFleet(t, oneApp("").with(apps(""))).plan(apps(nextImage)).wantPods("Deployment/team-7 rollout ResourceQuota")
}
