package kube

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/preflux/preflux/kube/internal/diff"
	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/flux"
)

var (
	storageClassKind  = schema.GroupKind{Group: "storage.k8s.io", Kind: "StorageClass"}
	ingressClassKind  = schema.GroupKind{Group: "networking.k8s.io", Kind: "IngressClass"}
	priorityClassKind = schema.GroupKind{Group: "scheduling.k8s.io", Kind: "PriorityClass"}
	runtimeClassKind  = schema.GroupKind{Group: "node.k8s.io", Kind: "RuntimeClass"}
	volumeKind        = schema.GroupKind{Kind: "PersistentVolume"}
	claimKind         = schema.GroupKind{Kind: "PersistentVolumeClaim"}
	statefulSetKind   = schema.GroupKind{Group: "apps", Kind: "StatefulSet"}

	workloadKinds = []schema.GroupKind{
		flux.DeploymentKind, statefulSetKind, {Group: "apps", Kind: "DaemonSet"}, {Group: "batch", Kind: "CronJob"}, {Group: "batch", Kind: "Job"}, {Kind: "Pod"},
	}
)

// classFields holds the kind of class that each field names.
var classFields = map[string]schema.GroupKind{
	"storageClassName":  storageClassKind,
	"ingressClassName":  ingressClassKind,
	"priorityClassName": priorityClassKind,
	"runtimeClassName":  runtimeClassKind,
}

// usersOfClass holds the built-in kinds that may name each kind of class.
var usersOfClass = map[schema.GroupKind][]schema.GroupKind{
	storageClassKind:  {claimKind, statefulSetKind},
	ingressClassKind:  {{Group: "networking.k8s.io", Kind: "Ingress"}},
	priorityClassKind: workloadKinds,
	runtimeClassKind:  workloadKinds,
}

// A classReference is a field that names a class.
type classReference struct {
	class flux.ID
	path  diff.Path
}

// classesIn returns the classes that a manifest names, each once. A release's values are judged in what they render.
func classesIn(m *manifest) []classReference {
	id := flux.IDOf(m.Real)
	if id.IsOwner() || id.GroupKind == flux.CRDKind || id.GroupKind == volumeKind || id.Group == flux.OperatorGroup || stringAt(m.Real, "spec", "volumeName") != "" {
		return nil
	}
	var references []classReference
	diff.Walk(m.Real.Object["spec"], func(path diff.Path, leaf any) {
		name, _ := leaf.(string)
		if len(path) == 0 || name == "" || name == "-" {
			return
		}
		kind, names := classFields[path[len(path)-1].Key]
		class := flux.NewID(kind, "", name)
		if names && !slices.ContainsFunc(references, func(r classReference) bool { return r.class == class }) {
			references = append(references, classReference{class, append(diff.Keys("spec"), path...)})
		}
	})
	return references
}

// checkClasses finds the classes that objects name and that will not exist.
func (c *conclusion) checkClasses(ctx context.Context) error {
	for _, v := range c.all {
		for _, e := range v.effects {
			if !e.declares() || e.manifest.blind {
				continue
			}
			for _, reference := range classesIn(e.manifest) {
				if err := c.checkClass(ctx, v, e, reference); fault.Is(err, fault.Passing) {
					return err
				}
			}
		}
	}
	return nil
}

func (c *conclusion) checkClass(ctx context.Context, v *verdict, e *effect, reference classReference) error {
	class := reference.class
	classes, err := c.afterwards(ctx, v.site, class.GroupKind)
	if err != nil || c.anyUnrendered() || slices.ContainsFunc(classes, func(u *unstructured.Unstructured) bool { return u.GetName() == class.Name }) {
		return err
	}
	if class.GroupKind == storageClassKind {
		// A claim also binds to a volume that was made by hand with the same class name.
		volumes, err := c.afterwards(ctx, v.site, volumeKind)
		if err != nil || slices.ContainsFunc(volumes, func(u *unstructured.Unstructured) bool { return stringAt(u, "spec", "storageClassName") == class.Name }) {
			return err
		}
	}
	base := v.baseOf(e)
	fact := Fact{
		Kind: ClassMissing, Items: c.liveNames(ctx, classes),
		Subject: fmt.Sprint(class.Kind, "/", v.lens(c.run, e).Value(reference.path, class.Name)),
		Old: c.isOld(base != nil && len(c.world.changes[key{v.site.host, class}]) == 0 &&
			slices.ContainsFunc(classesIn(base), func(old classReference) bool { return old.class == class })),
	}
	fact.File, fact.Line = v.merge.place(e.manifest, reference.path.Pointer())
	c.note(v, fact, e)
	return nil
}

// afterwards returns the objects of a cluster-scoped kind as they are once the change is applied.
func (c *conclusion) afterwards(ctx context.Context, s *site, kind schema.GroupKind) ([]*unstructured.Unstructured, error) {
	live, err := c.listOnce(ctx, s, kind, "")
	return overlay(live, c.world.changes[allOf(s.host, kind)]), err
}

// overlay returns live objects as effects leave them.
func overlay(live []*unstructured.Unstructured, effects []*effect) []*unstructured.Unstructured {
	objects := slices.Clone(live)
	for _, e := range effects {
		objects = slices.DeleteFunc(objects, func(u *unstructured.Unstructured) bool { return flux.IDOf(u) == e.ID })
		if e.action != Delete {
			objects = append(objects, e.result.Real)
		}
	}
	return objects
}
