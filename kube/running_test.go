package kube_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/preflux/preflux/kube/fact"
	"github.com/preflux/preflux/kube/internal/source/remote/remotetest"
)

// shopWith writes the Deployment web/shop. The arguments are further members of its spec, its Pods' spec and its container.
func shopWith(spec, pod, container string) files {
	return files{"apps/shop.yaml": object("apps/v1", "Deployment", "web/shop", fmt.Sprintf(`spec: {selector: {matchLabels: {app: shop}},
  template: {metadata: {labels: {app: shop}}, spec: {containers: [{name: app, image: shop, %s}], %s}}, %s}`, container, pod, spec))}
}

// node writes a node with two processors and 4 GiB. labels and taints are members of flow collections.
func node(name, labels, taints string) string {
	return object("v1", "Node", name, fmt.Sprintf("  labels: {%s}\nspec: {taints: [%s]}\nstatus: {allocatable: {cpu: '2', memory: 4Gi, pods: '110'}}", labels, taints))
}

func TestReplicasThatNobodyMeantToChange(t *testing.T) {
	autoscaler := files{"apps/hpa.yaml": object("autoscaling/v2", "HorizontalPodAutoscaler", "web/shop",
		"spec: {minReplicas: 6, maxReplicas: 9, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: shop}}")}
	f := newFleet(t, oneApp("").with(shopWith("replicas: 6", "", "")))
	f.plan(shopWith("", "", "").with(autoscaler)).wantFacts(fact.ReplicasDropped).shows("from 6 to 1", "HorizontalPodAutoscaler web/shop")
	f.plan(shopWith("replicas: 2", "", "")).wantFacts()
	f.plan(autoscaler).wantFacts()
}

func TestABudgetThatLetsNoPodGo(t *testing.T) {
	budget := func(limit string) files {
		return files{"apps/pdb.yaml": object("policy/v1", "PodDisruptionBudget", "web/shop", "spec: {selector: {matchLabels: {app: shop}}, "+limit+"}")}
	}
	f := newFleet(t, oneApp("").with(shopWith("replicas: 3", "", "")).with(budget("minAvailable: 2")))
	f.plan(shopWith("replicas: 2", "", "")).wantFacts(fact.DrainBlocked)
	f.plan(budget("minAvailable: 67%")).wantFacts(fact.DrainBlocked)
	f.plan(budget("maxUnavailable: 0")).wantFacts(fact.DrainBlocked)
	f.plan(budget("maxUnavailable: 1%")).wantFacts()

	f.advance(budget("minAvailable: 3"))
	f.reconcile("flux-system", "apps")
	f.plan(shopWith("replicas: 2", "", "")).wantFacts() // It is no worse than it was.
}

func TestPodsThatNoNodeTakes(t *testing.T) {
	f := newFleet(t, oneApp("").with(shopWith("", "", "")), node("a", "disk: hdd", ""), node("b", "disk: ssd", "{key: team, value: db, effect: NoSchedule}"))
	f.plan(shopWith("", "nodeSelector: {disk: nvme}", "")).wantFacts(fact.NoNodeFits).shows("nodeSelector")
	f.plan(shopWith("", "nodeSelector: {disk: ssd}", "")).wantFacts(fact.NoNodeFits).shows("taint")
	f.plan(shopWith("", "nodeSelector: {disk: ssd}, tolerations: [{key: team, operator: Exists}]", "")).wantFacts()
	f.plan(shopWith("", "", "resources: {limits: {memory: 512Gi}}")).wantFacts(fact.NoNodeFits).shows("request more")
	f.plan(shopWith("", "nodeSelector: {disk: nvme}, schedulerName: volcano", "")).wantFacts()

	f.cluster.MustApply(t, "admin", configMap("kube-system/cluster-autoscaler-status", "status: healthy"))
	f.plan(shopWith("", "nodeSelector: {disk: nvme}", "")).wantFacts(fact.NoNodeYet)
}

