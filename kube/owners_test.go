package kube_test

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/preflux/preflux/kube"
	"github.com/preflux/preflux/kube/fact"
	"github.com/preflux/preflux/kube/kubetest"
)

func TestOwnersWaitForEachOther(t *testing.T) {
	const infra = "Kustomization/flux-system/infra"
	f := newFleet(t, oneApp("dependsOn: [{name: infra}]").with(files{
		"cluster/infra.yaml": kustomization("infra", "infra", ""), "infra/b.yaml": configMap("web/b", "mode: a"),
	}))
	f.plan(files{"infra/b.yaml": "kind: [", "apps/a.yaml": editA["apps/a.yaml"]}).wantOwners("failed "+infra, "blocked "+apps).wantChanges()
	f.plan(files{"cluster/infra.yaml": kustomization("infra", "infra", "dependsOn: [{name: apps}]")}).
		wantOwners("applied "+root, "blocked "+infra).wantFacts(fact.DependencyCycle)
	f.plan(files{"infra/ns.yaml": object("v1", "Namespace", "blog", ""), "apps/b.yaml": configMap("blog/b", "mode: a")}).
		wantChanges("create Namespace/blog", "create ConfigMap/blog/b").wantFacts()

	f.cluster.MustApply(t, "flux", kustomization("infra", "infra", "suspend: true"))
	f.plan(editA).wantOwners("blocked "+apps).wantFacts(fact.DependencyStuck, fact.HeldBack)
}

func TestAnOwnerWaitsForOneThatWaitsInVain(t *testing.T) {
	for _, dependency := range []string{"nothing", "infra"} {
		t.Run(dependency, func(t *testing.T) {
			f := newFleet(t, oneApp("dependsOn: [{name: infra}]").with(files{
				"cluster/infra.yaml": kustomization("infra", "infra", "dependsOn: [{name: "+dependency+"}]"), "infra/b.yaml": configMap("web/b", "mode: a"),
			}))
			f.notReady("infra", "DependencyNotReady")
			f.plan(editA).wantOwners("blocked "+apps).wantChanges().wantFacts(fact.DependencyStuck, fact.HeldBack).shows("missing or in a cycle")
		})
	}
}

func TestMendingAnOwnerReachesThoseThatWaitedForIt(t *testing.T) {
	const infra, late = "Kustomization/flux-system/infra", "Kustomization/flux-system/late"
	f := newFleet(t, oneApp("dependsOn: [{name: infra}]").with(files{
		"cluster/more.yaml": stream(kustomization("infra", "infra", ""), kustomization("late", "late", "dependsOn: [{name: apps}]")),
		"infra/b.yaml":      configMap("web/b", "mode: a"),
		"late/c.yaml":       configMap("web/c", "mode: a"),
	}))
	mend := files{"infra/b.yaml": configMap("web/b", "mode: b")}
	f.plan(mend).wantOwners("applied " + infra)

	f.advance(files{"infra/b.yaml": "kind: [", "late/c.yaml": configMap("web/c", "mode: b")})
	for name, reason := range map[string]string{"infra": "BuildFailed", "apps": "DependencyNotReady", "late": "DependencyNotReady"} {
		f.notReady(name, reason)
	}
	f.plan(mend).wantOwners("applied "+infra, "applied "+apps, "applied "+late).wantChanges("update ConfigMap/web/b", "update ConfigMap/web/c")
	f.plan(files{"infra/b.yaml": "kind: {"}).wantOwners("failed " + infra)
}

func TestAnOwnerThatWaitedIsReachedWhateverHeldItsDependencyUp(t *testing.T) {
	const infra = "Kustomization/flux-system/infra"
	for name, was := range map[string]string{
		"suspended": kustomization("infra", "infra", "suspend: true"),
		"waiting":   kustomization("infra", "infra", "dependsOn: [{name: nothing}]"),
		"missing":   configMap("web/other", "mode: a"),
	} {
		t.Run(name, func(t *testing.T) {
			f := newFleet(t, oneApp("dependsOn: [{name: infra}]").with(files{"cluster/infra.yaml": was, "infra/b.yaml": configMap("web/b", "mode: a")}))
			f.advance(editA)
			if f.notReady("apps", "DependencyNotReady"); name == "waiting" {
				f.notReady("infra", "DependencyNotReady")
			}
			f.plan(files{"cluster/infra.yaml": kustomization("infra", "infra", "")}).wantOwners("applied "+root, "applied "+infra, "applied "+apps).shows("ConfigMap web/a")
		})
	}
}

