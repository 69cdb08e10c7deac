//go:build fidelity

package kube_test

import (
	"context"
	"encoding/base64"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/preflux/preflux/kube/fact"
	"github.com/preflux/preflux/kube/internal/diff"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/render/sops/sopstest"
	"github.com/preflux/preflux/kube/kubetest"
)

// A piece of advice is a change that gets a hint, and what a person does who follows that.
// Each has a Kustomization of its name, which applies the folder of its name.
type advice struct {
	name, spec   string
	base, change files
	// says is in the hint, and never is nowhere in the report.
	says, never string
	// first is merged ahead of the change, byHand is done just before it, and mended is merged in its place.
	first, mended files
	byHand        func()
	// byKubectl is there from the start, and afterwards is done once the change is merged.
	byKubectl  string
	afterwards func()
	// keeps is the manifest of an object that must be the same one in the end, and gives that of one which must have its values.
	keeps, gives string
}

func annotated(manifest, annotation string) string {
	return strings.Replace(manifest, "metadata:\n", "metadata:\n  annotations: {"+annotation+"}\n", 1)
}

func chartWith(name, template string) files {
	return files{
		"charts/" + name + "/Chart.yaml": "{apiVersion: v2, name: " + name + ", version: 1.0.0}", "charts/" + name + "/templates/a.yaml": template,
	}
}

func statefulSet(name, size, more string) string {
	return object("apps/v1", "StatefulSet", "web/"+name, fmt.Sprintf(`spec:
  selector: {matchLabels: {app: %[1]s}}
  template: {metadata: {labels: {app: %[1]s}}, spec: {containers: [{name: a, image: "db:1"}]}}
  volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: "%s"}}}}]
  %s`, name, size, more))
}

func adviceToKeepData() []advice {
	const noPrune, keep = "kustomize.toolkit.fluxcd.io/prune: disabled", "helm.sh/resource-policy: keep"
	const merge, deletes = "kustomize.toolkit.fluxcd.io/ssa: merge", "persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}"
	keptOnRequest := func(name string) files {
		return chartWith(name, annotated(claim("web/"+name), " {{ .Values.marker }} ")).with(files{name + "/a.yaml": chartRelease(name, "")})
	}
	keptRelease := func(name string) files {
		return files{name + "/a.yaml": chartRelease(name, "values: {marker: '"+keep+"'}")}
	}
	namespace := object("v1", "Namespace", "doomed", "")
	return []advice{{
		name: "pruned", base: files{"pruned/a.yaml": claim("web/pruned")}, change: files{"pruned/a.yaml": ""},
		says: noPrune, first: files{"pruned/a.yaml": annotated(claim("web/pruned"), noPrune)}, keeps: claim("web/pruned"),
	}, {
		name: "namespace", base: files{"namespace/a.yaml": namespace}, change: files{"namespace/a.yaml": ""},
		says: noPrune, first: files{"namespace/a.yaml": annotated(namespace, noPrune)}, keeps: namespace,
	}, {
		name: "uninstalled", base: keptOnRequest("uninstalled"), change: files{"uninstalled/a.yaml": ""},
		says: keep, never: noPrune, first: keptRelease("uninstalled"), keeps: claim("web/uninstalled"),
	}, {
		name: "from-helm", base: keptOnRequest("from-helm"), change: files{"from-helm/a.yaml": claim("web/from-helm")},
		says: keep, never: noPrune, first: keptRelease("from-helm"), keeps: claim("web/from-helm"),
	}, {
		name: "to-helm", base: chartWith("to-helm", claim("web/to-helm")).with(files{"to-helm/a.yaml": claim("web/to-helm")}),
		change: files{"to-helm/a.yaml": chartRelease("to-helm", "")},
		says:   noPrune, never: keep, first: files{"to-helm/a.yaml": annotated(claim("web/to-helm"), noPrune)}, keeps: claim("web/to-helm"),
	}, {
		name: "moved", base: files{"moved/a.yaml": claim("web/moved")},
		change: files{"moved/a.yaml": "", "heir/a.yaml": claim("web/moved"), "cluster/heir.yaml": kustomization("heir", "heir", "")},
		says:   "prune: false", keeps: claim("web/moved"),
		first: files{"cluster/moved.yaml": strings.Replace(kustomization("moved", "moved", ""), "prune: true", "prune: false", 1)},
	}, {
		name: "adopted", byKubectl: configMap("web/adopted", "a: old, b: kept"), change: files{"adopted/a.yaml": configMap("web/adopted", "a: new")},
		says: merge, mended: files{"adopted/a.yaml": annotated(configMap("web/adopted", "a: new"), merge)}, gives: configMap("web/adopted", "a: new, b: kept"),
	}, {
		name: "retained", base: files{"retained/a.yaml": statefulSet("retained", "1Gi", deletes)}, change: files{"retained/a.yaml": ""},
		says: "to Retain", first: files{"retained/a.yaml": statefulSet("retained", "1Gi", strings.Replace(deletes, ": Delete", ": Retain", 1))},
		keeps: claim("web/data-retained-0"),
	}}
}

