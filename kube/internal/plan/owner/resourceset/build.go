package resourceset

import (
	"context"
	"reflect"
	"slices"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	ssautils "github.com/fluxcd/pkg/ssa/utils"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/memo"
	"github.com/preflux/preflux/kube/internal/plan/build"
	"github.com/preflux/preflux/kube/internal/plan/secretuse"
	"github.com/preflux/preflux/kube/internal/plan/view"
	"github.com/preflux/preflux/kube/internal/render"
	"github.com/preflux/preflux/kube/internal/secrecy/redact"
)

// A set is a ResourceSet on one side of the change, with its objects.
type set struct {
	*build.Build
	object *unstructured.Unstructured
	// sources are the ConfigMaps and Secrets of the cluster that it takes data from.
	sources []source
}

func (k *Kind) build(ctx context.Context, v *view.View, id flux.ID) (set, error) {
	in, err := v.Spec(ctx, id)
	if err != nil {
		return set{}, err
	}
	spec, err := flux.ReadResourceSet(in.Real)
	if err != nil {
		return set{}, err
	}
	if err := validate(spec); err != nil {
		return set{}, err
	}
	providers, err := providersOf(ctx, v, id.Namespace, spec.InputsFrom)
	if err != nil {
		return set{}, err
	}
	r := recipe{Owner: id, Real: formOf(in.Real, providers, provider.real), MadeUp: in.MadeUp}
	r.StandIn = formOf(in.StandIn, providers, provider.standIn)
	secrets := in.Secrets()
	for _, p := range providers {
		if r.MadeUp = r.MadeUp.And(p.MadeUp); p.isNew {
			r.Again = formOf(in.Real, providers, provider.again)
		}
		if !reflect.DeepEqual(p.inputs, p.standIns) {
			secrets = append(secrets, redact.Sprintf("the inputs of %s", secretuse.Name(flux.IDOf(p.Real))))
		}
	}
	gate, err := v.Secrets.Gate(ctx, templatesUse(v, in.Real))
	if err == nil {
		err = secretuse.Pass(gate, r.Real, r.StandIn, secrets...)
	}
	if err != nil {
		return set{}, err
	}
	if gate.Withheld() {
		r.Again = nil // It has the secrets.
	}
	rendered, err := k.renders.Do(ctx, memo.DigestOf(r, gate.Withheld()), func() (*build.Build, error) { return r.render(ctx, k.Workers, gate) })
	if err != nil {
		return set{}, err
	}
	built := rendered.From(build.Nowhere)
	built.Manifests = slices.Clone(built.Manifests)
	sources, err := takeData(ctx, v, built.Manifests, func(from flux.ID) secretuse.Use { return k.takingUse(v, id, from) })
	if err != nil {
		return set{}, err
	}
	built.Finish(v.Env.Ledger)
	return set{built, in.Real, sources}, nil
}

func validate(spec *flux.ResourceSet) error {
	if len(spec.Steps) > 0 && !spec.Empty() {
		return fault.Failf("spec.steps cannot be set together with spec.resources or spec.resourcesTemplate").Fix("Move those templates into a step.")
	}
	if i := slices.IndexFunc(spec.Steps, flux.Templates.Empty); i >= 0 {
		return fault.Failf("spec.steps[%d] has neither resources nor a resourcesTemplate", i).Fix("Give the step a template, or remove it.")
	}
	return nil
}

// A recipe is all that a set's render depends on.
type recipe struct {
	Owner flux.ID
	// StandIn is nil if a stand-in does not fit its field. Again is set if some inputs are known only after the merge.
	Real, StandIn, Again *form
	MadeUp               build.MadeUp
}

// A form is one version of a set and its inputs: the real one, or one with other values in some places.
type form struct {
	Job    render.ResourceSetJob
	Common *kustomizev1.CommonMetadata
}

func formOf(object *unstructured.Unstructured, providers []provider, pick func(provider) render.Provider) *form {
	spec, err := flux.ReadResourceSet(object)
	if err != nil {
		return nil
	}
	j := render.ResourceSetJob{
		Steps: spec.Steps, Stepped: len(spec.Steps) > 0, NeedsInputs: len(spec.InputsFrom) > 0,
		Strategy: spec.InputStrategy.Name, IncludeEmptyProviders: spec.InputStrategy.IncludeEmptyProviders,
		Providers: []render.Provider{{Kind: flux.ResourceSetKind.Kind, Namespace: object.GetNamespace(), Name: object.GetName(), Inputs: spec.Inputs}},
	}
	if !j.Stepped {
		j.Steps = []flux.Templates{spec.Templates}
	}
	for _, p := range providers {
		j.Providers = append(j.Providers, pick(p))
	}
	return &form{j, spec.CommonMetadata}
}

func (r recipe) render(ctx context.Context, workers *render.Pool, gate *secretuse.Gate) (*build.Build, error) {
	renders := build.Renders{
		Gate: gate, MadeUp: r.MadeUp,
		Real:            func() (*render.Output, error) { return workers.ResourceSet(ctx, r.Real.Job) },
		HasSecretInputs: func() bool { return !reflect.DeepEqual(r.Real, r.StandIn) },
	}
	if r.StandIn != nil {
		renders.StandIn = func(bool) (*render.Output, error) { return workers.ResourceSet(ctx, r.StandIn.Job) }
	}
	rendered, err := renders.Run()
	if rendered.Disagrees || rendered.Withheld {
		err = rendered.Doubt(err)
	}
	if err == nil && r.Again != nil {
		rendered.Again, err = workers.ResourceSet(ctx, r.Again.Job)
	}
	if err != nil {
		return nil, err
	}
	public, _ := yaml.Marshal(r.StandIn) // Plain data always encodes.
	rendered.Public, rendered.Templated = build.WordsOf(nil, nil, string(public)), true
	return rendered.Build(r.prepare), nil
}

// prepare makes of a rendered object what the operator applies.
func (r recipe) prepare(object *unstructured.Unstructured, isStandIn bool) {
	objects, from := []*unstructured.Unstructured{object}, r.Real
	if isStandIn {
		from = r.StandIn
	}
	ssautils.SetCommonMetadata(objects, flux.OwnerLabels(r.Owner), nil)
	if from != nil && from.Common != nil {
		ssautils.SetCommonMetadata(objects, from.Common.Labels, from.Common.Annotations)
	}
	if _, copies := object.GetAnnotations()[flux.CopyFrom]; copies && object.GetKind() == flux.SecretKind.Kind {
		delete(object.Object, "stringData") // The copy takes its place.
	}
	flux.Normalize(object)
	ssautils.RemoveCABundleFromCRD(object)
}