func TestAChangeThatEndsAWaitAnswersForThePodsThatFollow(t *testing.T) {
	const waits = "dependsOn: [{name: nothing}]"
	stuck := files{"apps/shop.yaml": strings.ReplaceAll(stream(baseline, shopOf("", privileged)), "NS", "shop")}
	t.Run("its own", func(t *testing.T) {
		f := newFleet(t, oneApp(waits))
		f.advance(stuck)
		f.notReady("apps", "DependencyNotReady")
		f.plan(files{"cluster/apps.yaml": kustomization("apps", "apps", "")}).wantPods("Deployment/shop start Namespace")
		f.plan(editA).wantPods("Deployment/shop start Namespace (old)")
	})
	t.Run("that of its dependency", func(t *testing.T) {
		f := newFleet(t, oneApp("dependsOn: [{name: infra}]").with(files{
			"cluster/infra.yaml": kustomization("infra", "infra", waits), "infra/b.yaml": configMap("web/b", "mode: a"),
		}))
		f.advance(stuck)
		f.notReady("apps", "DependencyNotReady")
		f.notReady("infra", "DependencyNotReady")
		f.plan(files{"cluster/infra.yaml": kustomization("infra", "infra", "")}).wantPods("Deployment/shop start Namespace")
	})
}

// notReady gives a Kustomization the condition that its controller would.
func (f *fleet) notReady(name, reason string) {
	owner := kubetest.Object(f.t, kustomization(name, "", ""))
	status := `{"status": {"conditions": [{"type": "Ready", "status": "False", "reason": "` + reason + `", "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z"}]}}`
	must(f.t, f.cluster.Client.Status().Patch(f.t.Context(), owner, client.RawPatch(types.MergePatchType, []byte(status))))
}

func TestAChildGoesAheadWhileItsParentFails(t *testing.T) {
	f := newFleet(t, oneApp("").with(files{"apps/b.yaml": configMap("web/b", "mode: a")}))
	f.advance(files{"cluster/invalid.yaml": invalidService})
	f.plan(files{"cluster/apps.yaml": kustomization("apps", "apps", "timeout: 5m"), "apps/b.yaml": ""}).wantChanges("delete ConfigMap/web/b").wantFacts(fact.HeldBack)
	f.plan(files{"cluster/apps.yaml": kustomization("apps", "apps", "namePrefix: x-"), "apps/b.yaml": ""}).
		wantOwners("failed "+root, "blocked "+apps).wantChanges("delete ConfigMap/web/b").wantFacts(fact.HeldBack)
}

func TestAChildMayApplyFilesBeforeItsNewSpecMakesItWait(t *testing.T) {
	const race = "before it gets the new one"
	f := newFleet(t, oneApp("").with(files{"apps/data.yaml": claim("web/data")}))
	waits := func(spec string) files { return files{"cluster/apps.yaml": kustomization("apps", "apps", spec)} }
	const nothing = "dependsOn: [{name: nothing}]"
	f.plan(waits(nothing)).wantFacts(fact.DependencyMissing)
	f.plan(waits(nothing).with(editA)).wantFacts(fact.DependencyMissing, fact.RaceApplies, fact.NotVerified).shows(race, "ConfigMap web/a")
	f.plan(waits(nothing).with(files{"apps/data.yaml": ""})).wantFacts(fact.DependencyMissing, fact.RaceDeletes, fact.NotVerified, fact.DataDeleted).shows(race)

	f.advance(waits(nothing))
	f.reconcile("flux-system", "flux-system")
	f.plan(waits("dependsOn: [{name: other}]").with(editA)).wantFacts(fact.DependencyMissing)
}

func TestAnOwnerMayApplyTheChangeThatSuspendsItsDependency(t *testing.T) {
	f := newFleet(t, oneApp("dependsOn: [{name: infra}]").with(files{
		"cluster/infra.yaml": kustomization("infra", "infra", ""), "infra/b.yaml": configMap("web/b", "mode: a"),
	}))
	f.plan(files{"cluster/infra.yaml": kustomization("infra", "infra", "suspend: true")}.with(editA)).
		wantFacts(fact.DependencyStuck, fact.OwnerSuspended, fact.RaceApplies, fact.NotVerified).shows("ConfigMap web/a", "infra is suspended")
}

