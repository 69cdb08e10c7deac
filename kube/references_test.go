package kube_test

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/preflux/preflux/kube/fact"
)

// consumer writes the Deployment web/shop. container and pod are further members of its container and of its Pods' spec.
func consumer(container, pod string) string {
	return object("apps/v1", "Deployment", "web/shop", fmt.Sprintf(
		"spec: {selector: {matchLabels: {app: shop}}, template: {metadata: {labels: {app: shop, track: stable}}, spec: {containers: [{name: app, image: shop, %s}], %s}}}", container, pod))
}

func readsKey(kind, name, key string) string {
	return fmt.Sprintf("env: [{name: VALUE, valueFrom: {%sKeyRef: {name: %s, key: %s}}}]", kind, name, key)
}

func shopService(spec string) string { return object("v1", "Service", "web/shop", "spec: {"+spec+"}") }

// looseCRD writes a CRD whose objects may hold anything.
func looseCRD(kind, group string) string {
	plural := strings.ToLower(kind) + "s"
	return object("apiextensions.k8s.io/v1", "CustomResourceDefinition", plural+"."+group, fmt.Sprintf(`  annotations: {api-approved.kubernetes.io: unapproved}
spec:
  group: %s
  scope: Namespaced
  names: {kind: %s, plural: %s}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]`, group, kind, plural))
}

// wantGaps checks the facts about references, each as "kind object subject other", with " (old)" for an old one.
func (r result) wantGaps(want ...string) result {
	r.t.Helper()
	var got []string
	for _, f := range r.Facts {
		switch f.Kind {
		case fact.ObjectMissing, fact.PullSecretMissing, fact.PartMissing, fact.SelectsNothing:
			got = append(got, strings.Join(strings.Fields(fmt.Sprintln(f.Kind, f.Object, f.Subject, f.Other, map[bool]string{true: "(old)"}[f.Old])), " "))
		default:
		}
	}
	return r.want("references", got, want)
}

const missingFromShop = "object-missing Deployment/web/shop "

func TestAPodNeedsAllThatItNames(t *testing.T) {
	f := newFleet(t, oneApp(""), secret("web/db", "password: "+oldSecret))
	f.plan(files{"apps/shop.yaml": consumer(`envFrom: [{secretRef: {name: gone}}, {configMapRef: {name: spare, optional: true}}], env: [
      {name: A, valueFrom: {secretKeyRef: {name: db, key: passwrod}}}, {name: B, valueFrom: {configMapKeyRef: {name: a, key: mdoe}}},
      {name: C, valueFrom: {secretKeyRef: {name: gone, key: user}}}, {name: D, valueFrom: {secretKeyRef: {name: db, key: user, optional: true}}}]`,
		`imagePullSecrets: [{name: registry}], volumes: [{name: data, persistentVolumeClaim: {claimName: data}},
      {name: all, projected: {sources: [{configMap: {name: kube-root-ca.crt}}, {configMap: {name: a, items: [{key: mode, path: a}, {key: more, path: b}]}}]}}]`),
	}).wantGaps(
		missingFromShop+"Secret/web/gone", missingFromShop+"PersistentVolumeClaim/web/data", "pull-secret-missing Deployment/web/shop Secret/web/registry",
		"part-missing Deployment/web/shop Secret/web/db passwrod", "part-missing Deployment/web/shop ConfigMap/web/a mdoe", "part-missing Deployment/web/shop ConfigMap/web/a more",
	).shows("Did you mean mode?").hides(oldSecret, "password")
}

func TestAWorkloadThatTheChangeDoesNotReachLosesWhatItNames(t *testing.T) {
	f := newFleet(t, oneApp("").with(files{"cluster/shop.yaml": kustomization("shop", "shop", ""), "shop/shop.yaml": consumer(readsKey("configMap", "a", "mode"), "")}))
	f.plan(files{"apps/a.yaml": configMap("web/b", "mode: a")}).wantOwners("applied "+apps).
		wantGaps(missingFromShop+"ConfigMap/web/a").shows("which this change deletes", "shop/shop.yaml")
	f.plan(files{"apps/a.yaml": configMap("web/a", "style: a")}).wantGaps("part-missing Deployment/web/shop ConfigMap/web/a mode")
	f.plan(files{"apps/a.yaml": configMap("web/b", "mode: a"), "shop/shop.yaml": consumer(readsKey("configMap", "b", "mode"), "")}).wantGaps()
	f.plan(files{"apps/a.yaml": configMap("web/b", "mode: a"), "shop/a.yaml": configMap("web/a", "mode: a")}).wantGaps()
}

