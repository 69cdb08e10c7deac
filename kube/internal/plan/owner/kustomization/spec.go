package kustomization

import (
	"context"
	"maps"
	"reflect"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/memo"
	"github.com/preflux/preflux/kube/internal/plan/build"
	"github.com/preflux/preflux/kube/internal/plan/view"
	"github.com/preflux/preflux/kube/internal/render"
	"github.com/preflux/preflux/kube/internal/secrecy/redact"
	"github.com/preflux/preflux/kube/internal/secrecy/standin"
)

// A spec is a Kustomization on one side of the change.
type spec struct {
	owner  *flux.Owner
	object *kustomizev1.Kustomization
	// standIn is nil if a stand-in does not fit its field, so that there can be no stand-in render.
	standIn    *kustomizev1.Kustomization
	controller flux.Controller
	input      view.Input
}

func readSpec(ctx context.Context, v *view.View, id flux.ID) (*spec, error) {
	in, err := v.Spec(ctx, id)
	if err != nil {
		return nil, err
	}
	s := &spec{owner: flux.OwnerOf(in.Real), controller: v.Controller(id), input: in}
	if s.object, err = flux.ReadKustomization(in.Real); err != nil {
		return nil, err
	}
	if standIn, err := flux.ReadKustomization(in.StandIn); err == nil {
		s.standIn = standIn
	}
	return s, s.controller.CheckSpec(in.Real, in.StandIn)
}

func (s *spec) decrypts() bool {
	return s.object.Spec.Decryption != nil && s.object.Spec.Decryption.Provider == "sops"
}

func (s *spec) whyEncrypted() redact.Text {
	if s.decrypts() {
		return redact.Const("Flux decrypts only whole objects, a Secret's entries, secretGenerator inputs and patches with a path: use one of these, with its sops metadata.")
	}
	return redact.Const("Set spec.decryption on the Kustomization, with provider: sops and a secretRef.")
}

// commonMetadata returns the labels and annotations for the real objects, or for their stand-ins.
func (s *spec) commonMetadata(ofStandIn bool) *kustomizev1.CommonMetadata {
	switch {
	case !ofStandIn:
		return s.object.Spec.CommonMetadata
	case s.standIn != nil:
		return s.standIn.Spec.CommonMetadata
	default:
		return nil
	}
}

// jobs are the renders of a Kustomization.
type jobs struct {
	real render.KustomizeJob
	// standIn is nil if the inputs hold secrets and no stand-in render can be made of them.
	standIn *render.KustomizeJob
	// secretVars holds, for each variable that is secret, the object that has it.
	secretVars map[string]flux.ID
	// madeUp says why some inputs are.
	madeUp build.MadeUp
	// variant, if set, is real with other values in the place of those that are made up.
	variant *render.KustomizeJob
}

func (j jobs) digest() memo.Digest { return memo.DigestOf(j.real, j.standIn, j.madeUp, j.variant) }

// withhold keeps the variables of some operations from the objects that hold those.
func (j *jobs) withhold(operations []render.Operation) {
	if len(operations) == 0 {
		return
	}
	j.real.Withheld, j.real.Filler = operations, standin.Withheld
	for _, job := range []*render.KustomizeJob{j.standIn, j.variant} {
		if job != nil {
			job.Withheld, job.Filler = operations, standin.Text(standin.Withheld)
		}
	}
}

// hasSecretInputs reports whether a secret goes into the render.
func (j jobs) hasSecretInputs() bool {
	return j.hasSecretSpec() || !maps.Equal(j.real.Vars, j.standIn.Vars)
}

// hasSecretSpec reports whether a secret may go into kustomize itself, as one in a patch does.
func (j jobs) hasSecretSpec() bool {
	return j.standIn == nil || !reflect.DeepEqual(j.real.Spec, j.standIn.Spec)
}

// job returns the real render, without its variables.
func (s *spec) job() render.KustomizeJob {
	return render.KustomizeJob{
		Spec: shaping(s.object.Spec), Strict: s.controller.StrictSubstitution(),
		NoNegativeLengths: s.controller.CrashesOnNegativeLength(), ReplaceImages: s.controller.ReplacesImages(),
	}
}

func (s *spec) jobs(ctx context.Context, v *view.View) (j jobs, err error) {
	var inputs view.Data
	if postBuild := s.object.Spec.PostBuild; postBuild != nil {
		for _, ref := range postBuild.SubstituteFrom {
			id := flux.NewID(schema.GroupKind{Kind: ref.Kind}, s.object.Namespace, ref.Name)
			if err := inputs.Read(ctx, v, id, ref.Optional, func(_, value string) string { return standin.Text(value) }); err != nil {
				return jobs{}, err
			}
		}
	}
	j.madeUp = s.input.And(inputs.MadeUp)
	j.real = s.job()
	if j.real.Vars, err = inputs.Real.Variables(s.object); err != nil {
		return jobs{}, err
	}
	j.secretVars = s.secretVariables(inputs)
	if s.standIn == nil || (s.standIn.Spec.PostBuild == nil) != (s.object.Spec.PostBuild == nil) {
		return j, nil
	}
	varied := maps.Clone(inputs.Real)
	for _, id := range inputs.Unknown {
		varied[id] = inputs.StandIns[id]
	}
	if vars, err := varied.Variables(s.object); err == nil && !s.input.Any() {
		j.variant = new(j.real)
		j.variant.Vars = vars
	}
	references := s.object.DeepCopy()
	if references.Spec.PostBuild != nil {
		references.Spec.PostBuild.Substitute = s.standIn.Spec.PostBuild.Substitute
	}
	if vars, err := inputs.StandIns.Variables(references); err == nil {
		j.standIn = new(j.real)
		j.standIn.Spec, j.standIn.Vars = shaping(s.standIn.Spec), vars
	}
	return j, nil
}

// secretVariables returns the object that each secret variable comes from.
func (s *spec) secretVariables(inputs view.Data) map[string]flux.ID {
	secret := map[string]flux.ID{}
	add := func(from flux.ID, values, standIns map[string]string) {
		for name, value := range values {
			if standIn, found := standIns[name]; found && standIn == value {
				delete(secret, name)
			} else {
				secret[name] = from
			}
		}
	}
	if postBuild := s.object.Spec.PostBuild; postBuild != nil {
		for _, ref := range postBuild.SubstituteFrom {
			id := flux.NewID(schema.GroupKind{Kind: ref.Kind}, s.object.Namespace, ref.Name)
			add(id, inputs.Real[id], inputs.StandIns[id])
		}
		inline, _, _ := unstructured.NestedStringMap(s.input.StandIn.Object, "spec", "postBuild", "substitute")
		add(s.owner.ID, postBuild.Substitute, inline)
	}
	return secret
}

// shaping returns the part of a spec that shapes a render.
func shaping(all kustomizev1.KustomizationSpec) kustomizev1.KustomizationSpec {
	return kustomizev1.KustomizationSpec{
		Path: all.Path, TargetNamespace: all.TargetNamespace, NamePrefix: all.NamePrefix, NameSuffix: all.NameSuffix,
		Patches: all.Patches, Images: all.Images, Components: all.Components,
		IgnoreMissingComponents: all.IgnoreMissingComponents, BuildMetadata: all.BuildMetadata,
	}
}
