package volumes

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/distribution/reference"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/preflux/preflux/kube/fact"
	"github.com/preflux/preflux/kube/internal/cluster/workload"
	"github.com/preflux/preflux/kube/internal/diff"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/after"
	"github.com/preflux/preflux/kube/internal/plan/result"
	"github.com/preflux/preflux/kube/internal/secrecy/redact"
)

// Empty is an [after.Check]. It finds the workloads that trade a claim with data for a new one.
var Empty = after.Each(startsEmpty, workload.Deployment, workload.StatefulSet)

func startsEmpty(ctx context.Context, c after.Change) ([]after.Finding, error) {
	former := predecessor(c)
	if c.Object == nil || former == nil || c.Secretive("spec", "template", "spec", "volumes") || c.Secretive("spec", "volumeClaimTemplates") || c.Secretive("metadata", "name") {
		return nil, nil
	}
	had, has := claimsOf(former), claimsOf(c.Object)
	var left, fresh []redact.Text
	for _, name := range had {
		if slices.Contains(has, name) {
			continue
		}
		claim, err := c.With.Live.Get(ctx, flux.NewID(flux.ClaimKind, c.Namespace, name))
		if err != nil {
			return nil, err
		}
		if claim != nil {
			left = append(left, redact.LiveObject(claim))
		}
	}
	for _, name := range has {
		if len(left) == 0 || slices.Contains(had, name) {
			continue
		}
		id := flux.NewID(flux.ClaimKind, c.Namespace, name)
		if empty, err := isEmpty(ctx, c, id); err != nil {
			return nil, err
		} else if empty {
			fresh = append(fresh, redact.Object(id))
		}
	}
	if len(fresh) == 0 {
		return nil, nil
	}
	return []after.Finding{c.Finding(result.Note{Kind: fact.StartsEmpty, Subject: fresh[0], Items: left}, diff.Keys("spec", "template", "spec", "volumes"))}, nil
}

// predecessor returns the live workload, or the one that its owner deletes in favour of this one under a new name, or nil.
func predecessor(c after.Change) *unstructured.Unstructured {
	if c.Live != nil || c.Object == nil {
		return c.Live
	}
	program := func(object *unstructured.Unstructured) string {
		containers := cmp.Or(workload.Template(object), &corev1.PodTemplateSpec{}).Spec.Containers
		if len(containers) == 0 {
			return ""
		}
		image, _ := reference.ParseNormalizedNamed(containers[0].Image)
		if image == nil {
			return ""
		}
		return image.Name()
	}
	for _, e := range c.Verdict.Effects {
		if e.Action == result.Delete && e.Namespace == c.Namespace && program(e.Live) != "" && program(e.Live) == program(c.Object) {
			return e.Live
		}
	}
	return nil
}

// isEmpty reports whether a claim is made anew, from nothing. One that nothing makes is a missing reference instead.
func isEmpty(ctx context.Context, c after.Change, id flux.ID) (bool, error) {
	if live, err := c.With.Live.Get(ctx, id); live != nil || err != nil {
		return false, err
	}
	isBlank := func(claim corev1.PersistentVolumeClaim) bool {
		return claim.Spec.VolumeName == "" && claim.Spec.DataSource == nil && claim.Spec.DataSourceRef == nil && claim.Spec.Selector == nil
	}
	if made := c.With.Changed(id); made != nil {
		return made.After.Real != nil && isBlank(*after.As[corev1.PersistentVolumeClaim](made.After.Real)), nil
	}
	return slices.ContainsFunc(workload.ClaimTemplates(c.Object), func(template corev1.PersistentVolumeClaim) bool {
		return strings.HasPrefix(id.Name, template.Name+"-") && isBlank(template)
	}), nil
}
