package images

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/preflux/preflux/kube/internal/cluster"
	"github.com/preflux/preflux/kube/internal/cluster/workload"
	"github.com/preflux/preflux/kube/internal/diff"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/after"
	"github.com/preflux/preflux/kube/internal/plan/build"
	"github.com/preflux/preflux/kube/internal/plan/effect"
)

// A pull is a field that has the kubelet pull an image.
type pull struct {
	image string
	path  diff.Path
}

// A use is an image that a workload has after the change, and not before.
type use struct {
	pull
	fromSecret bool
	pod        *corev1.PodSpec
	verdict    *effect.Verdict
	effect     *effect.Effect
	// base is the workload's manifest on the base, or nil.
	base *build.Manifest
}

func newUses(ctx context.Context, c *after.Cluster) (uses []use, _ error) {
	for _, v := range c.Outcome.Verdicts {
		for _, e := range slices.Concat(v.Effects, transientHooks(v)) {
			found, err := usesOf(ctx, c, v, e)
			if err != nil {
				return nil, err
			}
			uses = append(uses, found...)
		}
	}
	return uses, nil
}

// transientHooks returns the hooks that Helm runs and then deletes, and that so have no lasting effect.
func transientHooks(v *effect.Verdict) (hooks []*effect.Effect) {
	if len(v.Hooks) == 0 || v.Merge == nil {
		return nil
	}
	for _, m := range v.Merge.Hooks {
		if !slices.ContainsFunc(v.Effects, func(e *effect.Effect) bool { return e.Manifest == m }) {
			hooks = append(hooks, &effect.Effect{
				Key: effect.Key{ID: flux.IDOf(m.Real)}, Resource: cluster.Resource{GroupVersionKind: m.Real.GroupVersionKind()}, Manifest: m, After: m.Object,
			})
		}
	}
	return hooks
}

func usesOf(ctx context.Context, c *after.Cluster, v *effect.Verdict, e *effect.Effect) (uses []use, _ error) {
	if e.Manifest == nil || e.Status == effect.Refused || e.Status == effect.Skipped {
		return nil, nil
	}
	object := e.After // Admission may have sent an image to a mirror.
	if object.Real == nil && e.Status == effect.Unjudged {
		object = e.Manifest.Object
	}
	running := pullsIn(e.Live)
	arriving := slices.DeleteFunc(pullsIn(object.Real), func(p pull) bool { return has(running, p.image) })
	if len(arriving) == 0 {
		return nil, nil
	}
	base, err := v.BaseOf(ctx, e)
	if err != nil {
		return nil, err
	}
	var seen []pull
	if base != nil && !c.Env.Mode.Audit {
		seen = pullsIn(base.Real)
	}
	pod, public, lens := &workload.Template(object.Real).Spec, pullsIn(object.StandIn), e.Lens(base)
	for _, p := range arriving {
		// A volatile name, such as one with the merge's commit in it, is not the one that will be pulled.
		if !has(seen, p.image) && !lens.Volatile(p.path, p.image) {
			uses = append(uses, use{pull: p, fromSecret: !has(public, p.image), pod: pod, verdict: v, effect: e, base: base})
			seen = append(seen, p)
		}
	}
	return uses, nil
}

// pullsIn returns the images that a workload's Pods pull. The object may be nil, or of any kind.
func pullsIn(object *unstructured.Unstructured) (pulls []pull) {
	template := workload.Template(object)
	if template == nil {
		return nil
	}
	root, _ := workload.TemplatePath(flux.IDOf(object).GroupKind)
	add := func(image string, policy corev1.PullPolicy, list string, item diff.Step, field ...string) {
		if item.InList = true; strings.TrimSpace(image) != "" && policy != corev1.PullNever {
			pulls = append(pulls, pull{image, slices.Concat(root, diff.Keys("spec", list), diff.Path{item}, diff.Keys(field...))})
		}
	}
	for i, container := range template.Spec.Containers {
		add(container.Image, container.ImagePullPolicy, "containers", diff.Step{Index: i, Name: container.Name}, "image")
	}
	for i, container := range template.Spec.InitContainers {
		add(container.Image, container.ImagePullPolicy, "initContainers", diff.Step{Index: i, Name: container.Name}, "image")
	}
	for i, volume := range template.Spec.Volumes {
		if volume.Image != nil {
			add(volume.Image.Reference, volume.Image.PullPolicy, "volumes", diff.Step{Index: i, Name: volume.Name}, "image", "reference")
		}
	}
	return pulls
}

func has(pulls []pull, image string) bool {
	return slices.ContainsFunc(pulls, func(p pull) bool { return p.image == image })
}
