package kube_test

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/preflux/preflux/kube"
	"github.com/preflux/preflux/kube/fact"
)

// A layout is a small repository whose Kustomizations share files and variables in random ways.
type layout struct {
	random *rand.Rand
	files  files
	// specs holds each Kustomization's further spec, and homes the file that declares it.
	specs, homes map[string]string
}

func (l *layout) pick(options ...string) string { return options[l.random.IntN(len(options))] }

func (l *layout) value() string { return fmt.Sprint("v", l.random.IntN(1000)) }

func patchOf(key, value string) string {
	return fmt.Sprintf("- {op: add, path: /data/%s, value: %s}\n", key, value)
}

func newLayout(random *rand.Rand) *layout {
	l := &layout{random: random, specs: map[string]string{}, homes: map[string]string{}, files: files{
		"README.md":                    "fleet\n",
		"cluster/vars.yaml":            configMap("flux-system/vars", "REGION: north"),
		"base/kustomization.yaml":      "resources: [shared.yaml]\n",
		"base/shared.yaml":             configMap("web/shared", "mode: a, region: '${REGION:=none}'"),
		"component/kustomization.yaml": "apiVersion: kustomize.config.k8s.io/v1alpha1\nkind: Component\ncommonAnnotations: {tier: a}\n",
		"patches/extra.yaml":           patchOf("extra", "a"),
		"inputs/app.conf":              "workers a\n",
	}}
	for i := range 6 {
		l.addApp(fmt.Sprint("app", i))
	}
	return l
}

func (l *layout) addApp(name string) {
	dir, others := "apps/"+name, slices.Sorted(maps.Keys(l.specs))
	l.files[dir+"/own.yaml"] = configMap("web/"+name, "mode: a, region: '${REGION:=none}'")
	l.files[dir+"/children/keep.yml"] = configMap("web/"+name+"-keep", "mode: a")
	if l.random.IntN(3) > 0 {
		l.files[dir+"/kustomization.yaml"] = "resources: [own.yaml, " + l.pick("variant", "children/keep.yml") + "]\n" +
			l.pick("", "patches: [{path: ../../patches/extra.yaml, target: {kind: ConfigMap}}]\n") +
			l.pick("", "configMapGenerator: [{name: "+name+"-conf, namespace: web, files: [../../inputs/app.conf]}]\n")
		l.files[dir+"/variant/kustomization.yaml"] = "resources: [../../../base]\nnameSuffix: -" + name + "\n"
	}
	l.specs[name] = l.pick("", "components: [../../component], ") +
		l.pick("", "postBuild: {substituteFrom: [{kind: ConfigMap, name: vars}]}, ", "postBuild: {substitute: {REGION: south}}, ")
	l.homes[name] = "cluster/" + name + ".yaml"
	if len(others) > 0 {
		if other := l.pick(others...); l.random.IntN(2) == 0 {
			l.specs[name] += "dependsOn: [{name: " + other + "}], "
		} else if l.files["apps/"+other+"/kustomization.yaml"] == "" {
			l.homes[name] = "apps/" + other + "/children/" + name + ".yaml"
		}
	}
	l.files[l.homes[name]] = kustomization(name, dir, l.specs[name])
}

// edit returns one to three random edits.
func (l *layout) edit() files {
	change := files{}
	for range 1 + l.random.IntN(3) {
		name := l.pick(slices.Sorted(maps.Keys(l.specs))...)
		dir := "apps/" + name
		switch l.random.IntN(11) {
		case 0:
			change["cluster/vars.yaml"] = configMap("flux-system/vars", "REGION: "+l.value())
		case 1:
			change["base/shared.yaml"] = configMap("web/shared", "mode: "+l.value())
		case 2:
			change["component/kustomization.yaml"] = strings.Replace(l.files["component/kustomization.yaml"], "tier: a", "tier: "+l.value(), 1)
		case 3:
			change["patches/extra.yaml"] = patchOf("extra", l.value())
		case 4:
			change["inputs/app.conf"] = "workers " + l.value() + "\n"
		case 5:
			change[dir+"/"+l.pick("own.yaml", "children/new.yaml", "notes.txt")] = configMap("web/"+name+l.pick("", "-new"), "mode: "+l.value())
		case 6:
			change[l.homes[name]] = kustomization(name, dir, l.specs[name]+l.pick("commonMetadata: {labels: {team: x}}", "namePrefix: x-", "suspend: true"))
		case 7:
			change[l.homes[name]] = ""
		case 8:
			change[dir+"/"+l.pick("kustomization.yaml", "children/keep.yml")] = ""
		case 9:
			change[".sourceignore"] = l.pick("keep.yml", "/"+dir+"/children/", "*.md") + "\n"
		case 10:
			change["cluster/new.yaml"] = kustomization("new", "base", "nameSuffix: -new, dependsOn: [{name: "+name+"}]")
		}
	}
	return change
}

func causedByPullRequest(r result) []kube.Change {
	return slices.DeleteFunc(slices.Concat(r.Changes, r.Held), func(c kube.Change) bool { return c.Drift })
}