func TestAnImageForAnotherPlatform(t *testing.T) {
	registry := imageRegistry(t, remotetest.Options{})
	registry.PushImage("shop", "arm", "arm64")
	registry.PushImage("shop", "others", "arm64", "s390x")
	registry.PushImage("shop", "both", "arm64", "amd64")
	f := newFleet(t, oneApp(""), node("a", "kubernetes.io/os: linux, kubernetes.io/arch: amd64", ""),
		node("b", "kubernetes.io/os: linux, kubernetes.io/arch: arm64", "{key: arm, effect: NoSchedule}"))
	f.settings.AllowedHosts = []string{registry.Host}
	runs := func(tag, pod string) result {
		return f.planImages(files{"apps/shop.yaml": runsImage("shop", registry.Host+"/shop:"+tag, pod)})
	}
	runs("arm", "").wantFacts(fact.ImageForeign).shows("shop:arm is not built for")
	runs("others", "").wantFacts(fact.ImageForeign)
	runs("both", "").wantFacts()
	runs("arm", "tolerations: [{key: arm, operator: Exists}]").wantFacts()
	runs("1.0", "").wantFacts() // It names no platform.

	f.cluster.MustApply(t, "admin", configMap("kube-system/cluster-autoscaler-status", "status: healthy"))
	runs("arm", "").wantFacts(fact.ImageForeignYet).shows("autoscaler")
}

func TestAnAppThatLeavesItsData(t *testing.T) {
	mounts := func(name string) files {
		return shopWith("", "volumes: [{name: data, persistentVolumeClaim: {claimName: "+name+"}}]", "")
	}
	f := newFleet(t, oneApp("").with(mounts("data")).with(files{"apps/claims.yaml": stream(claim("web/data"), claim("web/restored"))}))
	f.plan(mounts("store").with(files{"apps/new.yaml": claim("web/store")})).wantFacts(fact.StartsEmpty).shows("web/store in place of")
	f.plan(mounts("restored")).wantFacts()
}

func TestTheReclaimPolicyTellsWhetherDataGoes(t *testing.T) {
	base, volumes := oneApp(""), []string{}
	for name, policy := range map[string]string{"kept": "Retain", "lost": "Delete"} {
		base["apps/"+name+".yaml"] = strings.Replace(claim("web/"+name), "spec: {", "spec: {volumeName: "+name+", ", 1)
		volumes = append(volumes, object("v1", "PersistentVolume", name,
			"spec: {persistentVolumeReclaimPolicy: "+policy+", accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}, hostPath: {path: /data}}"))
	}
	f := newFleet(t, base, volumes...)
	f.plan(files{"apps/kept.yaml": ""}).wantFacts(fact.DataDeleted).shows("The data stays")
	f.plan(files{"apps/lost.yaml": ""}).wantFacts(fact.DataDeleted).shows("is lost, because")
}

func TestRunningPodsThatKeepAnOldValue(t *testing.T) {
	const settings = "apps/settings.yaml"
	reads := "env: [{name: MODE, valueFrom: {configMapKeyRef: {name: settings, key: mode}}}]"
	edited := func() files { return files{settings: configMap("web/settings", "mode: b, other: a")} }
	f := newFleet(t, oneApp("").with(shopWith("", "", reads)).with(files{settings: configMap("web/settings", "mode: a, other: a")}))
	f.plan(edited()).wantFacts(fact.NotReloaded).shows("Deployment web/shop")
	f.plan(files{settings: configMap("web/settings", "mode: a, other: b")}).wantFacts()
	f.plan(edited().with(shopWith("", "hostname: a", reads))).wantFacts()

	reloaded := shopWith("", "", reads)
	reloaded["apps/shop.yaml"] = strings.Replace(reloaded["apps/shop.yaml"], "metadata:\n", "metadata:\n  annotations: {reloader.stakater.com/auto: 'true'}\n", 1)
	f.plan(edited().with(reloaded)).wantFacts()
}

func TestPortsThatNoContainerHas(t *testing.T) {
	const named = "ports: [{name: http, containerPort: 80}]"
	service := func(target string) files {
		return files{"apps/service.yaml": object("v1", "Service", "web/shop", "spec: {selector: {app: shop}, ports: [{port: 80, targetPort: "+target+"}]}")}
	}
	f := newFleet(t, oneApp("").with(shopWith("", "", named)).with(service("http")))
	f.plan(shopWith("", "", "ports: [{name: web, containerPort: 80}]")).wantFacts(fact.TargetPortMissing).shows("the port http")
	f.plan(shopWith("", "", "ports: [{name: web, containerPort: 80}]").with(service("web"))).wantFacts()
	f.plan(service("htpp")).wantFacts(fact.TargetPortMissing)
	f.plan(service("8080")).wantFacts()
	f.plan(shopWith("", "", named+", readinessProbe: {httpGet: {port: health}}")).wantFacts(fact.ProbePortMissing)
	f.plan(shopWith("", "", named+", readinessProbe: {httpGet: {port: http}}")).wantFacts()
}

