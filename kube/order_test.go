package kube_test

import (
	"strings"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/preflux/preflux/checks"
	"github.com/preflux/preflux/kube/fact"
	"github.com/preflux/preflux/kube/kubetest"
)

// twoApps has the Kustomizations apps and infra, each with a further part of its spec.
func twoApps(apps, infra string) files {
	return oneApp(apps).with(files{"cluster/infra.yaml": kustomization("infra", "infra", infra), "infra/b.yaml": configMap("web/b", "mode: a")})
}

func nodePort(name, port string) string {
	return object("v1", "Service", "web/"+name, "spec: {type: NodePort, ports: [{port: 80, nodePort: "+port+"}]}")
}

func TestAMoveUpAChainIsSafe(t *testing.T) {
	f := newFleet(t, twoApps("dependsOn: [{name: middle}]", "").with(files{
		"cluster/middle.yaml": kustomization("middle", "middle", "dependsOn: [{name: infra}]"), "middle/c.yaml": configMap("web/c", "mode: a"),
		"apps/data.yaml": claim("web/data"),
	}))
	f.plan(files{"apps/data.yaml": "", "infra/data.yaml": claim("web/data")}).wantChanges("adopt PersistentVolumeClaim/web/data").wantFacts()
}

func TestADependencyThatComesWithAMoveIsTooLate(t *testing.T) {
	newFleet(t, twoApps("", "").with(files{"apps/data.yaml": claim("web/data")})).
		plan(files{"apps/data.yaml": "", "infra/data.yaml": claim("web/data"), "cluster/apps.yaml": kustomization("apps", "apps", "dependsOn: [{name: infra}]")}).
		wantFacts(fact.MoveDeletes, fact.RaceDeletes, fact.DataDeleted).hides("Nothing is deleted")
}

func TestARaceWithoutDataAtStakeWaitsToo(t *testing.T) {
	r := newFleet(t, twoApps("", "").with(files{"apps/c.yaml": configMap("web/c", "mode: a")})).
		plan(files{"apps/c.yaml": "", "infra/c.yaml": configMap("web/c", "mode: a")}).wantFacts(fact.MoveDeletes, fact.RaceDeletes, fact.NotVerified)
	if !strings.Contains(r.JSON, `"conclusion": "action_required"`) {
		t.Errorf("the check does not wait:\n%s", r.Text)
	}
}

func TestADependantGoesOnIfItsDependencyOnlyLacksANewSpec(t *testing.T) {
	f := newFleet(t, twoApps("dependsOn: [{name: infra}]", ""))
	f.plan(files{"cluster/invalid.yaml": invalidService, "cluster/infra.yaml": kustomization("infra", "infra", "namePrefix: x-")}.with(editA)).
		wantOwners("failed "+root, "blocked Kustomization/flux-system/infra", "applied "+apps).wantChanges("update ConfigMap/web/a")
}

func TestAnOwnerThatAnArrivingPolicyFailsHoldsOthersBack(t *testing.T) {
	policy := strings.ReplaceAll(policyOn("configmaps", `validations: [{expression: "object.data.mode != 'c'"}]`, ""), "NS", "web")
	newFleet(t, twoApps("dependsOn: [{name: infra}]", "dependsOn: [{name: flux-system}]")).
		plan(files{"cluster/policy.yaml": policy, "infra/b.yaml": configMap("web/b", "mode: c")}.with(editA)).
		wantOwners("applied "+root, "failed Kustomization/flux-system/infra", "blocked "+apps)
}

func TestNodePortsAreJudgedAtTheirStep(t *testing.T) {
	const infra = "Kustomization/flux-system/infra"
	f := newFleet(t, twoApps("dependsOn: [{name: infra}]", "").with(files{"apps/s.yaml": nodePort("late", "30001"), "infra/s.yaml": nodePort("early", "30002")}))

	f.plan(files{"infra/s.yaml": "", "apps/s.yaml": nodePort("late", "30002")}).wantChanges("delete Service/web/early", "update Service/web/late").wantFacts().shows("30002")
	f.plan(files{"apps/s.yaml": "", "infra/s.yaml": nodePort("early", "30001")}).wantOwners("failed "+infra, "blocked "+apps)
	f.plan(files{"apps/s.yaml": nodePort("renamed", "30001")}).wantOwners("failed " + apps)
	f.plan(files{"apps/t.yaml": nodePort("a", "30003"), "infra/t.yaml": nodePort("b", "30003")}).wantOwners("applied "+infra, "failed "+apps).wantFacts(fact.Refused)
	f.plan(files{"apps/t.yaml": stream(nodePort("a", "30003"), nodePort("b", "30003"))}.with(editA)).
		wantOwners("failed "+apps).wantChanges("update ConfigMap/web/a", "create Service/web/a")
	f.plan(files{"apps/t.yaml": nodePort("a", "30003"), "cluster/t.yaml": nodePort("b", "30003")}).wantFacts(fact.Refused, fact.RaceDecides)
}

