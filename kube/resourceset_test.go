package kube_test

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	fluxobject "github.com/fluxcd/cli-utils/pkg/object"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/preflux/preflux/kube/fact"
	"github.com/preflux/preflux/kube/kubetest"
)

const (
	operatorAPI = "fluxcd.controlplane.io/v1"
	tenants     = "ResourceSet/flux-system/tenants"
)

// operatorKind writes a CRD without a schema for one of Flux Operator's kinds.
func operatorKind(kind string) string {
	plural := strings.ToLower(kind) + "s"
	return object("apiextensions.k8s.io/v1", "CustomResourceDefinition", plural+".fluxcd.controlplane.io", fmt.Sprintf(`spec:
  group: fluxcd.controlplane.io
  scope: Namespaced
  names: {kind: %s, plural: %s}
  versions:
  - {name: v1, served: true, storage: true, subresources: {status: {}}, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}`, kind, plural))
}

var setKinds = stream(operatorKind("ResourceSet"), operatorKind("ResourceSetInputProvider"))

// resourceSet writes the set tenants. spec holds members of a flow mapping, each with a comma after it.
func resourceSet(spec string, templates ...string) string {
	return object(operatorAPI, "ResourceSet", "flux-system/tenants", fmt.Sprintf("spec: {%s resourcesTemplate: %q}", spec, stream(templates...)))
}

func steppedSet(steps ...string) string {
	for i, template := range steps {
		steps[i] = fmt.Sprintf("{name: step-%d, resourcesTemplate: %q}", i, template)
	}
	return object(operatorAPI, "ResourceSet", "flux-system/tenants", "spec: {steps: ["+strings.Join(steps, ", ")+"]}")
}

func inputProvider(name, spec string) string {
	return object(operatorAPI, "ResourceSetInputProvider", "flux-system/"+name, "spec: {"+spec+"}")
}

// withMetadata adds a line to the metadata of a manifest that [object] wrote.
func withMetadata(manifest, line string) string {
	return strings.Replace(manifest, "metadata:\n", "metadata:\n  "+line+"\n", 1)
}

// newSetFleet is a fleet in which apps applies a set, and the operator has made these objects of it.
func newSetFleet(t *testing.T, base files, set, made string, byHand ...string) *fleet {
	t.Helper()
	f := newFleet(t, base.with(files{"apps/set.yaml": set}), append(byHand, setKinds)...)
	f.operate(set, "resourceset.fluxcd.controlplane.io/", made)
	return f
}

// operate plays Flux Operator: it applies objects with an owner's labels, and makes them its inventory.
func (f *fleet) operate(manifest, labelPrefix, made string) {
	f.t.Helper()
	owner := kubetest.Object(f.t, manifest)
	objects, err := kubetest.Objects(made)
	must(f.t, err)
	entries := []map[string]string{}
	for _, o := range objects {
		o.SetLabels(labels.Merge(o.GetLabels(), labels.Set{labelPrefix + "name": owner.GetName(), labelPrefix + "namespace": owner.GetNamespace()}))
		entries = append(entries, map[string]string{"id": fluxobject.UnstructuredToObjMetadata(o).String(), "v": o.GroupVersionKind().Version})
	}
	must(f.t, f.cluster.ApplyObjects(f.t.Context(), "flux-operator", objects...))
	inventory, err := json.Marshal(entries)
	must(f.t, err)
	f.setStatus(manifest, `{"inventory": {"entries": `+string(inventory)+`}}`)
}

func (f *fleet) setStatus(manifest, status string) {
	f.t.Helper()
	must(f.t, f.cluster.Client.Status().Patch(f.t.Context(), kubetest.Object(f.t, manifest), client.RawPatch(types.MergePatchType, []byte(`{"status": `+status+`}`))))
}

var perTeam = configMap("web/<< inputs.team >>", "tier: '<< inputs.tier >>'")

