// Package volumes finds the apps that start without their data, and the claims that never bind.
package volumes

import (
	"cmp"
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/preflux/preflux/kube/fact"
	"github.com/preflux/preflux/kube/internal/cluster/workload"
	"github.com/preflux/preflux/kube/internal/diff"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/after"
	"github.com/preflux/preflux/kube/internal/plan/result"
	"github.com/preflux/preflux/kube/internal/secrecy/mask"
	"github.com/preflux/preflux/kube/internal/secrecy/redact"
)

// Unbound is an [after.Check].
var Unbound = after.Each(unbound, flux.ClaimKind)

func unbound(ctx context.Context, c after.Change) ([]after.Finding, error) {
	if c.Action != result.Create && c.Action != result.Recreate || c.Secretive("spec") {
		return nil, nil
	}
	claim := after.As[corev1.PersistentVolumeClaim](c.Object)
	if claim.Spec.VolumeName != "" {
		return stillClaimed(ctx, c, claim)
	}
	return awaitedInVain(ctx, c, claim)
}

// stillClaimed reports a volume that remembers another claim, or the earlier one of this name.
func stillClaimed(ctx context.Context, c after.Change, claim *corev1.PersistentVolumeClaim) ([]after.Finding, error) {
	volume, err := c.With.Get(ctx, flux.NewID(flux.VolumeKind, "", claim.Spec.VolumeName))
	holder := after.As[corev1.PersistentVolume](volume).Spec.ClaimRef
	if holder == nil || holder.UID == "" && holder.Namespace == c.Namespace && holder.Name == c.Name {
		return nil, err
	}
	return []after.Finding{c.Finding(result.Note{Kind: fact.VolumeStillClaimed, Other: redact.LiveObject(volume)}, diff.Keys("spec", "volumeName"))}, nil
}

// awaitedInVain reports a claim that binds only on first use, that nothing uses, and that its owner waits for.
func awaitedInVain(ctx context.Context, c after.Change, claim *corev1.PersistentVolumeClaim) ([]after.Finding, error) {
	if awaited, err := isAwaited(ctx, c); !awaited || c.With.AnyUnrendered() {
		return nil, err
	}
	// A new claim has had the default class filled in, unless that arrives with it.
	class, err := c.With.Get(ctx, flux.NewID(flux.StorageClassKind, "", *cmp.Or(claim.Spec.StorageClassName, new("-"))))
	if mode := after.As[storagev1.StorageClass](class).VolumeBindingMode; mode == nil || *mode != storagev1.VolumeBindingWaitForFirstConsumer {
		return nil, err
	}
	users, err := c.With.ListAll(ctx, c.Namespace, append(slices.Clip(workload.Kinds), workload.Pod)...)
	for _, m := range slices.Concat(c.Verdict.Merge.Manifests, c.Verdict.Merge.Hooks) {
		users = append(users, m.Real)
	}
	if err != nil || slices.ContainsFunc(users, func(user *unstructured.Unstructured) bool { return mayMount(user, c.Name) }) {
		return nil, err
	}
	finding := c.Finding(result.Note{Kind: fact.ClaimUnused, Other: redact.LiveObject(class)}, nil)
	finding.Failure = after.FailsAfterwards
	return []after.Finding{finding}, nil
}

// isAwaited reports whether the owner is ready only once the object is.
func isAwaited(ctx context.Context, c after.Change) (bool, error) {
	if c.Owner.GroupKind != flux.HelmReleaseKind {
		return c.Verdict.Owner.Awaits(c.ID), nil
	}
	if c.Incidental || c.Host != "" {
		return false, nil
	}
	object, err := c.With.Get(ctx, c.Owner)
	if object == nil {
		return false, err
	}
	release, err := flux.ReadHelmRelease(object)
	if err != nil {
		return false, err
	}
	if c.Verdict.Charts.Before.Name.IsZero() {
		return !release.GetInstall().DisableWait, nil
	}
	return !release.GetUpgrade().DisableWait, nil
}

// mayMount reports whether an object has Pods with a claim, or is a custom resource from which an operator may make such Pods.
func mayMount(user *unstructured.Unstructured, claim string) bool {
	if workload.Template(user) != nil {
		return slices.ContainsFunc(claimsOf(user), func(name string) bool {
			return name == claim || strings.HasSuffix(name, "-0") && strings.HasPrefix(claim, name[:len(name)-1])
		})
	}
	return flux.BuiltIn(user.GroupVersionKind()) == nil && slices.ContainsFunc(mask.Strings(user.Object), func(text string) bool { return text != "" && strings.Contains(claim, text) })
}

// claimsOf returns the claims that a workload, which may be nil, mounts. Of a StatefulSet's own, it returns the first Pod's.
func claimsOf(object *unstructured.Unstructured) (names []string) {
	template := workload.Template(object)
	if template == nil {
		return nil
	}
	for _, volume := range template.Spec.Volumes {
		if volume.PersistentVolumeClaim != nil {
			names = append(names, volume.PersistentVolumeClaim.ClaimName)
		}
	}
	for _, claim := range workload.ClaimTemplates(object) {
		names = append(names, claim.Name+"-"+object.GetName()+"-0")
	}
	return names
}