func TestAPolicyThatAnEarlierStepLiftsRefusesNothing(t *testing.T) {
	policy := func(mode string) files {
		return files{"infra/policy.yaml": strings.ReplaceAll(policyOn("configmaps", `validations: [{expression: "object.data.mode != '`+mode+`'"}]`, ""), "NS", "web")}
	}
	f := newFleet(t, twoApps("dependsOn: [{name: infra}]", "").with(policy("b")))
	f.plan(editA).wantFacts(fact.Refused)
	f.plan(policy("c").with(editA)).wantChanges("update ValidatingAdmissionPolicy/web", "update ConfigMap/web/a").wantFacts()
	f.plan(files{"infra/policy.yaml": ""}.with(editA)).wantFacts()
}

func TestClaimsGoWithTheirOwners(t *testing.T) {
	set := func(replicas string) string {
		return object("apps/v1", "StatefulSet", "web/db", "spec: {replicas: "+replicas+`, selector: {matchLabels: {app: db}},
  persistentVolumeClaimRetentionPolicy: {whenScaled: Delete},
  template: {metadata: {labels: {app: db}}, spec: {containers: [{name: db, image: db}]}},
  volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]}`)
	}
	f := newFleet(t, oneApp("").with(files{"apps/db.yaml": set("2"), "apps/w.yaml": widget("web/one", "size: 1"), "apps/x.yaml": widget("web/two", "size: 1")}),
		widgets("size: {type: integer}"), claim("web/data-db-0"), claim("web/data-db-1"))
	ownedBy := func(manifest string, owners ...string) string {
		var references []string
		for _, name := range owners {
			owner := kubetest.Object(t, widget("web/"+name, ""))
			must(t, f.cluster.Client.Get(t.Context(), client.ObjectKeyFromObject(owner), owner))
			references = append(references, "{apiVersion: example.com/v1, kind: Widget, name: "+name+", uid: "+string(owner.GetUID())+"}")
		}
		return withMetadata(manifest, "ownerReferences: ["+strings.Join(references, ", ")+"]")
	}
	f.cluster.MustApply(t, "operator", ownedBy(widget("web/part", "size: 1"), "one"))
	f.cluster.MustApply(t, "operator", stream(ownedBy(claim("web/deep"), "part"), ownedBy(claim("web/shared"), "one", "two")))

	f.plan(files{"apps/db.yaml": set("1")}).wantChanges("update StatefulSet/web/db", "delete PersistentVolumeClaim/web/data-db-1").shows("data-loss", "Retain")
	f.plan(files{"apps/db.yaml": ""}).wantChanges("delete StatefulSet/web/db")
	f.plan(files{"apps/w.yaml": ""}).wantChanges("delete Widget/web/one", "delete PersistentVolumeClaim/web/deep").wantFacts(fact.DataDeleted)
	f.plan(files{"apps/w.yaml": "", "apps/x.yaml": ""}).
		wantChanges("delete Widget/web/one", "delete Widget/web/two", "delete PersistentVolumeClaim/web/deep", "delete PersistentVolumeClaim/web/shared")
}

func TestAPolicyJudgesByTheParametersThatComeFirst(t *testing.T) {
	const unique = `paramKind: {apiVersion: example.com/v1, kind: Widget}
  validations: [{expression: "params.metadata.name == object.metadata.name || params.spec.size != object.spec.size"}]`
	sizes := func(late, early string) files {
		return files{"apps/w.yaml": widget("web/late", "size: "+late), "infra/w.yaml": widget("web/early", "size: "+early)}
	}
	f := newFleet(t, twoApps("dependsOn: [{name: infra}]", "").with(sizes("1", "2")), widgets("size: {type: integer}"))
	f.cluster.MustApply(t, "admin", strings.ReplaceAll(policyOn("widgets", unique, "paramRef: {selector: {}, parameterNotFoundAction: Allow}"), "NS", "web"))
	f.plan(sizes("2", "3")).wantChanges("update Widget/web/late", "update Widget/web/early").wantFacts()
	f.plan(sizes("3", "3")).wantOwners("applied Kustomization/flux-system/infra", "failed "+apps).wantChanges("update Widget/web/early").shows("judges it by")
}