func TestASetFollowsItsProviders(t *testing.T) {
	picked := func(manifest string) string { return withMetadata(manifest, "labels: {for: tenants}") }
	red := inputProvider("red", "type: Static, defaultValues: {team: red, tier: tin}")
	pulls := func(spec string) string {
		return picked(inputProvider("pulls", "type: GitHubPullRequest, defaultValues: {team: blue}, "+spec))
	}
	template := configMap("web/<< inputs.team >>", `from: '<< get inputs "branch" | default "main" >>'`)
	const selects = "inputsFrom: [{selector: {matchLabels: {for: tenants}}}],"
	f := newSetFleet(t, oneApp("").with(files{"cluster/red.yaml": picked(red), "cluster/pulls.yaml": pulls("")}),
		resourceSet(selects, template), stream(configMap("web/red", "from: main"), configMap("web/blue", "from: fix")))
	f.setStatus(pulls(""), `{"exportedInputs": [{"id": "7", "branch": "fix", "team": "blue"}]}`)
	const provider = "ResourceSetInputProvider/flux-system/"

	// One that loses its label.
	f.plan(files{"cluster/red.yaml": red}).wantChanges("update "+provider+"red", "delete ConfigMap/web/red").wantFacts()
	// One that it does not pick.
	f.plan(files{"cluster/other.yaml": inputProvider("other", "type: Static")}).wantOwners("applied " + root)
	// An outside service keeps its live inputs.
	f.plan(files{"apps/set.yaml": resourceSet(selects, strings.Replace(template, "from:", "branch:", 1))}).
		wantChanges("update "+tenants, "update ConfigMap/web/red", "update ConfigMap/web/blue").wantFacts().shows("data.branch: fix")
	f.plan(files{"cluster/pulls.yaml": pulls("filter: {limit: 1}")}).wantChanges("update " + provider + "pulls").wantFacts(fact.NotVerified)
	// A renamed outside service prunes nothing.
	f.plan(files{"cluster/pulls.yaml": strings.Replace(pulls(""), `"pulls"`, `"renamed"`, 1)}).
		wantChanges("delete "+provider+"pulls", "create "+provider+"renamed").wantOwners("applied "+root, "unverified "+tenants)
	// None is left.
	f.plan(files{"cluster/red.yaml": "", "cluster/pulls.yaml": ""}).wantFacts(fact.BuildEmptied).shows("spec.inputsFrom")
	// One that is missing.
	f.plan(files{"apps/set.yaml": resourceSet("inputsFrom: [{name: green}],", template)}).
		wantOwners("applied "+apps, "failed "+tenants).shows("green, which will not exist")
	// The id of a new one is not known.
	f.plan(files{"apps/set.yaml": stream(inputProvider("green", "type: Static"), resourceSet("inputsFrom: [{name: green}],", configMap("web/team-<< inputs.id >>", "")))}).
		shows("web/team-***")
}

func TestASetTakesDataFromOtherObjects(t *testing.T) {
	const token = "Jd83kWq0Lz5vTy"
	sum := func(value string) string {
		return fmt.Sprintf("sha256:%x", sha256.Sum256([]byte("ConfigMap/web/a\x00mode\x00"+value+"\x00")))
	}
	annotated := func(manifest, annotations string) string {
		return withMetadata(manifest, "annotations: {fluxcd.controlplane.io/"+annotations+"}")
	}
	copies := func(data string) string { return annotated(configMap("web/copy", data), "copyFrom: web/a") }
	const sumOfA = "checksumFrom: ConfigMap/web/a"
	f := newSetFleet(t, oneApp(""), resourceSet("", copies(""), annotated(configMap("web/sum", ""), sumOfA)),
		stream(copies("mode: a"), annotated(configMap("web/sum", ""), sumOfA+", fluxcd.controlplane.io/checksum: '"+sum("a")+"'")),
		secret("web/login", "token: "+token), configMap("web/unexplained", "token: "+token),
		secret("web/spoke", `value: '{clusters: [{name: a, cluster: {server: "https://`+token+`.invalid", certificate-authority-data: Y2E=}}]}'`))
	only := func(template string) files { return files{"apps/set.yaml": resourceSet("", template)} }

	f.plan(files{"apps/a.yaml": configMap("web/a", "mode: b")}).
		wantChanges("update ConfigMap/web/a", "update ConfigMap/web/copy", "update ConfigMap/web/sum").shows(sum("b")[:20])
	f.plan(files{"apps/b.yaml": configMap("web/b", "")}).wantOwners("applied " + apps)
	f.plan(files{"apps/a.yaml": ""}).wantOwners("applied "+apps, "failed "+tenants).shows("ConfigMap/web/a, which will not exist")

	secretSum := fmt.Sprintf("%x", sha256.Sum256([]byte("Secret/web/login\x00token\x00"+token+"\x00")))
	f.plan(only(annotated(configMap("web/new", ""), "checksumFrom: Secret/web/login"))).shows("checksum").hides(token, secretSum[:12])
	f.plan(only(annotated(configMap("web/new", ""), "copyFrom: web/unexplained"))).shows("token").hides(token)
	f.plan(only(annotated(configMap("web/new", ""), "convertKubeConfigFrom: web/spoke"))).shows("address", "ca.crt").hides(token)
	f.plan(only(annotated(configMap("web/new", ""), "convertKubeConfigFrom: 'web/login:token'"))).shows("holds no kubeconfig").hides(token)
	f.plan(files{ // A controller may make the Secret from the Widget.
		"cluster/later.yaml": stream(widgets(""), widget("web/later", "")),
		"apps/set.yaml":      resourceSet("", annotated(secret("web/new", ""), "copyFrom: web/later"), configMap("web/plain", "")),
	}).shows("Create ConfigMap web/plain", "could not verify Secret web/new")
	f.plan(only(annotated(configMap("web/new", ""), "copyFrom: login"))).shows("not of the form namespace/name")
}

