//go:build fidelity

package kube_test

import (
	"context"
	"math/rand/v2"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/preflux/preflux/kube"
	"github.com/preflux/preflux/kube/fact"
	"github.com/preflux/preflux/kube/internal/cluster/workload"
	"github.com/preflux/preflux/kube/kubetest"
)

// Each merge edits what a Deployment asks of the nodes. Its Pod is then made, and the real scheduler decides.
func TestFidelityThePodsThatStayPendingArePlanned(t *testing.T) {
	const merges, mergesPerCluster = 100, 20
	random := rand.New(rand.NewPCG(1, 0)) //nolint:gosec // The test must repeat.
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	pending := 0
	for range merges / mergesPerCluster {
		t.Run("", func(t *testing.T) {
			nodes := []string{node("plain", "zone: a, cores: '2'", "")}
			for _, name := range []string{"x", "y", "z"} {
				made := node(name, "zone: "+pick("a", "b", "c")+pick("", ", disk: ssd")+pick("", ", cores: '8'"),
					pick("", "{key: team, value: db, effect: "+pick("NoSchedule", "NoExecute", "PreferNoSchedule")+"}"))
				nodes = append(nodes, strings.Replace(made, "cpu: '2', memory: 4Gi", pick("cpu: '2', memory: 4Gi", "cpu: '8', memory: 2Gi", "cpu: '4', memory: 16Gi, example.com/gpu: '1'"), 1))
			}
			f := newFleet(t, oneApp("").with(shopWith("", "", "")), nodes...)
			f.startScheduler()
			for range mergesPerCluster {
				pod := pick("", "", "nodeSelector: {disk: ssd}, ", "nodeSelector: {zone: "+pick("a", "b", "c")+"}, ") +
					pick("", "tolerations: [{key: team, "+pick("operator: Exists", "value: db, effect: NoSchedule", "value: web")+"}], ") +
					pick("", "", "initContainers: [{name: first, image: a, "+pick("", "restartPolicy: Always, ")+"resources: {requests: {cpu: 1500m}}}], ") +
					pick("", "", "affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{"+
						pick("key: zone, operator: NotIn, values: [a]", "key: disk, operator: DoesNotExist", "key: cores, operator: Gt, values: ['4']")+"}]}]}}}")
				change := shopWith("", pod, "resources: {"+pick("requests", "limits")+": {cpu: "+pick("100m", "'1'", "'2'", "'3'")+", memory: "+pick("1Gi", "3Gi", "5Gi")+"}}")
				if random.IntN(8) == 0 {
					change = shopWith("", pod, "resources: {limits: {example.com/gpu: '1'}}")
				}
				planned := slices.ContainsFunc(f.plan(change).Facts, func(found kube.Fact) bool { return found.Kind == fact.NoNodeFits })
				if stays := f.staysPending(change["apps/shop.yaml"]); stays != planned {
					t.Errorf("pending: %t, planned: %t, for\n%s\non\n%s", stays, planned, change["apps/shop.yaml"], stream(nodes...))
				} else if stays {
					pending++
				}
			}
		})
	}
	if t.Logf("%d of %d Pods stayed pending", pending, merges); pending == 0 || pending == merges {
		t.Error("the merges do not try both outcomes")
	}
}

// startScheduler runs kube-scheduler until the test ends. No kubelet runs, so it lifts the taint of nodes that are not ready.
func (f *fleet) startScheduler() {
	var nodes corev1.NodeList
	must(f.t, f.cluster.Client.List(f.t.Context(), &nodes))
	for _, n := range nodes.Items {
		n.Spec.Taints = slices.DeleteFunc(n.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == corev1.TaintNodeNotReady })
		must(f.t, f.cluster.Client.Update(f.t.Context(), &n))
	}
	program, err := kubetest.Program("kube-scheduler")
	must(f.t, err)
	scheduler := exec.CommandContext(f.t.Context(), program, "--kubeconfig="+f.cluster.Kubeconfig, "--leader-elect=false", "--secure-port=0") //nolint:gosec // It is the project's own tool.
	must(f.t, scheduler.Start())
	f.t.Cleanup(func() { _ = scheduler.Wait() })
}

// staysPending makes a Deployment's Pod, waits for the scheduler, and deletes it again.
func (f *fleet) staysPending(deployment string) bool {
	ctx := f.t.Context()
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{GenerateName: "shop-", Namespace: "web"}, Spec: workload.Template(kubetest.Object(f.t, deployment)).Spec}
	must(f.t, f.cluster.Client.Create(ctx, pod))
	must(f.t, wait.PollUntilContextTimeout(ctx, 20*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
		return len(pod.Status.Conditions) > 0, f.cluster.Client.Get(ctx, client.ObjectKeyFromObject(pod), pod)
	}))
	must(f.t, f.cluster.Client.Delete(ctx, pod, client.GracePeriodSeconds(0)))
	return pod.Spec.NodeName == ""
}