func TestAReferenceThatIsMissingAlreadyIsOld(t *testing.T) {
	f := newFleet(t, oneApp("").with(files{"apps/shop.yaml": consumer(readsKey("secret", "db", "user"), "")}))
	f.plan(files{"apps/a.yaml": configMap("web/a", "mode: b")}).wantGaps()
	f.plan(files{"apps/shop.yaml": consumer(readsKey("secret", "db", "user"), "hostname: shop")}).wantGaps(missingFromShop + "Secret/web/db (old)")
}

func TestAnOwnerThatIsNotRenderedMaySupplyAnObjectButNotAnothersKey(t *testing.T) {
	newFleet(t, oneApp("")).plan(files{
		"cluster/unbuilt.yaml": kustomization("unbuilt", "nowhere", ""),
		"apps/shop.yaml":       consumer(readsKey("configMap", "a", "style")+", envFrom: [{secretRef: {name: db}}]", ""),
	}).wantGaps("part-missing Deployment/web/shop ConfigMap/web/a style")
}

func TestWhatAControllerMakesCountsAsThere(t *testing.T) {
	const stores = "external-secrets.io"
	external := func(target string) string {
		return object(stores+"/v1", "ExternalSecret", "web/store", "spec: {target: {name: "+target+"}}")
	}
	copied := object("v1", "Secret", "flux-system/copied", "  annotations: {reflector.v1.k8s.emberstack.com/reflection-auto-enabled: 'true'}")
	crds := stream(looseCRD("ExternalSecret", stores), looseCRD("Database", "example.com"), looseCRD("ServiceMonitor", "monitoring.coreos.com"))
	f := newFleet(t, oneApp("").with(files{"cluster/crds.yaml": crds, "apps/store.yaml": external("db")}), copied)
	needs := func(name string, others ...string) files {
		return files{"apps/shop.yaml": stream(append(others, consumer(readsKey("secret", name, "user"), ""))...)}
	}
	f.plan(needs("db")).wantGaps()
	f.plan(files{"cluster/crds.yaml": strings.ReplaceAll(crds, "unapproved", "unapproved yet")}).wantGaps()
	f.plan(needs("copied")).wantGaps()
	f.plan(needs("orders-login", object("example.com/v1", "Database", "web/orders", ""))).wantGaps()
	f.plan(needs("own", grant("shop", "web", "apiGroups: [''], resources: [secrets], verbs: [create]"))).wantGaps()
	f.plan(needs("shop-login", object("monitoring.coreos.com/v1", "ServiceMonitor", "web/shop", ""))).wantGaps(missingFromShop + "Secret/web/shop-login")

	// The Secret is collected as garbage along with its maker.
	f.advance(needs("db"))
	f.reconcile("flux-system", "apps")
	maker := &unstructured.Unstructured{Object: map[string]any{"apiVersion": stores + "/v1", "kind": "ExternalSecret"}}
	must(t, f.cluster.Client.Get(t.Context(), client.ObjectKey{Namespace: "web", Name: "store"}, maker))
	f.cluster.MustApply(t, "admin", object("v1", "Secret", "web/db", fmt.Sprintf(
		"  ownerReferences: [{apiVersion: %s/v1, kind: ExternalSecret, name: store, uid: %q}]\nstringData: {user: %s}", stores, maker.GetUID(), oldSecret)))
	f.plan(files{"apps/store.yaml": ""}).wantGaps(missingFromShop + "Secret/web/db").shows("no longer makes it")
	f.plan(files{"apps/store.yaml": external("other")}).wantGaps(missingFromShop + "Secret/web/db")
}