func TestAnOwnerMayPruneBeforeItIsDeleted(t *testing.T) {
	f := newFleet(t, oneApp("deletionPolicy: Orphan").with(files{"apps/data.yaml": claim("web/data"), "cluster/b.yaml": configMap("web/b", "mode: a")}))
	f.plan(files{"cluster/apps.yaml": ""}).wantChanges("delete " + apps).wantFacts()
	f.plan(files{"cluster/apps.yaml": "", "apps/data.yaml": ""}).wantFacts(fact.RaceDeletes, fact.NotVerified, fact.DataDeleted).shows("before it is deleted")
}

func TestAnObjectThatMovesIsCreatedAnewIfItCannotChange(t *testing.T) {
	frozen := func(mode string) string {
		return object("v1", "ConfigMap", "web/frozen", "immutable: true\ndata: {mode: "+mode+"}")
	}
	f := newFleet(t, oneApp("").with(files{
		"apps/frozen.yaml": frozen("a"), "cluster/infra.yaml": kustomization("infra", "infra", ""), "infra/b.yaml": configMap("web/b", "mode: a"),
	}))
	move := files{"apps/frozen.yaml": "", "infra/frozen.yaml": frozen("b")}
	f.plan(move).wantChanges("recreate ConfigMap/web/frozen").wantFacts(fact.MoveDeletes)

	// An old owner that waits for the new one never gets to prune.
	f.advance(files{"cluster/apps.yaml": kustomization("apps", "apps", "dependsOn: [{name: infra}]")})
	f.reconcile("flux-system", "flux-system")
	f.plan(move).wantOwners("blocked "+apps, "failed Kustomization/flux-system/infra").wantChanges()
}

func TestASkippedObjectThatMovesIsJudgedAsANewOne(t *testing.T) {
	const infra, marker = "Kustomization/flux-system/infra", "  annotations: {kustomize.toolkit.fluxcd.io/ssa: IfNotPresent}\n"
	service := func(port string) string {
		return object("v1", "Service", "web/shop", marker+"spec: {ports: [{port: "+port+"}]}")
	}
	shop := func(container string) string {
		return strings.NewReplacer("NS", "shop", "spec: {selector", marker+"spec: {selector").Replace(shopOf("", container))
	}
	f := newFleet(t, oneApp("").with(files{
		"apps/service.yaml": service("80"), "apps/shop.yaml": shop(""), "apps/namespace.yaml": strings.ReplaceAll(baseline, "NS", "shop"),
		"cluster/infra.yaml": kustomization("infra", "infra", ""), "infra/b.yaml": configMap("web/b", "mode: a"),
	}))
	f.plan(files{"apps/service.yaml": service("70000")}).wantOwners("applied " + apps).wantChanges()
	f.plan(files{"apps/service.yaml": "", "infra/service.yaml": service("81")}).wantChanges("recreate Service/web/shop").wantFacts(fact.MoveDeletes)
	f.plan(files{"apps/service.yaml": "", "infra/service.yaml": service("70000")}).
		wantOwners("applied "+apps, "failed "+infra).wantChanges("delete Service/web/shop").wantFacts(fact.MoveDeletes, fact.Refused)
	f.plan(files{"apps/shop.yaml": "", "infra/shop.yaml": shop(privileged)}).wantPods("Deployment/shop start Namespace")
}

func TestAnObjectMayFollowADefaultThatItNeverStored(t *testing.T) {
	const warning = "changes a default"
	colour := func(rest string) files {
		return files{"cluster/crd.yaml": widgets("size: {type: integer}, colour: {type: string" + rest + "}")}
	}
	f := newFleet(t, oneApp("").with(colour(", default: red")).with(files{
		"apps/w.yaml": stream(widget("web/plain", "size: 1"), widget("web/green", "size: 1, colour: green")),
	}))
	f.plan(colour(", default: blue")).hides(warning) // Its CRD has always had this default.

	f.advance(colour(", default: green"))
	f.reconcile("flux-system", "flux-system")
	f.cluster.MustApply(t, "admin", widget("web/new", "size: 1"))
	f.advance(colour(", default: green, description: edited"))
	f.reconcile("flux-system", "flux-system")
	f.plan(colour(", default: blue")).wantFacts(fact.NotVerified).shows(warning, "Widget web/new").hides("web/plain", "web/green")
	f.plan(colour("")).shows(warning)
	f.plan(colour(", default: green, maxLength: 9")).wantFacts()
}

