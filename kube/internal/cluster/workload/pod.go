package workload

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/storage/names"
)

// DefaultAccount is the service account of a Pod that names none. Kubernetes keeps one in every namespace.
const DefaultAccount = "default"

// These stand for what a controller or the server makes up, and are as long as that usually is.
const (
	someHash   = "5d8f7c6b94"
	someSuffix = "x7k2p"
	someUID    = "00000000-0000-4000-8000-000000000000"
	someMinute = "29000000"
)

// NewPod returns the Pod that a workload's controller would create next, with
// the defaults that a Pod has and a template has not. It returns nil if there is no template.
func NewPod(workload *unstructured.Unstructured) *corev1.Pod {
	template := Template(workload)
	if template == nil {
		return nil
	}
	pod := &corev1.Pod{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: Pod.Kind},
		ObjectMeta: metav1.ObjectMeta{
			Namespace: workload.GetNamespace(), Labels: map[string]string{}, Annotations: template.Annotations, Finalizers: template.Finalizers,
		},
		Spec: template.Spec,
	}
	kind, name := kindOf(workload), workload.GetName()
	switch kind {
	case Deployment:
		name += "-" + someHash
		pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey] = someHash
	case DaemonSet:
		pod.Labels[appsv1.ControllerRevisionHashLabelKey] = someHash
	case CronJob:
		name += "-" + someMinute
		pod.Labels = map[string]string{batchv1.JobNameLabel: name, "job-name": name, batchv1.ControllerUidLabel: someUID, "controller-uid": someUID}
	}
	maps.Copy(pod.Labels, template.Labels)
	creator := creatorOf(kind)
	pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: creator.Group + "/v1", Kind: creator.Kind, Name: name, UID: someUID, Controller: new(true)}}
	pod.GenerateName = name + "-"
	pod.Name = pod.GenerateName[:min(len(pod.GenerateName), names.MaxGeneratedNameLength)] + someSuffix
	if kind == StatefulSet {
		giveIdentity(pod, workload)
	}
	setDefaults(&pod.Spec)
	return pod
}

// creatorOf returns the kind whose controller creates the Pods of a workload.
func creatorOf(kind schema.GroupKind) schema.GroupKind {
	switch kind {
	case Deployment:
		return ReplicaSet
	case CronJob:
		return Job
	default:
		return kind
	}
}

// Creator returns the user as whom a kind's controller creates Pods.
func Creator(kind schema.GroupKind) string {
	controller := map[schema.GroupKind]string{ReplicaSet: "replicaset", StatefulSet: "statefulset", DaemonSet: "daemon-set", Job: "job"}[creatorOf(kind)]
	return "system:serviceaccount:kube-system:" + controller + "-controller"
}

// giveIdentity makes a Pod that of a StatefulSet. Its ordinal is past the last one, so that its name is free.
func giveIdentity(pod *corev1.Pod, set *unstructured.Unstructured) {
	ordinal := number(set, 0, "spec", "ordinals", "start") + max(number(set, 1, "spec", "replicas"), number(set, 0, "status", "replicas"))
	pod.Name = fmt.Sprint(set.GetName(), "-", ordinal)
	pod.Labels[appsv1.StatefulSetPodNameLabel], pod.Labels[appsv1.PodIndexLabel] = pod.Name, strconv.FormatInt(ordinal, 10)
	pod.Labels[appsv1.StatefulSetRevisionLabel] = set.GetName() + "-" + someHash
	pod.Spec.Hostname, pod.Spec.Subdomain = pod.Name, text(set, "spec", "serviceName")
	for _, claim := range ClaimTemplates(set) {
		pod.Spec.Volumes = append(slices.DeleteFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == claim.Name }), corev1.Volume{
			Name:         claim.Name,
			VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim.Name + "-" + pod.Name}},
		})
	}
}