func TestReachLosesNothing(t *testing.T) {
	reaching, everything := newPlanner(t, kube.Settings{}), newPlanner(t, kube.Settings{})
	everything.ReachAll()
	var changes, spared int
	for seed := range uint64(5) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			l := newLayout(rand.New(rand.NewPCG(seed, 1))) //nolint:gosec // The test must repeat.
			f := newFleet(t, l.files)
			f.cluster.MustApply(t, "kubectl", configMap("web/app0", "mode: drifted"))
			for range 12 {
				change := l.edit()
				request := f.propose(change)
				reached, all := planWith(t, reaching, request), planWith(t, everything, request)
				if diff := cmp.Diff(causedByPullRequest(all), causedByPullRequest(reached), cmpopts.EquateEmpty()); diff != "" {
					t.Errorf("after %q (-everything +reached):\n%s", change, diff)
				}
				changes, spared = changes+len(causedByPullRequest(all)), spared+len(all.Owners)-len(reached.Owners)
			}
		})
	}
	if changes == 0 || spared == 0 {
		t.Errorf("%d changes and %d owners spared: the generator shows nothing", changes, spared)
	}
}

func TestManyObjectsAreReadFromOneList(t *testing.T) {
	base := oneApp("")
	for i := range 60 {
		base[fmt.Sprintf("apps/%d.yaml", i)] = configMap(fmt.Sprint("web/n", i), "mode: a")
	}
	f := newFleet(t, base, configMap("web/unlabelled", "mode: a"))
	f.plan(files{"apps/7.yaml": configMap("web/n7", "mode: b"), "apps/8.yaml": configMap("web/unlabelled", "mode: a")}).
		wantChanges("update ConfigMap/web/n7", "delete ConfigMap/web/n8", "adopt ConfigMap/web/unlabelled")
}

func TestDependantsOfWhatGoesAreReached(t *testing.T) {
	const infra = "Kustomization/flux-system/infra"
	f := newFleet(t, files{
		"cluster/a.yaml":  kustomization("infra", "infra", ""),
		"cluster/b.yaml":  kustomization("apps", "apps", "dependsOn: [{name: infra}]"),
		"infra/keep.yaml": configMap("web/keep", "mode: a"),
		"infra/ns.yaml":   object("v1", "Namespace", "blog", ""),
		"infra/crd.yaml":  widgets("size: {type: integer}"),
		"apps/a.yaml":     stream(configMap("blog/a", "mode: a"), widget("web/one", "size: 5")),
	}, object("v1", "Namespace", "blog", ""), widgets("size: {type: integer}"))

	f.plan(files{"infra/ns.yaml": ""}).wantOwners("applied "+infra, "failed "+apps).
		wantChanges("delete Namespace/blog", "delete ConfigMap/blog/a").wantFacts(fact.DataDeleted, fact.NamespaceMissing)
	f.plan(files{"infra/crd.yaml": ""}).wantOwners("applied "+infra, "failed "+apps).
		wantChanges("delete CustomResourceDefinition/widgets.example.com", "delete Widget/web/one").wantFacts(fact.DataDeleted, fact.KindMissing)
	f.plan(files{"infra/crd.yaml": widgets("colour: {type: string}")}).wantOwners("applied "+infra, "failed "+apps).wantFacts(fact.Refused)
	f.plan(files{"infra/crd.yaml": widgets("size: {type: integer}, colour: {type: string}")}).wantOwners("applied " + infra)
	f.plan(files{"cluster/a.yaml": ""}).shows("depends on Kustomization flux-system/infra, which will not exist")
}

func TestAnUpgradeOfFluxIsPlannedUnderTheNewVersion(t *testing.T) {
	controller := func(version string) string {
		return object("apps/v1", "Deployment", "flux-system/kustomize-controller", `spec:
  selector: {matchLabels: {app: flux}}
  template:
    metadata: {labels: {app: flux}}
    spec: {containers: [{name: manager, image: "example.com/kustomize-controller:`+version+`"}]}`)
	}
	f := newFleet(t, oneApp("postBuild: {substitute: {A: b}}").with(files{
		"cluster/flux.yaml": controller("v1.8.5"), "apps/a.yaml": configMap("web/a", "mode: 'x${UNSET}'"),
	}))
	f.plan(files{"cluster/flux.yaml": controller("v1.9.4")}).wantOwners("applied "+root, "failed "+apps).wantFacts(fact.BuildFailed).shows("UNSET")
}

func TestAWatchedIndexSeesNewOwners(t *testing.T) {
	f := newFleet(t, oneApp("").with(files{"later/b.yaml": configMap("web/b", "mode: a")}))
	planner := newPlanner(t, kube.Settings{Watch: true})
	request := f.propose(files{"later/b.yaml": configMap("web/b", "mode: b")})
	planWith(t, planner, request).wantOwners()

	f.cluster.MustApply(t, "admin", kustomization("later", "later", ""))
	must(t, wait.PollUntilContextTimeout(t.Context(), time.Millisecond, time.Minute, true, func(context.Context) (bool, error) {
		return len(planWith(t, planner, request).Owners) > 0, nil
	}))
	planWith(t, planner, request).wantChanges("create ConfigMap/web/b")
}