func TestOnlyNewErrorsAreNew(t *testing.T) {
	f := newFleet(t, oneApp(""))
	f.advance(files{"cluster/late.yaml": kustomization("late", "gone", ""), "apps/s.yaml": secret("web/s", "'bad key': x")})

	f.plan(files{"cluster/k.yaml": configMap("web/k", "mode: a"), "apps/a.yaml": editA["apps/a.yaml"]}).
		wantOwners("applied "+root, "failed Kustomization/flux-system/late", "failed "+apps).wantFacts(fact.HeldBack)
	// The two refusals read the same once they are masked.
	f.plan(files{"apps/s.yaml": secret("web/s", "'bad/key': x")}).wantFacts(fact.Refused)
}

func TestAnOwnerThatStopsItselfSettles(t *testing.T) {
	f := &fleet{t: t, cluster: kubetest.Shared(t), settings: kube.Settings{Offline: true}}
	sync := func(url, path, spec string) string {
		return stream(gitRepository("flux-system", url, ""), kustomization("flux-system", path, spec))
	}
	today := sync(kubetest.RepoURL, "cluster", "")
	f.commitBase(files{"cluster/sync.yaml": today})
	f.cluster.MustApply(t, "admin", stream(object("v1", "Namespace", "flux-system", ""), object("v1", "Namespace", "web", ""), today))
	must(t, f.cluster.Reconcile(t.Context(), "flux-system", "flux-system", today))

	f.plan(files{"cluster/sync.yaml": sync(kubetest.RepoURL, "cluster", "suspend: true"), "cluster/a.yaml": configMap("web/a", "mode: a")}).
		wantOwners("suspended "+root).wantChanges("update "+root, "create ConfigMap/web/a")
	f.plan(files{"cluster/sync.yaml": sync("https://git.example.com/new/home", "cluster", "")}).
		wantOwners("unverified " + root).wantChanges("update GitRepository/flux-system/flux-system")
	f.plan(files{"cluster/sync.yaml": sync(kubetest.RepoURL, "gone", "")}).wantOwners("failed " + root).wantChanges("update " + root)
	f.plan(files{"cluster/sync.yaml": sync(kubetest.RepoURL, "gone", ""), "cluster/invalid.yaml": invalidService}).
		wantOwners("failed " + root).wantChanges().wantFacts(fact.Refused)
}

func TestWhatAChangeSetsOffIsNoDrift(t *testing.T) {
	f := newFleet(t, oneApp("suspend: true"))
	f.advance(files{"apps/a.yaml": "", "apps/b.yaml": configMap("web/b", "mode: a")})
	f.plan(files{"cluster/apps.yaml": kustomization("apps", "apps", "")}).wantChanges("update "+apps, "delete ConfigMap/web/a", "create ConfigMap/web/b")
}

func TestUnpinningASourceLetsEditsThrough(t *testing.T) {
	following := gitRepository("release", kubetest.RepoURL, "")
	f := newFleet(t, oneApp("").with(files{
		"cluster/source.yaml": strings.Replace(following, "branch: main", "tag: v1", 1),
		"cluster/apps.yaml":   strings.Replace(kustomization("apps", "apps", ""), "name: flux-system}", "name: release}", 1),
	}))
	_, err := f.repo.Git(t.Context(), "tag", "v1")
	must(t, err)
	f.plan(editA).wantChanges().wantFacts(fact.SourcePinned)
	f.plan(files{"cluster/source.yaml": following}.with(editA)).wantChanges("update GitRepository/flux-system/release", "update ConfigMap/web/a").wantFacts()
}

func TestAChildThatIsDeletedOnItsWayTakesItsObjects(t *testing.T) {
	child := kustomization("db", "db", "")
	newFleet(t, oneApp("").with(files{
		"apps/db.yaml": child, "db/claim.yaml": claim("web/data"),
		"cluster/later.yaml": kustomization("later", "later", "dependsOn: [{name: apps}]"), "later/k.yaml": configMap("web/k", "mode: a"),
	})).plan(files{"apps/db.yaml": "", "later/db.yaml": child}).
		wantChanges("recreate Kustomization/flux-system/db", "recreate PersistentVolumeClaim/web/data").wantFacts(fact.MoveDeletes, fact.DataDeleted)
}

