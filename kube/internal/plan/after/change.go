package after

import (
	"cmp"
	"context"
	"slices"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/preflux/preflux/kube/internal/diff"
	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/plan/build"
	"github.com/preflux/preflux/kube/internal/plan/effect"
	"github.com/preflux/preflux/kube/internal/plan/result"
	"github.com/preflux/preflux/kube/internal/secrecy/mask"
	"github.com/preflux/preflux/kube/internal/secrecy/redact"
)

// A Change is an effect that the change itself brings about. In an audit, every declared object counts as one.
type Change struct {
	*effect.Effect
	Verdict *effect.Verdict
	// Object is the object afterwards, and nil if it is deleted. Base is its manifest on the base, or nil.
	Object *unstructured.Unstructured
	Base   *build.Manifest
	// With reads the object's cluster with the change, and Without as it would be without.
	With, Without Reader
	Audit         bool
}

// changesAtOnce bounds the goroutines that wait for the server.
const changesAtOnce = 16

// Each returns the check that judges each change to objects of some kinds. Such a check tells only of harm that it
// is sure of, so it is silent on what preflux may not read. Findings with one key are told once.
func Each(judge func(context.Context, Change) ([]Finding, error), kinds ...schema.GroupKind) Check {
	return func(ctx context.Context, c *Cluster) ([]Finding, error) {
		changes := c.caused(kinds)
		found := make([][]Finding, len(changes))
		var tasks errgroup.Group
		tasks.SetLimit(changesAtOnce)
		for i, change := range changes {
			tasks.Go(func() error {
				err := fault.RecoverPanic(func() (err error) {
					if change.Base, err = change.Verdict.BaseOf(ctx, change.Effect); err == nil {
						found[i], err = judge(ctx, change)
					}
					return err
				})
				return fault.IfTemporary(err)
			})
		}
		err := tasks.Wait()
		told := map[string]bool{}
		return slices.DeleteFunc(slices.Concat(found...), func(f Finding) bool {
			repeated := told[f.Key]
			told[f.Key] = f.Key != ""
			return repeated
		}), err
	}
}

func (c *Cluster) caused(kinds []schema.GroupKind) (changes []Change) {
	audit := c.Env.Mode.Audit
	for v, e := range c.Effects(func(e *effect.Effect) bool {
		return slices.Contains(kinds, e.GroupKind) && e.Status == effect.Accepted && !e.Undecrypted() &&
			(e.Changes() && !e.Drift || audit && e.Declares() && e.Live != nil)
	}) {
		change := Change{Effect: e, Verdict: v, With: c.On(v.Identity.Cluster), Without: c.Before().On(v.Identity.Cluster), Audit: audit}
		if e.Action != result.Delete {
			change.Object = cmp.Or(e.After.Real, e.Live)
		}
		changes = append(changes, change)
	}
	return changes
}

// Worsens reports whether some harm holds with the change, and would not without it.
func (c Change) Worsens(harm func(Reader) (bool, error)) (bool, error) {
	if holds, err := harm(c.With); !holds || err != nil || c.Audit {
		return holds && err == nil, err
	}
	held, err := harm(c.Without)
	return !held && err == nil, err
}

// Touches reports whether the object comes or goes, or a field under a path changes. In an audit every field counts.
func (c Change) Touches(keys ...string) bool {
	return c.Audit || c.Alters(func(path diff.Path) bool { return path.Under(keys...) || diff.Keys(keys...).Under(keysOf(path)...) })
}

func keysOf(path diff.Path) (keys []string) {
	for _, step := range path {
		keys = append(keys, step.Key)
	}
	return keys
}

// Secretive reports whether a secret goes into a field under a path, on either side. No finding may rest on such a field.
func (c Change) Secretive(keys ...string) bool {
	return slices.ContainsFunc([]*build.Manifest{c.Manifest, c.Base}, func(m *build.Manifest) bool { return m != nil && len(m.Derived(keys...)) > 0 })
}

// SecretiveAnywhere reports whether a secret goes into the new manifest under any of these keys, at whatever depth.
func (c Change) SecretiveAnywhere(keys ...string) bool {
	return slices.ContainsFunc(c.Manifest.Parts(), func(part mask.Part) bool {
		return slices.ContainsFunc(part.Path, func(step diff.Step) bool { return slices.Contains(keys, step.Key) })
	})
}

// Value returns a value of the object as it may be shown.
func (c Change) Value(path diff.Path, value any) redact.Text {
	return c.Lens(c.Base).Value(path, value)
}

// Finding returns a note as a finding on the object, at a field of its manifest.
func (c Change) Finding(note result.Note, field diff.Path) Finding {
	note.Place = c.Verdict.Merge.Place(c.Manifest, field.Pointer())
	return Finding{Note: note, Verdict: c.Verdict, Effect: c.Effect}
}

// As returns an object as its own type. What is nil, or does not fit that, gives the zero value.
func As[T any](object *unstructured.Unstructured) *T {
	typed := new(T)
	if object == nil || runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, typed) != nil {
		return new(T)
	}
	return typed
}

// ListAll returns the objects of several kinds in a namespace. It asks for them side by side.
func (r Reader) ListAll(ctx context.Context, namespace string, kinds ...schema.GroupKind) ([]*unstructured.Unstructured, error) {
	lists := make([][]*unstructured.Unstructured, len(kinds))
	var tasks errgroup.Group
	for i, kind := range kinds {
		tasks.Go(func() (err error) {
			lists[i], err = r.List(ctx, kind, namespace)
			return err
		})
	}
	err := tasks.Wait()
	return slices.Concat(lists...), err
}

// AnyUnrendered is [Cluster.AnyUnrendered].
func (r Reader) AnyUnrendered() bool { return r.from.AnyUnrendered() }
