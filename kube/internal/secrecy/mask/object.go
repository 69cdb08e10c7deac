// Package mask keeps secrets out of a plan by their origin.
//
// Whatever is rendered with secret inputs is rendered again with stand-ins for
// them. The second result is the twin, and what differs between the two is
// derived from a secret, however it was cut or encoded on the way.
package mask

import (
	"fmt"
	"reflect"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/preflux/preflux/kube/internal/diff"
	"github.com/preflux/preflux/kube/internal/secrecy/standin"
)

// Hidden stands for whatever is not shown.
const Hidden = "***"

// An Object is an object with its twin. Its zero value is no object. Neither may be modified.
type Object struct {
	// Twin is the same pointer as Real if nothing in it is secret.
	Real, Twin *unstructured.Unstructured
	// Again, if set, is a second render of the same inputs. What differs in it is volatile.
	Again *unstructured.Unstructured
	// Template and TwinTemplate, if set, are the two before variables were substituted.
	Template, TwinTemplate *unstructured.Unstructured
}

// New returns an object with its twin.
func New(object, twin *unstructured.Unstructured) Object {
	if object == twin || reflect.DeepEqual(object.Object, twin.Object) {
		twin = object
	}
	return Object{Real: object, Twin: twin}
}

// Tainted reports whether any part of o is derived from a secret.
func (o Object) Tainted() bool { return o.Twin != o.Real }

// Derived returns the strings under a path of map keys that are derived from a secret.
func (o Object) Derived(keys ...string) []string {
	if !o.Tainted() {
		return nil
	}
	path := diff.Keys(keys...)
	value, _ := path.Get(o.Real.Object)
	twin, _ := path.Get(o.Twin.Object)
	var derived []string
	for _, field := range diff.Values(value, twin) {
		derived = append(derived, Strings(field.Before)...)
	}
	return derived
}

// Taint returns o with the values at these paths counted as secret.
func (o Object) Taint(paths []diff.Path) Object {
	twin, _ := carrier(paths).carry(nil, o.Twin.Object, nil, nil).(map[string]any)
	o.Twin = &unstructured.Unstructured{Object: twin}
	return o
}

// Strings returns the strings and numbers in a decoded JSON value, as text.
func Strings(value any) []string {
	var all []string
	diff.Walk(value, func(_ diff.Path, leaf any) {
		if leaf != nil {
			all = append(all, fmt.Sprint(leaf))
		}
	})
	return all
}

// Pair returns, for each object, its counterpart among others, or nil. Those
// whose names differ are paired in order, within their kind.
func Pair(objects, others []*unstructured.Unstructured) []*unstructured.Unstructured {
	type identity struct{ apiVersion, kind, namespace, name string }
	paired := make([]*unstructured.Unstructured, len(objects))
	taken := map[*unstructured.Unstructured]bool{}
	for _, identify := range []func(*unstructured.Unstructured) identity{
		func(u *unstructured.Unstructured) identity {
			return identity{u.GetAPIVersion(), u.GetKind(), u.GetNamespace(), u.GetName()}
		},
		func(u *unstructured.Unstructured) identity {
			return identity{apiVersion: u.GetAPIVersion(), kind: u.GetKind()}
		},
	} {
		free := map[identity][]*unstructured.Unstructured{}
		for _, other := range others {
			if !taken[other] {
				free[identify(other)] = append(free[identify(other)], other)
			}
		}
		for i, object := range objects {
			if id := identify(object); paired[i] == nil && len(free[id]) > 0 {
				paired[i], free[id] = free[id][0], free[id][1:]
				taken[paired[i]] = true
			}
		}
	}
	return paired
}

// Complete adds to a twin the keys that its real object gained between built and prepared, and that it lacks.
func Complete(twin, built, prepared *unstructured.Unstructured) {
	for _, field := range diff.Values(built.Object, prepared.Object) {
		last := len(field.Path) - 1
		parent, _ := field.Path[:last].Get(twin.Object)
		if fields, ok := parent.(map[string]any); ok && field.Before == nil && !field.Path.Under("metadata") && fields[field.Path[last].Key] == nil {
			fields[field.Path[last].Key] = field.After
		}
	}
}

// Carry gives a twin to an object as the cluster holds it, from the rendered
// object that it was made of, which may be zero. A value that the render does
// not explain counts as secret if it lies under one of the suspect paths.
func Carry(actual *unstructured.Unstructured, from Object, suspect ...diff.Path) Object {
	var rendered, twin map[string]any
	if from.Real != nil {
		rendered, twin = from.Real.Object, from.Twin.Object
	}
	if !from.Tainted() && len(suspect) == 0 {
		return New(actual, actual)
	}
	carried, _ := carrier(suspect).carry(nil, actual.Object, rendered, twin).(map[string]any)
	return New(actual, &unstructured.Unstructured{Object: carried})
}

type carrier []diff.Path

func (c carrier) suspects(path diff.Path) bool {
	for _, suspect := range c {
		if len(path) >= len(suspect) && reflect.DeepEqual(path[:len(suspect)], suspect) {
			return true
		}
	}
	return false
}

func (c carrier) carry(path diff.Path, actual, rendered, twin any) any {
	if twin != nil && reflect.DeepEqual(actual, rendered) {
		return twin
	}
	reshaped := rendered != nil && reflect.TypeOf(rendered) != reflect.TypeOf(twin)
	switch value := actual.(type) {
	case map[string]any:
		if reshaped {
			return standin.Text(fmt.Sprint(value))
		}
		renderedMap, _ := rendered.(map[string]any)
		twinMap, _ := twin.(map[string]any)
		out := make(map[string]any, len(value))
		for key, child := range value {
			_, inRender := renderedMap[key]
			if _, inTwin := twinMap[key]; inRender && !inTwin {
				out[standin.Text(key)] = standin.Text(fmt.Sprint(child))
			} else {
				out[key] = c.carry(path.To(diff.Step{Key: key}), child, renderedMap[key], twinMap[key])
			}
		}
		return out
	case []any:
		// Items may have moved, so one secret in a list that has changed makes all of it suspect.
		if !reflect.DeepEqual(rendered, twin) {
			c = carrier{path}
		}
		out := make([]any, len(value))
		for i, step := range diff.Steps(value) {
			renderedItem, _ := step.Get(rendered)
			twinItem, _ := step.Get(twin)
			out[i] = c.carry(path.To(step), value[i], renderedItem, twinItem)
		}
		return out
	default:
		if c.suspects(path) || !reflect.DeepEqual(rendered, twin) {
			return standin.Value(actual)
		}
		return actual
	}
}
