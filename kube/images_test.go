package kube_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/preflux/preflux/checks"
	"github.com/preflux/preflux/kube/fact"
	"github.com/preflux/preflux/kube/internal/source/remote/remotetest"
)

// imageRegistry starts a registry that has shop:1.0 and shop:1.1.
func imageRegistry(t *testing.T, options remotetest.Options) *remotetest.Server {
	t.Helper()
	registry := remotetest.Start(options)
	t.Cleanup(registry.Close)
	for _, tag := range []string{"1.0", "1.1"} {
		registry.Push("shop", tag, remotetest.Layer{Data: []byte(tag)})
	}
	return registry
}

// runsImage writes a Deployment in the namespace web. pod holds further members of its Pods' spec.
func runsImage(name, image, pod string) string {
	return object("apps/v1", "Deployment", "web/"+name, fmt.Sprintf(
		"spec: {selector: {matchLabels: {app: a}}, template: {metadata: {labels: {app: a}}, spec: {containers: [{name: main, image: %q}], %s}}}", image, pod))
}

func (f *fleet) planImages(change files) result {
	f.t.Helper()
	request := f.propose(change)
	request.CheckImages = true
	return f.run(request)
}

func TestMissingImage(t *testing.T) {
	registry, internal := imageRegistry(t, remotetest.Options{}), imageRegistry(t, remotetest.Options{})
	shop := registry.Host + "/shop"
	f := newFleet(t, oneApp("").with(files{"apps/shop.yaml": runsImage("shop", shop+":gone", "")}))
	f.settings.AllowedHosts = []string{registry.Host}

	typo := files{"apps/shop.yaml": runsImage("shop", shop+":1.O", "")}
	f.plan(typo).wantFacts()
	f.planImages(files{"apps/shop.yaml": runsImage("shop", shop+":gone", "hostname: a")}).wantFacts()
	f.planImages(files{"apps/shop.yaml": runsImage("shop", shop+":gone", "initContainers: [{name: local, imagePullPolicy: Never, image: "+shop+":local}]")}).wantFacts()
	if asked := registry.Requests(); len(asked) > 0 {
		t.Errorf("with no image to check, the registry got %v", asked)
	}

	f.planImages(files{"apps/shop.yaml": runsImage("shop", shop+":1.1", "")}).wantFacts().shows("1 of 1 new image")
	f.planImages(typo).wantFacts(fact.ImageMissing).wantOwners("applied "+apps).shows("does not have the image "+shop+":1.O", "apps/shop.yaml:6")
	f.planImages(files{"apps/new.yaml": runsImage("new", shop+":1.1", "initContainers: [{name: first, image: "+shop+"s:1.1}]")}).
		wantFacts(fact.ImageMissing).shows(shop+"s:1.1", "web/new")
	f.planImages(files{"apps/shop.yaml": runsImage("shop", shop+"::1.1", "")}).wantFacts(fact.ImageInvalid)
	f.plan(files{"apps/shop.yaml": runsImage("shop", shop+":", "")}).wantFacts(fact.ImageInvalid).shows("is not valid")

	f.planImages(files{"apps/shop.yaml": runsImage("shop", internal.Host+"/shop:1.O", "")}).wantFacts().shows("0 of 1 new image")
	if asked := internal.Requests(); len(asked) > 0 {
		t.Errorf("a host that is not allowed got %v", asked)
	}

	f.advance(typo) // The base has the typo already.
	f.planImages(files{"apps/a.yaml": configMap("web/a", "mode: b")}).wantFacts()
}

func TestARegistrysRateLimitFailsNoImageCheck(t *testing.T) {
	registry := imageRegistry(t, remotetest.Options{Intercept: func(w http.ResponseWriter, _ *http.Request) bool {
		w.WriteHeader(http.StatusTooManyRequests)
		return true
	}})
	f := newFleet(t, oneApp(""))
	f.settings.AllowedHosts = []string{registry.Host}
	f.planImages(files{"apps/shop.yaml": runsImage("shop", registry.Host+"/shop:1.O", "")}).
		wantOwners("applied " + apps).wantFacts().shows("0 of 1 new image")
}

