package recorder

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/preflux/preflux/kube/kubetest"
	"github.com/preflux/preflux/kube/kubetest/internal/controllers"
	"github.com/preflux/preflux/kube/kubetest/internal/scenario"
	"github.com/preflux/preflux/kube/kubetest/internal/state"
)

const helmController = "helm-controller"

// A start is what is left to do once a recorded cluster has been restored.
//
// What kustomize-controller leaves in a cluster is alike in all versions, but Helm's manifest and field
// managers are not. So another helm-controller than the recorded one installs each ready release anew.
type start struct {
	reinstalls bool
	// edits bring back what other managers had changed in the objects of those releases.
	edits []scenario.Edit
}

// restore puts a case's recorded objects into the cluster, but for what the controllers must make anew.
func restore(ctx context.Context, cluster *kubetest.Cluster, c *kubetest.Case) (*start, error) {
	image, err := controllers.Image(kubetest.Program, helmController)
	if err != nil {
		return nil, err
	}
	var releases []state.Object
	if recordedControllers(c)[helmController]["image"] != image {
		releases = slices.DeleteFunc(slices.Clone(c.Live), func(obj state.Object) bool { return !state.IsReadyRelease(obj) })
	}
	s := &start{reinstalls: len(releases) > 0}
	var objects []state.Object
	for _, recorded := range c.Live {
		obj, kind := recorded.DeepCopy(), recorded.GetKind()
		// The status of any other kind stands for artifacts and Pods.
		if kind != "Kustomization" && kind != "HelmRelease" || slices.Contains(releases, recorded) {
			delete(obj.Object, "status")
		}
		// Other owners' objects may need a release's Namespaces and CRDs, and its own Kustomizations must keep their inventories.
		needed := kind == "Namespace" || kind == "CustomResourceDefinition" || kind == "Kustomization"
		if needed || !slices.ContainsFunc(releases, func(release state.Object) bool { return state.MadeBy(obj, release) }) {
			objects = append(objects, obj)
		} else if !state.Derived(obj) {
			s.keepEdits(obj)
		}
	}
	return s, cluster.Restore(ctx, objects...)
}

// keepEdits notes a patch of the whole object, with which its other manager gets just the fields that differ from Helm's.
func (s *start) keepEdits(obj state.Object) {
	managers := obj.GetManagedFields()
	i := slices.IndexFunc(managers, func(m metav1.ManagedFieldsEntry) bool {
		return m.Manager != helmController && m.Subresource != "status"
	})
	if i < 0 {
		return
	}
	obj.SetManagedFields(nil)
	for _, allocated := range []string{"clusterIP", "clusterIPs"} {
		unstructured.RemoveNestedField(obj.Object, "spec", allocated)
	}
	s.edits = append(s.edits, scenario.Edit{Manager: managers[i].Manager, Patch: obj, MayFail: true})
}

// resume brings the sources, releases and workloads of a restored cluster to the base.
func (s *start) resume(ctx context.Context, r *Run) error {
	if err := r.Controllers.Fetch(ctx, r.Part); err != nil {
		return err
	}
	if s.reinstalls {
		if err := r.Controllers.InstallReleases(ctx, r.Part); err != nil {
			return err
		}
	}
	if err := r.editAll(ctx, s.edits); err != nil {
		return err
	}
	return r.Controllers.AwaitWorkloads(ctx, r.Part)
}