func TestAChildThatMovesToAFailingOwnerIsGoneWithItsObjects(t *testing.T) {
	const db = "Kustomization/flux-system/db"
	child := kustomization("db", "db", "")
	f := newFleet(t, oneApp("").with(files{"cluster/db.yaml": child, "db/claim.yaml": claim("web/data")}))
	f.advance(files{"apps/invalid.yaml": invalidService})
	move := files{"cluster/db.yaml": "", "apps/db.yaml": child}
	for _, change := range []files{
		move,
		files{"db/invalid.yaml": strings.ReplaceAll(invalidService, "invalid", "other")}.with(move),
		{"cluster/db.yaml": "", "apps/db.yaml": kustomization("db", "db", "namePrefix: x-")},
	} {
		f.plan(change).wantOwners("applied "+root, "failed "+apps, "blocked "+db).wantChanges("delete "+db, "delete PersistentVolumeClaim/web/data")
	}
}

func TestReadersOfASecretThatAControllerMakesAreReached(t *testing.T) {
	f := newFleet(t, oneApp(fromVars).with(files{"cluster/w.yaml": widget("flux-system/maker", "secretName: vars, size: 1")}),
		widgets("secretName: {type: string}, size: {type: integer}"), secret("flux-system/vars", "TOKEN: "+oldSecret))
	f.plan(files{"cluster/w.yaml": widget("flux-system/maker", "secretName: vars, size: 2")}).wantFacts(fact.NotVerified).shows("a new Secret/flux-system/vars")
}

func TestAChangeThatTwoOwnersMakeIsListedOnce(t *testing.T) {
	newFleet(t, oneApp("").with(files{"cluster/again.yaml": kustomization("again", "apps", "")})).
		plan(files{"apps/a.yaml": configMap("web/a", "mode: b"), "apps/b.yaml": configMap("web/b", "mode: a")}).
		wantChanges("update ConfigMap/web/a", "create ConfigMap/web/b").shows("both declare")
}

func TestAnErrorIsOldInAnEditedOwnerThatIsOnlyInGit(t *testing.T) {
	const old = "The base branch has this error too"
	f := newFleet(t, oneApp(""))
	f.advance(files{"cluster/late.yaml": kustomization("late", "late", ""), "late/a.yaml": configMap("web/late", "mode: 1")})
	f.plan(files{"cluster/late.yaml": kustomization("late", "late", "timeout: 1m")}).wantFacts(fact.HeldBack).shows(old)
	f.plan(files{"cluster/late.yaml": kustomization("late", "missing", "")}).wantFacts(fact.BuildFailed).lacks(old)
}

func TestATenantNeedsEnoughRights(t *testing.T) {
	const team = "Kustomization/flux-system/team"
	f := newFleet(t, oneApp(""))
	tenant := func(resources string) files {
		return files{
			"team/a.yaml": configMap("web/team", "mode: a"),
			"apps/team.yaml": stream(kustomization("team", "team", "serviceAccountName: tenant"),
				grant("tenant", "flux-system", "apiGroups: [''], verbs: ['*'], resources: ["+resources+"]")),
		}
	}
	f.plan(tenant("configmaps")).wantOwners("applied "+apps, "applied "+team)
	f.plan(tenant("services")).wantOwners("applied "+apps, "failed "+team)
}

func TestATenantThatMayNotDeleteCannotPrune(t *testing.T) {
	newFleet(t, oneApp("serviceAccountName: tenant").with(files{"apps/b.yaml": configMap("web/b", "mode: a")}),
		grant("tenant", "flux-system", "apiGroups: [''], resources: [configmaps], verbs: [get, create, patch]"),
	).plan(files{"apps/b.yaml": ""}).wantOwners("failed " + apps).wantChanges().shows("may not delete configmaps")
}

func TestPruningGoesOnPastAnObjectThatATenantMayNotDelete(t *testing.T) {
	newFleet(t, oneApp("serviceAccountName: tenant").with(files{"apps/account.yaml": object("v1", "ServiceAccount", "web/shop", ""), "apps/data.yaml": claim("web/data")}),
		grant("tenant", "flux-system", "apiGroups: [''], resources: [configmaps, persistentvolumeclaims], verbs: ['*']"),
	).plan(files{"apps/account.yaml": "", "apps/data.yaml": ""}).
		wantOwners("failed "+apps).wantChanges("delete PersistentVolumeClaim/web/data").shows("may not delete serviceaccounts", "data-loss")
}