func TestEgressPoliciesCountTogether(t *testing.T) {
	policy := func(name, rules string) files {
		return files{"apps/" + name + ".yaml": object("networking.k8s.io/v1", "NetworkPolicy", "web/"+name, "spec: {podSelector: {}, policyTypes: [Egress], egress: ["+rules+"]}")}
	}
	const dns = "{to: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: kube-system}}}], ports: [{port: 53, protocol: UDP}]}"
	f := newFleet(t, oneApp("").with(shopWith("", "", "")))
	f.plan(policy("deny", "")).wantFacts(fact.DNSCutOff)
	f.plan(policy("deny", "{ports: [{port: 53}]}")).wantFacts(fact.DNSCutOff) // That is TCP alone.
	f.plan(policy("deny", "").with(policy("dns", dns))).wantFacts()

	f.advance(policy("deny", "").with(policy("dns", dns)))
	f.reconcile("flux-system", "apps")
	f.plan(files{"apps/dns.yaml": ""}).wantFacts(fact.DNSCutOff, fact.NotableRemoved)
}

func TestACronJobThatIsSuspended(t *testing.T) {
	backup := func(spec string) files {
		return files{"apps/backup.yaml": object("batch/v1", "CronJob", "web/backup",
			"spec: {schedule: '@daily', jobTemplate: {spec: {template: {spec: {restartPolicy: Never, containers: [{name: a, image: a}]}}}}, "+spec+"}")}
	}
	newFleet(t, oneApp("").with(backup(""))).plan(backup("suspend: true")).wantFacts(fact.CronJobSuspended)
}

func TestEditsThatChangeNothing(t *testing.T) {
	lists := func(rest string) files {
		return files{"apps/kustomization.yaml": "resources: [a.yaml, shop.yaml]\n" + rest}
	}
	patches := func(name string) files {
		return lists("patches: [{target: {kind: Deployment, name: " + name + "}, patch: '- {op: add, path: /spec/minReadySeconds, value: 5}'}]")
	}
	f := newFleet(t, oneApp("").with(shopWith("", "serviceAccountName: shop", "")).with(lists("")), object("v1", "ServiceAccount", "web/shop", ""))
	f.plan(lists("images: [{name: shpo, newTag: '2'}]")).wantFacts(fact.ImageUnmatched).shows("shpo")
	f.plan(lists("images: [{name: shop, newTag: '2'}]")).wantFacts()
	f.plan(patches("shpo")).wantFacts(fact.PatchIdle)
	f.plan(patches("shop")).wantFacts()
	f.plan(shopWith("", "", "")).wantFacts(fact.FieldKept)
}

func TestAValueThatTheReleaseOverrides(t *testing.T) {
	values := func(text string) files {
		return files{"apps/values.yaml": configMap("web/values", "values.yaml: '"+text+"'")}
	}
	f := newFleet(t, oneApp("").with(values("{mode: a, size: a}")).with(files{
		"chart/Chart.yaml":       "{apiVersion: v2, name: shop, version: 1.0.0}\n",
		"chart/templates/a.yaml": configMap("web/made", "mode: '{{ .Values.mode }}', size: '{{ .Values.size }}'"),
		"apps/release.yaml": object("helm.toolkit.fluxcd.io/v2", "HelmRelease", "web/shop", `spec: {interval: 1h, values: {mode: c},
  valuesFrom: [{kind: ConfigMap, name: values}], chart: {spec: {chart: chart, sourceRef: {kind: GitRepository, name: flux-system, namespace: flux-system}}}}`),
	}))
	f.plan(values("{mode: b, size: a}")).wantFacts(fact.ValueOverridden).shows("mode")
	f.plan(values("{mode: a, size: b}")).wantFacts()
}
