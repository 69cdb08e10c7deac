// Package mask keeps secrets out of a plan by their origin.
//
// Whatever is rendered with secret inputs is rendered again with stand-ins for
// them. What differs between the real render and the stand-in render is derived
// from a secret, however it was cut or encoded on the way.
package mask

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/preflux/preflux/kube/internal/diff"
	"github.com/preflux/preflux/kube/internal/secrecy/standin"
)

// Hidden stands for whatever is not shown.
const Hidden = "***"

// An Object is an object with its stand-in. Its zero value is no object. Neither may be modified.
type Object struct {
	// StandIn is the same pointer as Real if nothing in it is secret.
	Real, StandIn *unstructured.Unstructured
	// Again, if set, is a second render of the same inputs. What differs in it is volatile.
	Again *unstructured.Unstructured
	// Template and StandInTemplate, if set, are the two before variables were substituted.
	Template, StandInTemplate *unstructured.Unstructured
}

// New returns an object with its stand-in.
func New(object, standIn *unstructured.Unstructured) Object {
	if object == standIn || reflect.DeepEqual(object.Object, standIn.Object) {
		standIn = object
	}
	return Object{Real: object, StandIn: standIn}
}

// Tainted reports whether any part of o is derived from a secret.
func (o Object) Tainted() bool { return o.StandIn != o.Real }

// Derived returns the values and keys under a path of map keys that are derived from a secret.
func (o Object) Derived(keys ...string) []string {
	var derived []string
	for _, part := range o.Parts() {
		if part.Path.Under(keys...) {
			derived = append(derived, part.Text)
		}
	}
	return derived
}

// A Part is a value or a key that is derived from a secret.
type Part struct {
	// Path leads to the value, or to the map that holds the key.
	Path diff.Path
	// StandIn is what the stand-in render has in the place of Text, if it has anything.
	Text, StandIn string
}

// Parts returns all that is derived from a secret, in the order of the paths.
func (o Object) Parts() []Part {
	if !o.Tainted() {
		return nil
	}
	return appendParts(nil, nil, o.Real.Object, o.StandIn.Object)
}

func appendParts(parts []Part, path diff.Path, value, standIn any) []Part {
	switch v := value.(type) {
	case nil:
	case map[string]any:
		others, isMap := standIn.(map[string]any)
		for _, key := range slices.Sorted(maps.Keys(v)) {
			other, found := others[key]
			if isMap && !found {
				parts = append(parts, Part{Path: path, Text: key})
			}
			parts = appendParts(parts, path.To(diff.Step{Key: key}), v[key], other)
		}
	case []any:
		others, _ := standIn.([]any)
		for i, step := range diff.Steps(v) {
			parts = appendParts(parts, path.To(step), v[i], counterpart(step, v, others))
		}
	default:
		if other, _ := standIn.(string); !isLeaf(standIn) || value != standIn {
			parts = append(parts, Part{path, fmt.Sprint(v), other})
		}
	}
	return parts
}

// counterpart returns the item of others that stands for an item of list, or nil.
func counterpart(step diff.Step, list, others []any) (item any) {
	if len(others) == len(list) {
		return others[step.Index]
	}
	if step.Name != "" {
		item, _ = step.Get(others)
	}
	return item
}

// Secret returns the text without the words at its ends that the stand-in has too.
func (p Part) Secret() string {
	head, tail, _ := strings.Cut(Name(p.Text, p.StandIn), Hidden)
	return strings.TrimSuffix(strings.TrimPrefix(p.Text, head), tail)
}

// Taint returns o with the values at these paths counted as secret.
func (o Object) Taint(paths []diff.Path) Object {
	standIn, _ := suspects(paths).standInFor(nil, o.StandIn.Object, nil, nil).(map[string]any)
	o.StandIn = &unstructured.Unstructured{Object: standIn}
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

// Complete adds to a stand-in the keys that its real object gained between built and prepared, and that it lacks.
func Complete(standIn, built, prepared *unstructured.Unstructured) {
	for _, field := range diff.Values(built.Object, prepared.Object) {
		last := len(field.Path) - 1
		parent, _ := field.Path[:last].Get(standIn.Object)
		if fields, ok := parent.(map[string]any); ok && field.Before == nil && !field.Path.Under("metadata") && fields[field.Path[last].Key] == nil {
			fields[field.Path[last].Key] = diff.Plain(field.After)
		}
	}
}

// PropagateTaint gives a stand-in to an object as the cluster holds it, from the rendered
// object that it was made of, which may be zero. A value that the render does
// not explain counts as secret if it lies under one of the suspect paths.
func PropagateTaint(actual *unstructured.Unstructured, from Object, suspect ...diff.Path) Object {
	var rendered, standIn map[string]any
	if from.Real != nil {
		rendered, standIn = from.Real.Object, from.StandIn.Object
	}
	if !from.Tainted() && len(suspect) == 0 {
		return New(actual, actual)
	}
	fields, _ := suspects(suspect).standInFor(nil, actual.Object, rendered, standIn).(map[string]any)
	traced := New(actual, &unstructured.Unstructured{Object: fields})
	traced.Template = from.Template
	return traced
}

type suspects []diff.Path

func (s suspects) cover(path diff.Path) bool {
	for _, suspect := range s {
		if len(path) >= len(suspect) && reflect.DeepEqual(path[:len(suspect)], suspect) {
			return true
		}
	}
	return false
}

func (s suspects) standInFor(path diff.Path, actual, rendered, standIn any) any {
	if standIn != nil && reflect.DeepEqual(actual, rendered) {
		return standIn
	}
	reshaped := rendered != nil && reflect.TypeOf(rendered) != reflect.TypeOf(standIn)
	switch value := actual.(type) {
	case map[string]any:
		if reshaped {
			return standin.Text(fmt.Sprint(value))
		}
		renderedMap, _ := rendered.(map[string]any)
		standInMap, _ := standIn.(map[string]any)
		out := make(map[string]any, len(value))
		for key, child := range value {
			_, inRender := renderedMap[key]
			if _, inStandIn := standInMap[key]; inRender && !inStandIn {
				out[standin.Text(key)] = standin.Text(fmt.Sprint(child))
			} else {
				out[key] = s.standInFor(path.To(diff.Step{Key: key}), child, renderedMap[key], standInMap[key])
			}
		}
		return out
	case []any:
		// Items may have moved, so one secret in a list that has changed makes all of it suspect.
		if !reflect.DeepEqual(rendered, standIn) {
			s = suspects{path}
		}
		out := make([]any, len(value))
		for i, step := range diff.Steps(value) {
			renderedItem, _ := step.Get(rendered)
			standInItem, _ := step.Get(standIn)
			out[i] = s.standInFor(path.To(step), value[i], renderedItem, standInItem)
		}
		return out
	default:
		if s.cover(path) || !reflect.DeepEqual(rendered, standIn) {
			return standin.Value(actual)
		}
		return actual
	}
}
