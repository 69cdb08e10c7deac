// Package reload finds the running Pods that keep the old value of a ConfigMap or a Secret.
package reload

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/preflux/preflux/kube/fact"
	"github.com/preflux/preflux/kube/internal/cluster/workload"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/after"
	"github.com/preflux/preflux/kube/internal/plan/result"
	"github.com/preflux/preflux/kube/internal/secrecy/redact"
)

// Check is an [after.Check].
var Check = after.Each(check, flux.ConfigMapKind, flux.SecretKind)

func check(ctx context.Context, c after.Change) ([]after.Finding, error) {
	if c.Audit || c.Live == nil || c.Object == nil || !c.Touches("data") && !c.Touches("binaryData") {
		return nil, nil
	}
	// Which of a secret's keys change is not told, so any may.
	secret := c.GroupKind == flux.SecretKind || c.Secretive()
	changes := func(key string) bool {
		return secret || !flux.SameAt(c.Live, c.Object, "data", key) || !flux.SameAt(c.Live, c.Object, "binaryData", key)
	}
	workloads, err := c.Without.ListAll(ctx, c.Namespace, workload.Lasting...)
	var stale []redact.Text
	for _, running := range workloads {
		if workload.Running(running) > 0 && readsOnce(workload.Template(running), c.ID, changes) && !isRestarted(c, running) {
			stale = append(stale, redact.LiveObject(running))
		}
	}
	if len(stale) == 0 {
		return nil, err
	}
	return []after.Finding{c.Finding(result.Note{Kind: fact.NotReloaded, Items: stale}, nil)}, nil
}

// restarters begin the annotations of the controllers that restart a workload when its configuration changes.
var restarters = []string{"reloader.stakater.com/", "configmap.reloader.stakater.com/", "secret.reloader.stakater.com/", "wave.pusher.com/"}

// isRestarted reports whether the change, an operator or a controller such as Reloader replaces a workload's Pods.
func isRestarted(c after.Change, running *unstructured.Unstructured) bool {
	next := running
	if e := c.With.Changed(flux.IDOf(running)); e != nil {
		if next = e.After.Real; e.Deletes() || !workload.SameTemplate(running, next) {
			return true
		}
	}
	annotations := slices.Concat(slices.Collect(maps.Keys(next.GetAnnotations())), slices.Collect(maps.Keys(workload.Template(next).Annotations)))
	return metav1.GetControllerOf(running) != nil || c.With.AnyUnrendered() || slices.ContainsFunc(annotations, func(key string) bool {
		return slices.ContainsFunc(restarters, func(prefix string) bool { return strings.HasPrefix(key, prefix) })
	})
}

// readsOnce reports whether a Pod reads a changing key only as it starts: into its environment, or through a subPath.
func readsOnce(pod *corev1.PodTemplateSpec, id flux.ID, changes func(key string) bool) bool {
	if pod == nil {
		return false
	}
	names := func(kind schema.GroupKind, name string) bool { return kind == id.GroupKind && name == id.Name }
	// files holds, for each volume of the object, the keys of its files where they are renamed.
	files := map[string][]corev1.KeyToPath{}
	for _, volume := range pod.Spec.Volumes {
		if source := volume.ConfigMap; source != nil && names(flux.ConfigMapKind, source.Name) {
			files[volume.Name] = source.Items
		}
		if source := volume.Secret; source != nil && names(flux.SecretKind, source.SecretName) {
			files[volume.Name] = source.Items
		}
	}
	return slices.ContainsFunc(pod.Spec.Containers, func(container corev1.Container) bool {
		return slices.ContainsFunc(container.EnvFrom, func(from corev1.EnvFromSource) bool {
			return from.ConfigMapRef != nil && names(flux.ConfigMapKind, from.ConfigMapRef.Name) || from.SecretRef != nil && names(flux.SecretKind, from.SecretRef.Name)
		}) || slices.ContainsFunc(container.Env, func(variable corev1.EnvVar) bool {
			from := cmp.Or(variable.ValueFrom, &corev1.EnvVarSource{})
			return from.ConfigMapKeyRef != nil && names(flux.ConfigMapKind, from.ConfigMapKeyRef.Name) && changes(from.ConfigMapKeyRef.Key) ||
				from.SecretKeyRef != nil && names(flux.SecretKind, from.SecretKeyRef.Name) && changes(from.SecretKeyRef.Key)
		}) || slices.ContainsFunc(container.VolumeMounts, func(mount corev1.VolumeMount) bool {
			renamed, mounted := files[mount.Name]
			key := mount.SubPath
			if i := slices.IndexFunc(renamed, func(item corev1.KeyToPath) bool { return item.Path == key }); i >= 0 {
				key = renamed[i].Key
			}
			return mounted && key != "" && changes(key)
		})
	})
}
