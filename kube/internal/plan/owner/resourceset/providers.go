package resourceset

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"reflect"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/preflux/preflux/kube/internal/cluster"
	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/effect"
	"github.com/preflux/preflux/kube/internal/plan/view"
	"github.com/preflux/preflux/kube/internal/render"
	"github.com/preflux/preflux/kube/internal/render/templates"
	"github.com/preflux/preflux/kube/internal/secrecy/mask"
	"github.com/preflux/preflux/kube/internal/secrecy/standin"
)

// A provider is a ResourceSetInputProvider, with what it exports on one side of the change.
type provider struct {
	view.Input
	inputs, standIns []map[string]any
	// isNew is set if the id of its input is made up, since that comes from a UID which it has yet to get.
	isNew bool
}

func (p provider) real() render.Provider    { return exporting(p.Real, p.inputs) }
func (p provider) standIn() render.Provider { return exporting(p.StandIn, p.standIns) }

// again is real with another made-up id. What differs between the two is known only after the merge.
func (p provider) again() render.Provider {
	if !p.isNew {
		return p.real()
	}
	return exporting(p.Real, []map[string]any{staticInput(p.Real, templates.ID("again/"+p.Real.GetName()))})
}

func exporting(object *unstructured.Unstructured, inputs []map[string]any) render.Provider {
	p := render.Provider{Kind: flux.ProviderKind.Kind, Namespace: object.GetNamespace(), Name: object.GetName()}
	for _, input := range inputs {
		data, _ := json.Marshal(input) // It was read from JSON.
		p.Inputs = append(p.Inputs, data)
	}
	return p
}

// providersOf returns the providers that a set's references pick, sorted by name.
func providersOf(ctx context.Context, v *view.View, namespace string, refs []flux.ProviderRef) ([]provider, error) {
	var names []string
	for _, ref := range refs {
		picked, err := pick(ctx, v, namespace, ref)
		if err != nil {
			return nil, err
		}
		names = append(names, picked...)
	}
	slices.Sort(names)
	var providers []provider
	for _, name := range slices.Compact(names) {
		p, err := readProvider(ctx, v, flux.NewID(flux.ProviderKind, namespace, name))
		if err != nil {
			return nil, err
		}
		providers = append(providers, p)
	}
	return providers, nil
}

// pick returns the names of the providers that a reference stands for.
func pick(ctx context.Context, v *view.View, namespace string, ref flux.ProviderRef) (names []string, _ error) {
	if ref.Name != "" {
		return []string{ref.Name}, nil
	}
	selector, err := metav1.LabelSelectorAsSelector(ref.Selector)
	if ref.Selector == nil || err != nil {
		return nil, fault.Failf("an entry of spec.inputsFrom has neither a name nor a valid selector")
	}
	matches := func(object *unstructured.Unstructured) bool {
		return object != nil && object.GetNamespace() == namespace && selector.Matches(labels.Set(object.GetLabels()))
	}
	live, err := v.Env.Flux.Local.List(ctx, flux.ProviderKind, namespace)
	if err != nil {
		return nil, err
	}
	changes := v.Lookup(effect.AllOf("", flux.ProviderKind))
	for _, e := range changes {
		if matches(e.Live) { // It may no longer be picked.
			v.Use(e)
		}
	}
	for _, object := range effect.LayOver(live, changes) {
		if matches(object) {
			names = append(names, object.GetName())
		}
	}
	return names, nil
}

func readProvider(ctx context.Context, v *view.View, id flux.ID) (provider, error) {
	in, err := v.Input(ctx, id)
	if cluster.Refusal(err) || err == nil && in.Real == nil {
		if len(v.Overlay.Declared(effect.Key{ID: id})) > 0 {
			return provider{}, fault.Unverifiedf("its input provider is refused")
		}
		return provider{}, cmp.Or[error](v.MadeLater(id, false),
			fault.Failf("inputsFrom names %s, which will not exist", id).Fix("Create it, or remove it from spec.inputsFrom."))
	}
	if err != nil {
		return provider{}, err
	}
	live, err := v.Env.Flux.Local.Get(ctx, id)
	if err != nil {
		return provider{}, err
	}
	p := provider{Input: in}
	switch exported := exportedBy(live); {
	case flux.IsStatic(in.Real) && !flux.OperatorSuspends(in.Real):
		p.isNew = live == nil
		inputID := templates.ID(id.String())
		if live != nil && flux.IsStatic(live) && len(exported) == 1 {
			inputID, _ = exported[0]["id"].(string)
		} else if live != nil {
			inputID = templates.ID(string(live.GetUID()))
		}
		p.inputs, p.standIns = []map[string]any{staticInput(in.Real, inputID)}, []map[string]any{staticInput(in.StandIn, inputID)}
		if p.isNew && in.Real.GetName() != in.StandIn.GetName() {
			p.standIns[0]["id"] = standin.Text(inputID)
		}
	case live == nil && !flux.OperatorSuspends(in.Real):
		return provider{}, fault.Unverifiedf("its inputs come from a new provider, which asks an outside service").
			Fix("Merge the provider first, and check again.")
	case live != nil:
		traced, err := v.TraceOrigin(ctx, live)
		if err != nil {
			return provider{}, err
		}
		for _, input := range exported {
			p.inputs, p.standIns = append(p.inputs, input), append(p.standIns, standInFor(input, traced))
		}
	}
	return p, nil
}

func defaultsOf(object *unstructured.Unstructured) map[string]any {
	defaults, _, _ := unstructured.NestedMap(object.Object, "spec", "defaultValues")
	return defaults
}

func staticInput(object *unstructured.Unstructured, id string) map[string]any {
	input := map[string]any{}
	maps.Copy(input, defaultsOf(object))
	input["id"] = id
	return input
}

// exportedBy returns the inputs in the status of a provider, which may be nil.
func exportedBy(live *unstructured.Unstructured) (inputs []map[string]any) {
	if live == nil {
		return nil
	}
	exported, _, _ := unstructured.NestedSlice(live.Object, "status", "exportedInputs")
	for _, item := range exported {
		if input, ok := item.(map[string]any); ok {
			inputs = append(inputs, input)
		}
	}
	return inputs
}

// describing are the keys in which a provider describes a branch, a tag, a pull request or an artifact.
var describing = []string{"id", "sha", "branch", "tag", "digest", "author", "title", "labels"}

// standInFor returns the stand-in of an input that a live provider exports. A value is
// secret unless it describes a revision, or is a default that Git explains.
func standInFor(input map[string]any, live mask.Object) map[string]any {
	defaults, given := defaultsOf(live.Real), defaultsOf(live.StandIn)
	standIn := make(map[string]any, len(input))
	for key, value := range input {
		_, isDefault := defaults[key]
		other, keyIsPublic := given[key]
		switch {
		case isDefault && !keyIsPublic:
			standIn[standin.Text(key)] = standin.Value(value)
		case isDefault && reflect.DeepEqual(value, defaults[key]):
			standIn[key] = other
		case key == "id" || !isDefault && slices.Contains(describing, key):
			standIn[key] = value
		default:
			standIn[key] = standin.Value(value)
		}
	}
	return standIn
}