func adviceOnRefusals(f *fleet) []advice {
	const force, deletes = "kustomize.toolkit.fluxcd.io/force: enabled", "persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}"
	remove := func(manifest string, how metav1.DeletionPropagation) func() {
		return func() {
			must(f.t, f.cluster.Client.Delete(f.t.Context(), kubetest.Object(f.t, manifest), client.PropagationPolicy(how)))
		}
	}
	forced := func(name, before, after string) advice {
		file := name + "/a.yaml"
		return advice{name: name, base: files{file: before}, change: files{file: after}, says: force, mended: files{file: annotated(after, force)}, gives: after}
	}
	binding := func(role string) string {
		return object("rbac.authorization.k8s.io/v1", "RoleBinding", "web/team", "roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "+role+"}")
	}
	service := func(more string) string {
		return object("v1", "Service", "web/address", "spec: {ports: [{port: 80}], "+more+"}")
	}
	class := func(more string) string {
		return object("storage.k8s.io/v1", "StorageClass", "disks", "provisioner: example.com/disks\n"+more)
	}
	sized := func(size string) string {
		return object("v1", "PersistentVolumeClaim", "web/grown",
			"spec: {accessModes: [ReadWriteOnce], storageClassName: disks, volumeName: disk, resources: {requests: {storage: "+size+"}}}")
	}
	job := func(name, tag string) string {
		return object("batch/v1", "Job", "web/"+name, `spec: {template: {spec: {restartPolicy: Never, containers: [{name: a, image: "shop:`+tag+`"}]}}}`)
	}
	release := func(name, values string) files {
		return files{name + "/a.yaml": chartRelease(name, "values: {"+values+"}")}
	}
	deployment := func(strategy string) string {
		return object("apps/v1", "Deployment", "web/strategy", "spec: {"+strategy+
			`selector: {matchLabels: {app: s}}, template: {metadata: {labels: {app: s}}, spec: {containers: [{name: a, image: "shop:1"}]}}}`)
	}
	return []advice{
		forced("role", binding("edit"), binding("view")),
		forced("address", service(""), service("clusterIP: None")),
		{
			name: "grown", base: files{"grown/class.yaml": class(""), "grown/a.yaml": sized("1Gi")}, change: files{"grown/a.yaml": sized("5Gi")},
			says: "allowVolumeExpansion: true", first: files{"grown/class.yaml": class("allowVolumeExpansion: true")}, keeps: sized("1Gi"), gives: sized("5Gi"),
		}, {
			name: "templates", base: chartWith("templates", statefulSet("templates", "{{ .Values.size }}", deletes)).with(release("templates", "size: 1Gi")),
			change: release("templates", "size: 8Gi"), says: "volumeClaimTemplates cannot change", never: "new name",
			byHand: remove(statefulSet("templates", "1Gi", ""), metav1.DeletePropagationOrphan),
			keeps:  claim("web/data-templates-0"), gives: statefulSet("templates", "8Gi", ""),
		}, {
			name: "renamed-service", base: files{"renamed-service/a.yaml": statefulSet("db", "1Gi", deletes)},
			change: files{"renamed-service/a.yaml": statefulSet("db", "1Gi", "serviceName: db")}, says: "--cascade=orphan", never: force,
			byHand: remove(statefulSet("db", "1Gi", ""), metav1.DeletePropagationOrphan),
			keeps:  claim("web/data-db-0"), gives: statefulSet("db", "1Gi", "serviceName: db"),
		}, {
			name: "selector", base: files{"selector/a.yaml": statefulSet("queue", "1Gi", deletes)},
			change: files{"selector/a.yaml": strings.ReplaceAll(statefulSet("queue", "1Gi", deletes), "app: queue", "app: broker")}, says: "delete the old Pods",
			byHand:     remove(statefulSet("queue", "1Gi", ""), metav1.DeletePropagationOrphan),
			afterwards: remove(object("v1", "Pod", "web/queue-0", ""), metav1.DeletePropagationBackground),
			keeps:      claim("web/data-queue-0"), gives: object("v1", "Pod", "web/queue-0", "  labels: {app: broker}"),
		}, {
			name: "job-named", base: chartWith("job-named", job("{{ .Values.name }}", "{{ .Values.tag }}")).with(release("job-named", "name: one, tag: a")),
			change: release("job-named", "name: one, tag: b"), says: "a new name", never: "InitContainers",
			mended: release("job-named", "name: two, tag: b"), gives: job("two", "b"),
		}, {
			name: "job-deleted", base: chartWith("job-deleted", job("migrate", "{{ .Values.tag }}")).with(release("job-deleted", "tag: a")),
			change: release("job-deleted", "tag: b"), says: "delete the object by hand",
			byHand: remove(job("migrate", "a"), metav1.DeletePropagationBackground), gives: job("migrate", "b"),
		}, {
			name: "strategy", base: files{"strategy/a.yaml": deployment("")}, change: files{"strategy/a.yaml": deployment("strategy: {type: Recreate}, ")},
			says:  "sets rollingUpdate in Git",
			first: files{"strategy/a.yaml": deployment("strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 1, maxUnavailable: 1}}, ")},
			keeps: deployment(""), gives: deployment("strategy: {type: Recreate}, "),
		},
	}
}

