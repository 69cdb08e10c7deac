package deploy_test

import (
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"

	"github.com/preflux/preflux/kube/kubetest"
)

const defaultClass = `
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: standard, annotations: {storageclass.kubernetes.io/is-default-class: "true"}}
provisioner: example.com/disks`

func TestTheVolumeFollowsTheStorageClasses(t *testing.T) {
	cluster := kubetest.Shared(t)
	want := func(r *release, claim bool, disk string) {
		t.Helper()
		pod := deployment(t, cluster, r.namespace).Spec.Template.Spec
		mounts := slices.ContainsFunc(pod.Volumes, func(v corev1.Volume) bool { return v.PersistentVolumeClaim != nil })
		has, requested := slices.Contains(kindsOf(t, cluster, r.name), "PersistentVolumeClaim"), pod.Containers[0].Resources.Requests.StorageEphemeral()
		if has != claim || mounts != claim || requested.String() != disk {
			t.Errorf("has a claim: %v, mounts it: %v, requests %s of the node's disk; want %v and %s", has, mounts, requested, claim, disk)
		}
	}
	cluster.MustApply(t, "kubectl", "{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: gp2}, provisioner: example.com/disks}")
	r := installChart(t, cluster, "tools", "preflux")
	want(r, false, "10Gi")
	contains(t, r.notes, "no default StorageClass", "forgets")

	cluster.MustApply(t, "kubectl", defaultClass)
	r.upgrade()
	want(r, true, "5Gi")

	must(t, cluster.Client.Delete(t.Context(), get[storagev1.StorageClass](t, cluster, "", "standard")))
	r.upgrade()
	want(r, true, "5Gi")

	r = installChart(t, cluster, "other", "preflux", "{persistence: {storageClass: gp2}, resources: {requests: {ephemeral-storage: 1Gi}}}")
	want(r, true, "1Gi")
	if strings.Contains(r.notes, "forgets") {
		t.Errorf("with a volume, the notes say:\n%s", r.notes)
	}
}

func TestOpenShiftChoosesTheIDs(t *testing.T) {
	cluster := kubetest.Shared(t)
	cluster.MustApply(t, "kubectl", crd("securitycontextconstraints", "SecurityContextConstraints", "security.openshift.io"))
	must(t, newRelease(t, cluster, cluster.Kubeconfig, "tools", "preflux").install("podSecurityContext: {fsGroup: 1000660000}"))
	security := get[appsv1.Deployment](t, cluster, "tools", "preflux").Spec.Template.Spec.SecurityContext
	if security.RunAsUser != nil || security.RunAsGroup != nil || *security.FSGroup != 1000660000 || !*security.RunAsNonRoot {
		t.Errorf("the Pod asks for:\n%s", yamlOf(t, security))
	}
}

func TestALoadBalancerDoesNotServeTheMetrics(t *testing.T) {
	cluster := kubetest.Shared(t)
	installChart(t, cluster, "tools", "preflux", "service: {type: LoadBalancer}")
	for name, want := range map[string]corev1.ServiceType{"preflux": corev1.ServiceTypeLoadBalancer, "preflux-metrics": corev1.ServiceTypeClusterIP} {
		spec := get[corev1.Service](t, cluster, "tools", name).Spec
		if spec.Type != want || len(spec.Ports) != 1 || (spec.Ports[0].Name == "metrics") != (want == corev1.ServiceTypeClusterIP) {
			t.Errorf("the Service %s is:\n%s", name, yamlOf(t, spec))
		}
	}
}
