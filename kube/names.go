package kube

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/secrecy/mask"
)

// names knows which names come from secrets. Every name in a plan passes through it.
type names struct {
	// net knows the secrets, and derived the rendered values that are made of them.
	net     *mask.Net
	derived mask.Net

	mu sync.Mutex
	// masked holds names by kind and name, since a build does not know which kinds have a namespace.
	masked map[flux.ID]string
	// liveOnly holds the objects whose names no build vouches for.
	liveOnly map[flux.ID]bool
}

// learn records how an object's name and namespace are masked, if they are.
func (n *names) learn(id flux.ID, object mask.Object) {
	if !object.Tainted() && object.Again == nil {
		return
	}
	n.derived.AddAtLeast(2*shortestDerived, object.Derived()...)
	namespace, name := object.Names()
	n.hide(id, name)
	n.hide(flux.NewID(flux.NamespaceKind, "", id.Namespace), namespace)
}

// hide has an object's name shown as masked. Of two ways to mask it, the one that shows less stays.
func (n *names) hide(id flux.ID, masked string) {
	if masked == id.Name {
		return
	}
	id.Namespace = ""
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.masked == nil {
		n.masked = map[flux.ID]string{}
	}
	if known, ok := n.masked[id]; !ok || cmp.Or(cmp.Compare(len(masked), len(known)), cmp.Compare(masked, known)) < 0 {
		n.masked[id] = masked
	}
}

// distrust has the name of an object that only the cluster knows checked against the known secrets.
func (n *names) distrust(id flux.ID) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.liveOnly == nil {
		n.liveOnly = map[flux.ID]bool{}
	}
	n.liveOnly[id] = true
}

// object returns an object's name as it may be shown.
func (n *names) object(id flux.ID, version string) Object {
	n.mu.Lock()
	defer n.mu.Unlock()
	shown := Object{
		APIVersion: schema.GroupVersion{Group: id.Group, Version: version}.String(),
		Kind:       id.Kind,
		Namespace:  cmp.Or(n.masked[flux.NewID(flux.NamespaceKind, "", id.Namespace)], id.Namespace),
		Name:       cmp.Or(n.masked[flux.NewID(id.GroupKind, "", id.Name)], id.Name),
	}
	if n.liveOnly[id] {
		shown.Name = n.net.Scrub(n.derived.Scrub(shown.Name))
	}
	return shown
}

// owner returns Kind/namespace/name as it may be shown, for an owner or any other object.
func (n *names) owner(id flux.ID) string { return n.object(id, "").String() }

// list returns the objects of effects as they may be shown, sorted.
func (n *names) list(effects []*effect) []string {
	shown := make([]string, len(effects))
	for i, e := range effects {
		shown[i] = n.owner(e.ID)
	}
	slices.Sort(shown)
	return shown
}

// liveNames returns the bare names of objects that the change need not touch, as they may be shown, sorted.
func (v *view) liveNames(ctx context.Context, objects []*unstructured.Unstructured) []string {
	shown := make([]string, len(objects))
	for i, object := range objects {
		id := flux.IDOf(object)
		v.vouch(ctx, flux.OwnerIn(object.GetLabels()), id)
		shown[i] = v.names.object(id, "").Name
	}
	slices.Sort(shown)
	return shown
}

// ownerName returns an owner that the change need not reach, as it may be shown.
func (v *view) ownerName(ctx context.Context, id flux.ID) string {
	if live := v.owners[id]; live != nil {
		v.vouch(ctx, live.Parent, id)
	}
	return v.names.owner(id)
}