func adviceOnBuilds(f *fleet) []advice {
	key := sopstest.Age(f.t)
	keyUnder := func(entry string) string {
		return object("v1", "Secret", "flux-system/keys", "data: {"+entry+": "+base64.StdEncoding.EncodeToString(key.Private)+"}")
	}
	stored := files{"stored/a.yaml": chartRelease("stored", "storageNamespace: records")}
	hidden := files{"cluster/hidden.yaml": kustomization("hidden", "hidden", ""), "hidden/a.yaml": configMap("web/hidden", "")}
	return []advice{{
		name: "stored", base: chartWith("stored", configMap("web/stored", "")), change: stored, says: "spec.storageNamespace", never: "createNamespace",
		first: files{"stored/namespace.yaml": object("v1", "Namespace", "records", "")}, gives: object("v1", "ConfigMap", "web/stored", ""),
	}, {
		name: "ignored", base: files{".sourceignore": "/hidden/"}, change: hidden, says: ".sourceignore",
		first: files{".sourceignore": "# nothing"}, gives: object("v1", "ConfigMap", "web/hidden", ""),
	}, {
		name: "key", spec: decrypts, base: files{"cluster/keys.yaml": keyUnder("keys.txt")},
		change: files{"key/a.yaml": encrypted(f.t, key, secret("web/opened", "password: "+newSecret))}, says: "age.agekey",
		first: files{"cluster/keys.yaml": keyUnder("age.agekey")}, gives: object("v1", "Secret", "web/opened", ""),
	}}
}