func TestASecretInALiveSetStaysHidden(t *testing.T) {
	const token = "h7d2kq9w4xzp"
	template := configMap("web/<< inputs.tenants.team | trunc 8 >>", "loud: '<< inputs.tenants.team | upper >>', tier: '<< inputs.gold.tier >>'")
	tier := func(value string) string {
		return inputProvider("gold", "type: Static, defaultValues: {tier: "+value+"}")
	}
	f := newSetFleet(t, oneApp(fromVars).with(files{"cluster/gold.yaml": tier("tin")}),
		resourceSet("inputStrategy: {name: Permute}, inputsFrom: [{name: gold}], inputs: [{team: '${TOKEN}'}],", template),
		configMap("web/"+token[:8], "loud: "+strings.ToUpper(token)+", tier: tin"), secret("flux-system/vars", "TOKEN: "+token))

	f.plan(files{"cluster/gold.yaml": tier("gold")}).shows("data.tier: gold").hides(token[:8], strings.ToUpper(token))
	f.plan(files{"apps/set.yaml": ""}).wantChanges("delete "+tenants, "delete ConfigMap/web/***").hides(token[:8])
}

func TestASetAppliesAsTheOperatorDoes(t *testing.T) {
	frozen := func(data string) string { return configMap("web/frozen", data) + "immutable: true\n" }
	f := newSetFleet(t, oneApp("").with(files{"apps/b.yaml": configMap("web/b", "kept: 'yes', dropped: 'yes'")}),
		resourceSet("", frozen("mode: a")), frozen("mode: a"), object("v1", "ServiceAccount", "flux-system/tenant", ""),
		grant("settings", "flux-system", "apiGroups: [''], resources: [configmaps], verbs: ['*']"), secret("web/login", "token: abc"))
	thawed := resourceSet("", frozen("mode: b"))

	// An immutable field.
	f.plan(files{"apps/set.yaml": thawed}).wantFacts(fact.Refused).shows("fluxcd.controlplane.io/force: enabled")
	f.plan(files{"apps/set.yaml": withMetadata(thawed, "annotations: {fluxcd.controlplane.io/force: enabled}")}).
		wantChanges("update "+tenants, "recreate ConfigMap/web/frozen")
		// It takes a Kustomization's fields.
	f.plan(files{"apps/set.yaml": resourceSet("", frozen("mode: a"), configMap("web/b", "kept: 'yes'"))}).wantFacts(fact.DeclaredTwice, fact.RaceApplies, fact.NotVerified).shows("data.dropped")
	// It prunes what moves to a Kustomization.
	f.plan(files{"apps/set.yaml": resourceSet("", configMap("web/other", "")), "cluster/frozen.yaml": frozen("mode: a")}).
		wantFacts(fact.MoveDeletes).shows("fluxcd.controlplane.io/prune: disabled")
	// Its account's rights count.
	const asTenant = "serviceAccountName: tenant,"
	f.plan(files{"apps/set.yaml": resourceSet(asTenant, frozen("mode: a"), claim("web/data"))}).wantFacts(fact.Refused)
	f.plan(files{"apps/set.yaml": resourceSet(asTenant, withMetadata(configMap("web/frozen", ""), "annotations: {fluxcd.controlplane.io/checksumFrom: Secret/web/login}"))}).
		shows("may not read Secret/web/login")
}

