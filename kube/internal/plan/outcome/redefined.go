package outcome

import (
	"cmp"
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/preflux/preflux/kube/fact"
	"github.com/preflux/preflux/kube/internal/cluster/crd"
	"github.com/preflux/preflux/kube/internal/cluster/dryrun"
	"github.com/preflux/preflux/kube/internal/cluster/takeover"
	"github.com/preflux/preflux/kube/internal/diff"
	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/effect"
	"github.com/preflux/preflux/kube/internal/plan/result"
	"github.com/preflux/preflux/kube/internal/plan/view"
	"github.com/preflux/preflux/kube/internal/secrecy/mask"
	"github.com/preflux/preflux/kube/internal/secrecy/redact"
)

// listRedefined adds the objects that nobody writes, and that change all the same: the
// server gives them their CRD's new defaults, and drops the fields that it no longer has.
func (r *resolver) listRedefined(ctx context.Context) error {
	deleted := map[effect.Key]bool{}
	for _, e := range r.Effects((*effect.Effect).Deletes) {
		deleted[e.Key] = true
	}
	for _, v := range r.Verdicts {
		for _, definition := range v.Effects { // Its objects are appended, and not visited.
			if !definition.Narrows || definition.Action != result.Update || r.Held(definition) {
				continue
			}
			on, kind := v.Identity.Cluster, flux.DefinedKind(definition.Live)
			resource, _ := on.Catalog.Preferred(kind)
			schema, err := crd.Compile(definition.After.Real, resource.Version)
			if err != nil {
				continue // The objects cannot be compared at a version that goes.
			}
			objects, err := on.List(ctx, kind, "")
			if fault.Is(err, fault.Temporary) {
				return err
			} else if err != nil {
				note := result.NoteOf(fault.Of(err))
				note.Items = redact.Objects(definition.ID)
				v.Add(note, nil)
			}
			objects = slices.DeleteFunc(slices.Clone(objects), func(object *unstructured.Unstructured) bool {
				return deleted[effect.Key{Host: on.Host, ID: flux.IDOf(object)}] || isByproduct(object)
			})
			for _, object := range objects {
				e := &effect.Effect{Key: effect.Key{Host: on.Host, ID: flux.IDOf(object)}, Resource: resource, Live: object}
				r.redefine(v, definition, e, schema.Reread(object))
			}
			noteUnstoredDefaults(v, definition, writtenBeforeEdit(objects, definition.Live), schema, resource.Version)
		}
	}
	return nil
}

// redefine records that an object reads as after, unless an owner changes it anyway. e is an effect on it that no verdict holds yet.
func (r *resolver) redefine(v *effect.Verdict, definition, e *effect.Effect, after *unstructured.Unstructured) {
	fields, declarers := dryrun.Fields(e.Live, after), r.Overlay.Declared(e.Key)
	if len(fields) == 0 || slices.ContainsFunc(declarers, func(e *effect.Effect) bool { return e.Action != result.NoAction || e.Live == nil }) {
		return
	}
	if producer := flux.OwnerIn(e.Live.GetLabels()); len(declarers) > 0 {
		e = declarers[0]
		e.Become(mask.PropagateTaint(after, e.Manifest.Object, view.Suspects(e.ID)...))
	} else {
		if r.in.Env.MayPassSecrets(producer) {
			fields = nil // No render says which of its keys are secret.
		}
		e.Owner = cmp.Or(producer, definition.Owner)
		v.Effects = append(v.Effects, e)
	}
	e.Action, e.At, e.Fields, e.Drift, e.Verified = result.Update, definition.At, fields, definition.Drift, result.BySchema
}

// writtenBeforeEdit returns the objects that may have been last written before their CRD had its present defaults.
// The cluster tells only when the CRD was last edited.
func writtenBeforeEdit(objects []*unstructured.Unstructured, definition *unstructured.Unstructured) []*unstructured.Unstructured {
	if definition.GetGeneration() < 2 {
		return nil
	}
	edited := takeover.LastWrite(definition, false)
	return slices.DeleteFunc(slices.Clone(objects), func(object *unstructured.Unstructured) bool { return takeover.LastWrite(object, true).After(edited) })
}

// noteUnstoredDefaults names those of the objects that show a default which changes or goes. If they have not stored it, they change too.
func noteUnstoredDefaults(v *effect.Verdict, definition *effect.Effect, objects []*unstructured.Unstructured, next *crd.Schema, version string) {
	if len(objects) == 0 {
		return // That spares compiling the CRD's rules.
	}
	today, err := crd.Compile(definition.Live, version)
	if err != nil {
		return
	}
	var names []redact.Text
	for _, object := range objects {
		bare := today.WithoutDefaults(object)
		ifStored, ifNot := next.Reread(today.Reread(bare)), next.Reread(bare)
		if slices.ContainsFunc(dryrun.Fields(ifStored, ifNot), func(field diff.Field) bool { return !takeover.IsManaged(object, field.Path.Pointer()) }) {
			names = append(names, redact.LiveObject(object))
		}
	}
	if len(names) > 0 {
		v.Add(result.Note{
			Kind: fact.NotVerified, Items: names, Place: v.Merge.Place(definition.Manifest, ""),
			Detail: redact.Sprintf("%s changes a default, and an object gets the new value if it was last written before the CRD had the old one", redact.Object(definition.ID)),
			Hint:   redact.Const("To be sure of the value, set the field in the object's manifest."),
		}, nil)
	}
}