// All advice is followed side by side, in one repository, since the controllers are slow to start.
func TestFidelityAdviceWorks(t *testing.T) {
	ctx := t.Context()
	f := &fleet{t: t, cluster: kubetest.Options{ServiceAccounts: true}.Shared(t)}
	controllers, err := f.cluster.StartControllers(ctx, kubetest.ControllerOptions{Workloads: true})
	must(t, err)
	defer controllers.Stop()
	all := slices.Concat(adviceToKeepData(), adviceOnRefusals(f), adviceOnBuilds(f))
	merge := func(part func(advice) files) {
		merged := files{}
		for _, a := range all {
			maps.Copy(merged, part(a))
		}
		f.advance(merged)
		must(t, controllers.Settle(ctx))
	}
	live := func(manifest string) *unstructured.Unstructured {
		object := kubetest.Object(t, manifest)
		if err := f.cluster.Client.Get(ctx, client.ObjectKeyFromObject(object), object); err != nil {
			t.Error(err)
		}
		return object
	}

	f.commitBase(files{"cluster/web.yaml": object("v1", "Namespace", "web", "")})
	controllers.Serve(kubetest.RepoURL, f.repo.Dir)
	must(t, controllers.Bootstrap(ctx, kubetest.RepoURL, "./cluster"))
	must(t, controllers.Settle(ctx))
	merge(func(a advice) files {
		return files{"cluster/" + a.name + ".yaml": kustomization(a.name, a.name, a.spec), a.name + "/stays.yaml": configMap("web/stays-"+a.name, "")}.with(a.base)
	})
	bound := client.RawPatch(types.MergePatchType, []byte(`{"status": {"phase": "Bound", "capacity": {"storage": "1Gi"}}}`))
	must(t, f.cluster.Client.Status().Patch(ctx, kubetest.Object(t, claim("web/grown")), bound))

	planner, uids := newPlanner(t, f.settings), map[string]types.UID{}
	for _, a := range all {
		if a.byKubectl != "" {
			f.cluster.MustApply(t, "kubectl", a.byKubectl)
		}
		if r := planWith(t, planner, f.propose(a.change)).shows(a.says); a.never != "" {
			r.lacks(a.never)
		}
		if a.keeps != "" {
			uids[a.name] = live(a.keeps).GetUID()
		}
	}

	merge(func(a advice) files { return a.first })
	final := func(a advice) files { return maps.Clone(a.change).with(a.mended) }
	for _, a := range all {
		if a.byHand != nil {
			a.byHand()
		}
	}
	// What was deleted by hand may still be on its way out, so only the others are checked again.
	for _, a := range all {
		if a.byHand == nil {
			planWith(t, planner, f.propose(final(a))).wantPlaces(fact.Refused).wantPlaces(fact.BuildFailed).wantPlaces(fact.DataDeleted)
		}
	}
	merge(final)
	for _, a := range all {
		if a.afterwards != nil {
			a.afterwards()
		}
	}
	// The StatefulSet's controller backs off while the old Pod is in its way.
	must(t, wait.PollUntilContextTimeout(ctx, time.Second, 5*time.Minute, true, func(ctx context.Context) (bool, error) {
		return !slices.ContainsFunc(all, func(a advice) bool {
			if a.afterwards == nil {
				return false
			}
			awaited := kubetest.Object(t, a.gives)
			return f.cluster.Client.Get(ctx, client.ObjectKeyFromObject(awaited), awaited) != nil
		}), nil
	}))

	for _, a := range all {
		if a.keeps != "" {
			if kept := live(a.keeps); kept.GetUID() != uids[a.name] || kept.GetDeletionTimestamp() != nil {
				t.Errorf("%s: %s was deleted", a.name, kept.GetName())
			}
		}
		if a.gives != "" {
			wantValues(t, kubetest.Object(t, a.gives), live(a.gives))
		}
	}
	for _, kind := range []string{"kustomize.toolkit.fluxcd.io/v1 Kustomization", "helm.toolkit.fluxcd.io/v2 HelmRelease"} {
		owners := &unstructured.UnstructuredList{}
		apiVersion, name, _ := strings.Cut(kind, " ")
		owners.SetAPIVersion(apiVersion)
		owners.SetKind(name + "List")
		must(t, f.cluster.Client.List(ctx, owners))
		for _, owner := range owners.Items {
			if !flux.OwnerOf(&owner).Ready {
				t.Errorf("%s %s is not ready: %v", name, owner.GetName(), owner.Object["status"])
			}
		}
	}
}

func wantValues(t *testing.T, want, got *unstructured.Unstructured) {
	t.Helper()
	diff.Walk(want.Object, func(path diff.Path, leaf any) {
		if value, _ := path.Get(got.Object); value != leaf {
			t.Errorf("%s %s has %v at %s, want %v", want.GetKind(), want.GetName(), value, path, leaf)
		}
	})
}
