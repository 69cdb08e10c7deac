package kubetest

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"path"
	"slices"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/preflux/preflux/kube/kubetest/internal/registry"
	"github.com/preflux/preflux/kube/kubetest/internal/state"
)

// Load restores a recorded case's objects, and returns the folder of its new Git repository. If the
// case names the loopback registry, one runs until the test ends.
func (c *Cluster) Load(t testing.TB, recorded *Case) string {
	t.Helper()
	if slices.ContainsFunc(slices.AppendSeq(slices.Collect(maps.Values(recorded.Base)), maps.Values(recorded.Head)), registry.NamedIn) {
		recorded = recorded.withRegistry(t)
	}
	dir := t.TempDir()
	must(t, recorded.commit(t.Context(), dir))
	must(t, c.Restore(t.Context(), recorded.Live...))
	return dir
}

// withRegistry starts a registry on free ports, so that tests can run side by side, and returns the
// case as if it had been recorded with those.
func (c *Case) withRegistry(t testing.TB) *Case {
	t.Helper()
	server, err := registry.Start()
	must(t, err)
	t.Cleanup(server.Close)
	ports, moved := server.Replacer(), *c
	moved.Base, moved.Head, moved.Live = maps.Clone(c.Base), maps.Clone(c.Head), nil
	for _, files := range []map[string]string{moved.Base, moved.Head} {
		for name, text := range files {
			files[name] = ports.Replace(text)
		}
	}
	commits := strings.NewReplacer(c.baseCommit(t), moved.baseCommit(t))
	for _, obj := range c.Live {
		text, err := obj.MarshalJSON()
		must(t, err)
		moved.Live = append(moved.Live, Object(t, commits.Replace(ports.Replace(string(text)))))
	}
	return &moved
}

func (c *Case) baseCommit(t testing.TB) string {
	t.Helper()
	repo, err := NewRepo(t.Context(), t.TempDir())
	must(t, err)
	id, err := repo.Commit(t.Context(), "base", c.Base)
	must(t, err)
	return id
}

// withStatus is the built-in kinds whose recorded status matters to a plan.
var withStatus = []string{"ResourceQuota", "Node", "Deployment", "StatefulSet", "DaemonSet", "PersistentVolumeClaim"}

// Restore creates recorded objects with the field owners and the status that they had.
func (c *Cluster) Restore(ctx context.Context, objects ...*unstructured.Unstructured) error {
	// An object's owners come ahead of it, since its references need their new UIDs.
	objects = slices.SortedStableFunc(slices.Values(objects), func(a, b *unstructured.Unstructured) int {
		return len(a.GetOwnerReferences()) - len(b.GetOwnerReferences())
	})
	uids := map[string]types.UID{}
	return c.inOrder(ctx, objects, func(recorded *unstructured.Unstructured) error {
		obj := recorded.DeepCopy()
		obj.SetManagedFields(nil)
		references := obj.GetOwnerReferences()
		for i, owner := range references {
			references[i].UID = cmp.Or(uids[path.Join(owner.Kind, obj.GetNamespace(), owner.Name)], uids[path.Join(owner.Kind, owner.Name)], owner.UID)
		}
		obj.SetOwnerReferences(references)
		// Server-side apply would refuse some of what the server stores, such as a list with a key twice.
		err := c.Client.Create(ctx, obj, client.FieldOwner(setupManager))
		if apierrors.IsAlreadyExists(err) {
			err = c.apply(ctx, setupManager, obj)
		}
		uids[state.Name(obj)] = obj.GetUID()
		status, _ := recorded.Object["status"].(map[string]any)
		if err == nil && len(status) > 0 && (strings.Contains(obj.GetAPIVersion(), "fluxcd") || slices.Contains(withStatus, obj.GetKind())) {
			err = c.setStatus(ctx, obj, status)
		}
		if err != nil {
			return err
		}
		owners := recorded.GetManagedFields()
		if len(owners) == 0 {
			owners = []metav1.ManagedFieldsEntry{{}} // how the API spells "none"
		}
		patch, err := json.Marshal(map[string]any{"metadata": map[string]any{"managedFields": owners}})
		if err != nil {
			return err
		}
		return c.Client.Patch(ctx, obj, client.RawPatch(types.MergePatchType, patch))
	})
}

// serverOwned is the parts of etcd's keys under which the server writes when it likes.
var serverOwned = []string{
	"/leases/", "/events/", "/ipaddresses/", "/ranges/", "/servicecidrs/", "/flowschemas/", "/apiservices/", "/configmaps/kube-system/",
}

// ForbidWrites fails the test if any object changes between now and the test's end.
func (c *Cluster) ForbidWrites(t testing.TB) {
	t.Helper()
	before, err := c.stored(t.Context())
	must(t, err)
	t.Cleanup(func() {
		after, err := c.stored(context.WithoutCancel(t.Context()))
		must(t, err)
		for key := range sets.KeySet(before).Union(sets.KeySet(after)) {
			if !bytes.Equal(before[key], after[key]) && !slices.ContainsFunc(serverOwned, func(part string) bool { return strings.Contains(key, part) }) {
				t.Errorf("wrote to the cluster: %s", key)
			}
		}
	})
}