func setDefaults(spec *corev1.PodSpec) {
	spec.ServiceAccountName = cmp.Or(spec.ServiceAccountName, spec.DeprecatedServiceAccount, DefaultAccount)
	spec.DeprecatedServiceAccount = spec.ServiceAccountName
	spec.EnableServiceLinks = cmp.Or(spec.EnableServiceLinks, new(corev1.DefaultEnableServiceLinks))
	for _, container := range Containers(spec) {
		container.Resources.Requests = WithDefaults(container.Resources.Requests, container.Resources.Limits)
		for i, port := range container.Ports {
			if spec.HostNetwork {
				container.Ports[i].HostPort = cmp.Or(port.HostPort, port.ContainerPort)
			}
		}
	}
}

// WithDefaults returns resources with the defaults for those that they lack.
func WithDefaults(resources, defaults corev1.ResourceList) corev1.ResourceList {
	if len(defaults) == 0 {
		return resources
	}
	all := maps.Clone(defaults)
	maps.Copy(all, resources)
	return all
}

// Containers returns pointers to a Pod's containers and init containers.
func Containers(spec *corev1.PodSpec) []*corev1.Container {
	var all []*corev1.Container
	for _, list := range [][]corev1.Container{spec.Containers, spec.InitContainers} {
		for i := range list {
			all = append(all, &list[i])
		}
	}
	return all
}

// ClaimTemplates returns a StatefulSet's templates as the claims that its controller makes of them, but for their names.
func ClaimTemplates(set *unstructured.Unstructured) []corev1.PersistentVolumeClaim {
	var typed appsv1.StatefulSet
	if kindOf(set) != StatefulSet || runtime.DefaultUnstructuredConverter.FromUnstructured(set.Object, &typed) != nil || typed.Spec.Selector == nil {
		return nil
	}
	claims := typed.Spec.VolumeClaimTemplates
	for i := range claims {
		claim := &claims[i]
		claim.APIVersion, claim.Kind, claim.Namespace = "v1", "PersistentVolumeClaim", set.GetNamespace()
		claim.Labels, claim.Status = labels.Merge(claim.Labels, typed.Spec.Selector.MatchLabels), corev1.PersistentVolumeClaimStatus{}
	}
	return claims
}

// MissingClaims returns how many claims a StatefulSet makes from a template for
// the Pods that it adds to those that run, and the last of them. existing names the namespace's claims.
func MissingClaims(set *unstructured.Unstructured, template corev1.PersistentVolumeClaim, running int64, existing []string) (int64, *corev1.PersistentVolumeClaim) {
	start := number(set, 0, "spec", "ordinals", "start")
	first, end := start+running, start+number(set, 1, "spec", "replicas")
	prefix, missing := template.Name+"-"+set.GetName()+"-", max(end-first, 0)
	for _, name := range existing {
		suffix, fits := strings.CutPrefix(name, prefix)
		if ordinal, err := strconv.ParseInt(suffix, 10, 64); fits && err == nil && ordinal >= first && ordinal < end {
			missing--
		}
	}
	template.Name = fmt.Sprint(prefix, end-1)
	return missing, &template
}

// Controls reports whether a Pod is one of a workload's.
func Controls(workload *unstructured.Unstructured, pod *corev1.Pod) bool {
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner == nil || owner.Kind != creatorOf(kindOf(workload)).Kind {
		return false
	}
	if kindOf(workload) == Deployment {
		return owner.Name == workload.GetName()+"-"+pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]
	}
	return owner.Name == workload.GetName()
}

// Derived reports whether another workload has made an object, as a Deployment makes ReplicaSets.
func Derived(object *unstructured.Unstructured) bool {
	owner := metav1.GetControllerOfNoCopy(object)
	return owner != nil && (kindOf(object) == ReplicaSet || kindOf(object) == Job && owner.Kind == CronJob.Kind)
}

func kindOf(object *unstructured.Unstructured) schema.GroupKind {
	return object.GroupVersionKind().GroupKind()
}

func text(object *unstructured.Unstructured, path ...string) string {
	found, _, _ := unstructured.NestedString(object.Object, path...)
	return found
}

func flag(object *unstructured.Unstructured, path ...string) bool {
	found, _, _ := unstructured.NestedBool(object.Object, path...)
	return found
}