func TestImagesAreAskedForWithLivePullSecrets(t *testing.T) {
	const password = "pull-Zk29xQ"
	registry, other := imageRegistry(t, remotetest.Options{Username: "robot", Password: password}), imageRegistry(t, remotetest.Options{})
	_, port, _ := strings.Cut(other.Host, ":")
	f := newFleet(t, oneApp(""), dockerConfig("web/pull", registry.Host, password), dockerConfig("web/stale", registry.Host, "expired"),
		dockerConfig("web/wide", "127.0.0.*:"+port, password),
		object("v1", "ServiceAccount", "web/puller", "imagePullSecrets: [{name: pull}]"))
	f.settings.AllowedHosts = []string{registry.Host, other.Host}
	plan := func(image, pod string) result {
		return f.planImages(files{"apps/shop.yaml": runsImage("shop", image, pod)}).hides(password)
	}

	plan(registry.Host+"/shop:1.O", "").wantFacts().shows("0 of 1 new image")
	plan(registry.Host+"/shop:1.1", "imagePullSecrets: [{name: stale}, {name: pull}]").wantFacts()
	plan(registry.Host+"/shop:1.O", "imagePullSecrets: [{name: stale}, {name: pull}]").wantFacts(fact.ImageMissing)
	plan(registry.Host+"/shop:1.O", "serviceAccountName: puller").wantFacts(fact.ImageMissing)

	plan(other.Host+"/shop:1.O", "imagePullSecrets: [{name: pull}]").wantFacts(fact.ImageMissing)
	plan(other.Host+"/shop:1.O", "imagePullSecrets: [{name: wide}]").wantFacts(fact.ImageMissingOrPrivate)
	f.planImages(files{"apps/shop.yaml": stream(dockerConfig("web/new", other.Host, password), runsImage("shop", other.Host+"/shop:1.O", "imagePullSecrets: [{name: new}]"))}).
		wantFacts(fact.ImageMissingOrPrivate).hides(password)
	for _, request := range other.Requests() {
		if request.Authorization != "" {
			t.Errorf("a login went to a registry that no live Secret names: %v", request)
		}
	}
}

func TestAnImageMadeFromASecretIsNotAskedFor(t *testing.T) {
	const tag = "q7w2e9r4t1"
	registry := imageRegistry(t, remotetest.Options{})
	f := newFleet(t, oneApp("postBuild: {substituteFrom: [{kind: Secret, name: vars}]}"), secret("flux-system/vars", "TAG: "+tag))
	f.settings.AllowedHosts = []string{registry.Host}
	f.planImages(files{"apps/shop.yaml": runsImage("shop", registry.Host+"/shop:${TAG:0:8}", "initContainers: [{name: first, image: "+registry.Host+"/shop:1.O}]")}).
		wantFacts(fact.ImageMissing).shows("1 of 2 new images").hides(tag[:8])
	if registry.Count(tag[:8]) > 0 {
		t.Errorf("the registry got the secret: %v", registry.Requests())
	}
}

func TestImagesOfAChartAndItsHooksAreChecked(t *testing.T) {
	registry := imageRegistry(t, remotetest.Options{})
	shop := registry.Host + "/shop"
	registry.AddChart("app", "1.0.0", map[string]string{
		"templates/shop.yaml": runsImage("shop", shop+":{{ .Values.tag }}", ""),
		"templates/migrate.yaml": object("batch/v1", "Job", "migrate", `  annotations: {helm.sh/hook: pre-install, helm.sh/hook-delete-policy: hook-succeeded}
spec: {template: {spec: {restartPolicy: Never, containers: [{name: main, image: "`+shop+`:{{ .Values.migration }}"}]}}}`),
	})
	f := newFleet(t, oneApp("").with(files{"apps/charts.yaml": helmRepository(registry.URL, "")}))
	plan := func(values string) result {
		return f.planImages(files{"apps/app.yaml": helmRelease("app", "app", "1.0.0", "values: {"+values+"}")})
	}
	plan(`tag: "1.1", migration: "1.0"`).wantFacts()
	plan(`tag: "2.0", migration: "1.0"`).wantFacts(fact.ImageMissing).shows(shop + ":2.0")
	plan(`tag: "1.1", migration: "3.0"`).wantFacts(fact.ImageMissing).shows(shop+":3.0", "web/migrate")
}

func TestARegistryThatHangsHoldsNothingUp(t *testing.T) {
	registry := imageRegistry(t, remotetest.Options{Intercept: func(_ http.ResponseWriter, r *http.Request) bool {
		<-r.Context().Done()
		return true
	}})
	f := newFleet(t, oneApp(""))
	f.settings.AllowedHosts = []string{registry.Host}
	f.planImages(files{"apps/shop.yaml": runsImage("shop", registry.Host+"/shop:1.1", "")}).
		wantConclusion(checks.Success).wantFacts().shows("0 of 1 new image")
}

func TestAnImageThatNodesGetElsewhereIsNotMissing(t *testing.T) {
	registry := imageRegistry(t, remotetest.Options{})
	f := newFleet(t, oneApp("").with(files{"apps/shop.yaml": runsImage("shop", registry.Host+"/shop:mirrored-1", "")}))
	f.settings.AllowedHosts = []string{registry.Host}
	live := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: "web", Name: "shop"}}
	must(t, f.cluster.Client.Status().Patch(t.Context(), live, client.RawPatch(types.MergePatchType, []byte(`{"status": {"replicas": 1, "readyReplicas": 1, "updatedReplicas": 1}}`))))
	f.planImages(files{"apps/shop.yaml": runsImage("shop", registry.Host+"/shop:mirrored-2", "")}).wantFacts().shows("0 of 1 new image")
}