func TestResumingASetAppliesWhatItHeldBack(t *testing.T) {
	set := resourceSet("inputs: [{team: red, tier: gold}],", perTeam)
	f := newSetFleet(t, oneApp(""), withMetadata(set, "annotations: {fluxcd.controlplane.io/reconcile: disabled}"), configMap("web/red", "tier: tin"))
	f.plan(files{"apps/set.yaml": set}).wantChanges("update "+tenants, "update ConfigMap/web/red")
	f.plan(files{"apps/set.yaml": ""}).wantChanges("delete " + tenants)
}

func TestASetWaitsForWhatItNames(t *testing.T) {
	const needsA = "dependsOn: [{apiVersion: v1, kind: ConfigMap, namespace: web, name: a}],"
	made := configMap("web/made", "")
	f := newSetFleet(t, oneApp(""), resourceSet(needsA, made), made)

	f.plan(files{"apps/a.yaml": ""}).wantOwners("applied "+apps, "blocked "+tenants).wantFacts(fact.DependencyMissing)
	f.plan(files{"apps/set.yaml": resourceSet(strings.Replace(needsA, "namespace: web, ", "", 1), made)}).wantFacts(fact.DependencyMissing)
	f.plan(files{
		"apps/set.yaml":     resourceSet("dependsOn: [{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, name: widgets.example.com, ready: true}],", made, widget("web/w", "")),
		"cluster/crds.yaml": kustomization("crds", "crds", ""), "crds/widgets.yaml": widgets(""),
	}).wantFacts()
	f.plan(files{
		"apps/set.yaml":       resourceSet("dependsOn: [{apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization, namespace: flux-system, name: broken, ready: true}],", made),
		"cluster/broken.yaml": kustomization("broken", "nowhere", ""),
	}).wantOwners("applied "+root, "applied "+apps, "failed Kustomization/flux-system/broken", "blocked "+tenants)
}

func TestAStepWaitsForTheOwnersBeforeIt(t *testing.T) {
	f := newFleet(t, oneApp("").with(files{"crds/widgets.yaml": widgets("")}), setKinds)
	crds, user := kustomization("crds", "crds", ""), widget("web/w", "")

	f.plan(files{"apps/set.yaml": steppedSet(crds, user)}).wantFacts().
		wantChanges("create "+tenants, "create Kustomization/flux-system/crds", "create CustomResourceDefinition/widgets.example.com", "create Widget/web/w")
	f.plan(files{"apps/set.yaml": steppedSet(stream(crds, user))}).wantFacts(fact.KindMissing)
	f.plan(files{"apps/set.yaml": steppedSet(kustomization("crds", "nowhere", ""), configMap("web/later", ""))}).
		wantChanges("create "+tenants, "create Kustomization/flux-system/crds").wantOwners("applied "+apps, "blocked "+tenants, "failed Kustomization/flux-system/crds")
	f.plan(files{"apps/set.yaml": steppedSet(configMap("web/first", ""), invalidService, configMap("web/later", ""))}).
		wantChanges("create "+tenants, "create ConfigMap/web/first")
}

func TestConfirmFollowsASet(t *testing.T) {
	tier := func(value string) string {
		return inputProvider("red", "type: Static, defaultValues: {team: red, tier: "+value+"}")
	}
	set := resourceSet("inputsFrom: [{name: red}],", perTeam)
	m := newSetFleet(t, oneApp("").with(files{"apps/red.yaml": tier("tin")}), set, configMap("web/red", "tier: tin")).merge(files{"apps/red.yaml": tier("gold")})
	m.apply("apps")
	m.report(set, "True", "ReconciliationSucceeded", "")
	m.want("pending " + tenants)
	m.report(set, "False", "ReconciliationFailed", "")
	m.want("failed " + tenants + " ReconciliationFailed")
	m.operate(set, "resourceset.fluxcd.controlplane.io/", configMap("web/red", "tier: gold"))
	m.report(set, "True", "ReconciliationSucceeded", "")
	m.want()
}