func TestAClaimCannotGrowOnceItsClassStopsExpanding(t *testing.T) {
	disks := func(expands, size string) files {
		return files{"apps/disks.yaml": stream(
			object("storage.k8s.io/v1", "StorageClass", "disks", "provisioner: example.com/disks\nallowVolumeExpansion: "+expands),
			object("v1", "PersistentVolumeClaim", "web/data",
				"spec: {accessModes: [ReadWriteOnce], storageClassName: disks, volumeName: one, resources: {requests: {storage: "+size+"}}}"),
		)}
	}
	f := newFleet(t, oneApp("").with(disks("true", "1Gi")))
	f.setStatus(claim("web/data"), `{"phase": "Bound"}`)
	f.plan(disks("true", "2Gi")).wantFacts()
	f.plan(disks("false", "2Gi")).wantOwners("failed " + apps).wantChanges("update StorageClass/disks")
}

func TestAnOwnerCannotRestOnWhatItMustFirstSetOff(t *testing.T) {
	crd, namespace := widgets("size: {type: integer}"), object("v1", "Namespace", "shop", "")
	moved := files{"cluster/apps.yaml": kustomization("apps", "next", ""), "next/a.yaml": configMap("web/a", "mode: a")}
	f := newFleet(t, oneApp(""))
	for name, change := range map[string]files{
		"a CRD":       {"next/crd.yaml": crd, "cluster/w.yaml": widget("web/one", "size: 1")},
		"a namespace": {"next/shop.yaml": namespace, "cluster/c.yaml": configMap("shop/c", "mode: a")},
		"a grandchild's CRD": {
			"next/crds.yaml": kustomization("crds", "crds", ""), "crds/crd.yaml": crd, "cluster/w.yaml": widget("web/one", "size: 1"),
		},
	} {
		t.Log(name)
		f.plan(change.with(moved)).wantConclusion(checks.Failure).wantChanges().shows("Merge the rest of the change first")
	}

	// The child applies the CRD under its old spec too, so the parent's next try succeeds.
	labelled := kustomization("apps", "apps", "commonMetadata: {labels: {team: a}}")
	f.plan(files{"cluster/apps.yaml": labelled, "apps/crd.yaml": crd, "cluster/w.yaml": widget("web/one", "size: 1")}).
		wantOwners("applied "+apps, "applied "+root)
}

func TestAnOwnerThatDoesNotPruneMayOrphanWhatLeavesItsFilesFirst(t *testing.T) {
	unpruned := strings.Replace(kustomization("apps", "apps", "deletionPolicy: Delete"), "prune: true", "prune: false", 1)
	f := newFleet(t, oneApp("").with(files{
		"cluster/apps.yaml": unpruned, "cluster/c.yaml": configMap("web/c", ""), "apps/b.yaml": configMap("web/b", "mode: a"),
	}))
	deletions := []string{"delete " + apps, "delete ConfigMap/web/a", "delete ConfigMap/web/b"}
	f.plan(files{"cluster/apps.yaml": "", "apps/b.yaml": ""}).wantChanges(deletions...).wantFacts(fact.RaceOrphans).shows("may orphan ConfigMap web/b before")
	f.plan(files{"cluster/apps.yaml": ""}).wantChanges(deletions...).wantFacts()
}

func TestARaceListsWhatAMendedOwnerCatchesUpOn(t *testing.T) {
	f := newFleet(t, oneApp(""))
	f.advance(files{"apps/b.yaml": configMap("web/b", "mode: a"), "apps/a.yaml": configMap("web/a", "'not a key': a")})
	f.setStatus(kustomization("apps", "apps", ""), `{"conditions": [{"type": "Ready", "status": "False", "reason": "ReconciliationFailed",
		"message": "", "lastTransitionTime": "2026-01-01T00:00:00Z"}]}`)
	f.plan(files{"cluster/apps.yaml": kustomization("apps", "apps", "dependsOn: [{name: nothing}]")}.with(editA)).
		shows("may apply ConfigMap web/a and ConfigMap web/b with its old spec")
}