func TestATenantRacesTheLossOfItsRightToPrune(t *testing.T) {
	rights := func(resources string) string {
		return grant("tenant", "flux-system", "apiGroups: [''], verbs: ['*'], resources: ["+resources+"]")
	}
	newFleet(t, oneApp("serviceAccountName: tenant").with(files{"apps/data.yaml": claim("web/data"), "cluster/rights.yaml": rights("configmaps, persistentvolumeclaims")})).
		plan(files{"apps/data.yaml": "", "cluster/rights.yaml": rights("configmaps")}).
		wantOwners("applied "+root, "failed "+apps).shows("fails only if it is slower", "in a later pull request")
}

func TestATenantRacesTheDeletionOfAnObjectsCRD(t *testing.T) {
	for name, path := range map[string]string{"by its parent": "cluster/widgets.yaml", "by a sibling": "api/widgets.yaml"} {
		t.Run(name, func(t *testing.T) {
			newFleet(t, oneApp("serviceAccountName: tenant").with(files{
				"cluster/api.yaml": kustomization("api", "api", ""), "api/a.yaml": configMap("web/api", "mode: a"),
				path: widgets("size: {type: integer}"), "apps/w.yaml": widget("web/w", "size: 1"),
			}), grant("tenant", "flux-system", "apiGroups: ['*'], verbs: ['*'], resources: ['*']")).
				plan(files{path: "", "apps/w.yaml": ""}).shows("will not be served", "fails only if it is slower", "in a later pull request")
		})
	}
}

func TestATenantMustReadAnObjectThatIsGoneToPruneIt(t *testing.T) {
	service := object("v1", "Service", "web/gone", "spec: {ports: [{port: 80}]}")
	f := newFleet(t, oneApp("serviceAccountName: tenant").with(files{"apps/gone.yaml": service}),
		grant("tenant", "flux-system", "apiGroups: [''], resources: [configmaps], verbs: ['*']"))
	must(t, f.cluster.Client.Delete(t.Context(), kubetest.Object(t, service)))
	f.plan(files{"apps/gone.yaml": ""}).wantOwners("failed " + apps).shows("may not get services")
}

func TestATenantGainsARightThroughAnAggregatedRole(t *testing.T) {
	const rbac = "rbac.authorization.k8s.io/v1"
	rule := func(resource string) string {
		return "rules: [{apiGroups: [''], resources: [" + resource + "], verbs: ['*']}]"
	}
	f := newFleet(t, oneApp("serviceAccountName: tenant"),
		object(rbac, "ClusterRole", "team", "aggregationRule: {clusterRoleSelectors: [{matchLabels: {team: shop}}]}\n"+rule("configmaps")),
		object(rbac, "ClusterRole", "settings", "  labels: {team: shop}\n"+rule("configmaps")),
		object(rbac, "RoleBinding", "web/team", "roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: team}\n"+
			"subjects: [{kind: ServiceAccount, name: tenant, namespace: flux-system}]"))
	change := files{"apps/account.yaml": object("v1", "ServiceAccount", "web/shop", "")}
	f.plan(change).wantOwners("failed " + apps)
	f.plan(change.with(files{"cluster/role.yaml": object(rbac, "ClusterRole", "accounts", "  labels: {team: shop}\n"+rule("serviceaccounts"))})).
		wantOwners("applied "+root, "applied "+apps)
}

func TestAClassThatCannotBeListedIsUnverified(t *testing.T) {
	f := newFleet(t, oneApp(""), limitedRole, widgets("storageClassName: {type: string}"))
	f.cluster.MustApply(t, "admin", strings.Replace(grant("widgets", "flux-system", "apiGroups: [example.com], resources: [widgets], verbs: ['*']"), "name: tenant", "name: limited", 1))
	request := f.propose(files{"apps/w.yaml": widget("web/w", "storageClassName: fast")})
	var err error
	request.Clusters[0].Kubeconfig, err = f.cluster.KubeconfigFor(t.Context(), "flux-system", "limited")
	must(t, err)
	f.run(request).wantChanges("create Widget/web/w").shows("storageclasses")
}
