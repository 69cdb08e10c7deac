package images

import (
	"context"
	"slices"

	"github.com/google/go-containerregistry/pkg/name"
	corev1 "k8s.io/api/core/v1"

	"github.com/preflux/preflux/kube/internal/cluster/workload"
	"github.com/preflux/preflux/kube/internal/plan/after"
	"github.com/preflux/preflux/kube/internal/source/remote"
)

// commonPlatform is the one that nearly every public image is built for.
const commonPlatform = "linux/amd64"

// runsOnNoNode reports whether an image that exists is built for none of the nodes that its Pods may get.
func (u use) runsOnNoNode(ctx context.Context, c *after.Cluster, image name.Reference, logins []remote.Access) bool {
	objects, _ := c.On(u.verdict.Identity.Cluster).List(ctx, workload.Node, "") // Without nodes, nothing is said.
	var offered []string
	for _, object := range objects {
		node := after.As[corev1.Node](object)
		if workload.Obstacle(&corev1.Pod{Spec: *u.pod}, []*corev1.Node{node}) <= workload.NotTolerated {
			continue
		}
		system, architecture := node.Labels[corev1.LabelOSStable], node.Labels[corev1.LabelArchStable]
		if system == "" || architecture == "" {
			return false
		}
		offered = append(offered, system+"/"+architecture)
	}
	// The question would use up the pulls that Docker Hub allows the nodes.
	if len(offered) == 0 || image.Context().RegistryStr() == name.DefaultRegistry && slices.Contains(offered, commonPlatform) {
		return false
	}
	isForeign := func(image name.Reference) bool {
		platforms := c.Env.Fetcher.Platforms(ctx, image, logins)
		return len(platforms) > 0 && !slices.ContainsFunc(platforms, func(platform string) bool { return slices.Contains(offered, platform) })
	}
	return isForeign(image) && !slices.ContainsFunc(u.runningFrom(image.Context()), isForeign) // The nodes may emulate it.
}