func TestAnIngressAndARouteNeedTheirBackendsAndParents(t *testing.T) {
	const group = "gateway.networking.k8s.io"
	gateway := func(listener string) string {
		return object(group+"/v1", "Gateway", "flux-system/public", "spec: {listeners: [{name: "+listener+", port: 443}]}")
	}
	f := newFleet(t, oneApp("").with(files{
		"cluster/crds.yaml": stream(looseCRD("Gateway", group), looseCRD("HTTPRoute", group)),
		"apps/gateway.yaml": gateway("https"), "apps/service.yaml": shopService("ports: [{name: http, port: 80}]"),
		"apps/routes.yaml": stream(
			object("networking.k8s.io/v1", "Ingress", "web/shop", "spec: {defaultBackend: {service: {name: shop, port: {name: http}}}}"),
			object(group+"/v1", "HTTPRoute", "web/shop", "spec: {parentRefs: [{name: public, namespace: flux-system, sectionName: https}], "+
				"rules: [{backendRefs: [{name: shop, port: 80}, {name: idle, port: 80, weight: 0}, {name: bucket, group: example.com, kind: Bucket}]}]}")),
	}))
	f.plan(files{"apps/service.yaml": shopService("ports: [{name: http, port: 8080}]")}).wantGaps("part-missing HTTPRoute/web/shop Service/web/shop 80").shows("8080")
	f.plan(files{"apps/service.yaml": shopService("ports: [{name: web, port: 80}]")}).wantGaps("part-missing Ingress/web/shop Service/web/shop http")
	f.plan(files{"apps/service.yaml": ""}).wantGaps("object-missing Ingress/web/shop Service/web/shop", "object-missing HTTPRoute/web/shop Service/web/shop")
	f.plan(files{"apps/gateway.yaml": gateway("secure")}).wantGaps("part-missing HTTPRoute/web/shop Gateway/flux-system/public https")
	f.plan(files{"apps/more.yaml": object(group+"/v1", "HTTPRoute", "web/more", "spec: {parentRefs: [{name: public}]}")}).
		wantGaps("object-missing HTTPRoute/web/more Gateway/web/public Gateway/flux-system/public")
}

func TestAServiceThatSelectedPodsMustStillSelectSome(t *testing.T) {
	selecting := func(labels string) string { return shopService("ports: [{port: 80}], selector: {" + labels + "}") }
	pod := func(name, labels string) string {
		return object("v1", "Pod", "web/"+name, "  labels: {"+labels+"}\nspec: {containers: [{name: app, image: shop}]}")
	}
	f := newFleet(t, oneApp("").with(files{"apps/shop.yaml": consumer("", ""), "apps/service.yaml": selecting("track: stable")}),
		object("v1", "ServiceAccount", "web/default", ""))
	f.cluster.MustApply(t, "admin", stream(pod("shop-1", "app: shop, track: stable"), pod("db-1", "role: primary")))
	canary := strings.Replace(consumer("", ""), "stable", "canary", 1)

	f.plan(files{"apps/service.yaml": selecting("app: store")}).wantGaps("selects-nothing Service/web/shop")
	f.plan(files{"apps/shop.yaml": canary}).wantGaps("selects-nothing Service/web/shop Deployment/web/shop")
	f.plan(files{"apps/shop.yaml": ""}).wantGaps("selects-nothing Service/web/shop Deployment/web/shop")
	f.plan(files{"apps/shop.yaml": canary, "apps/service.yaml": selecting("track: canary")}).wantGaps()
	f.plan(files{"apps/service.yaml": selecting("role: primary")}).wantGaps()
	f.plan(files{"apps/shop.yaml": "", "apps/service.yaml": ""}).wantGaps()
}

func TestAChartsWorkloadNeedsWhatItNamesUnlessAHookMakesIt(t *testing.T) {
	f, charts := withCharts(t)
	const hook = "  annotations: {helm.sh/hook: pre-install}\n"
	charts.AddChart("shop", "1.0.0", templates(
		consumer("envFrom: [{secretRef: {name: '{{ .Values.secret }}'}}, {secretRef: {name: shop-admission}}]", ""),
		object("rbac.authorization.k8s.io/v1", "Role", "certgen", hook+"rules: [{apiGroups: [''], resources: [secrets], verbs: [create]}]"),
		object("batch/v1", "Job", "certgen", hook+"spec: {template: {spec: {restartPolicy: Never, containers: [{name: a, image: certgen, args: [--secret-name=shop-admission]}]}}}")))
	f.plan(files{"apps/shop.yaml": helmRelease("shop", "shop", "1.0.0", "values: {secret: logn}")}).wantGaps(missingFromShop + "Secret/web/logn").shows("apps/shop.yaml")
}
