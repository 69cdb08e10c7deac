package controllers

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/preflux/preflux/kube/kubetest/internal/state"
)

// addNode gives DaemonSets one node. Admission taints a new node until a kubelet reports, and there is none.
func (s *Set) addNode(ctx context.Context) error {
	node := &corev1.Node{}
	node.Name = "node"
	if err := s.client.Create(ctx, node, manager); client.IgnoreAlreadyExists(err) != nil {
		return err
	}
	return s.client.Patch(ctx, node, mergePatch(`{"spec": {"taints": null}}`), manager)
}

// runPod stands in for the kubelet: a new Pod is ready at once, or has succeeded if it is meant to finish.
func (s *Set) runPod(obj state.Object) {
	phase, _, _ := unstructured.NestedString(obj.Object, "status", "phase")
	if !s.options.Workloads || obj.GetKind() != "Pod" || phase != string(corev1.PodPending) {
		return
	}
	status := `{"status": {"phase": "Succeeded"}}`
	if policy, _, _ := unstructured.NestedString(obj.Object, "spec", "restartPolicy"); policy == string(corev1.RestartPolicyAlways) {
		status = `{"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}}`
	}
	// The Pod may be gone already.
	go func() { _ = s.client.Status().Patch(s.life, obj.DeepCopy(), mergePatch(status), manager) }()
}
