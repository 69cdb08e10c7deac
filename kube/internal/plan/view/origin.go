package view

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/preflux/preflux/kube/internal/diff"
	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/build"
	"github.com/preflux/preflux/kube/internal/plan/secretuse"
	"github.com/preflux/preflux/kube/internal/secrecy/mask"
	"github.com/preflux/preflux/kube/internal/secrecy/redact"
)

// An Input is an object that an owner is built from, with the origin of each value. It is zero if there is no such object.
type Input struct {
	mask.Object
	build.MadeUp
}

// Secrets names what is secret in an owner's own object.
func (in Input) Secrets() []redact.Text { return secretuse.Names(secretuse.FieldsOf(in.Object)) }

// Input is [View.Object] with the origin of each value. The ledger learns what is secret in it.
func (v *View) Input(ctx context.Context, id flux.ID) (Input, error) {
	if e := v.Changed(id); e != nil {
		v.Env.Ledger.AddRead(e.After)
		in := Input{Object: e.After}
		if e.Manifest != nil {
			in.MadeUp = e.Manifest.MadeUp
		}
		return in, nil
	}
	object, err := v.Env.Flux.Local.Get(ctx, id)
	if object == nil || err != nil {
		return Input{}, err
	}
	traced, err := v.TraceOrigin(ctx, object)
	return Input{Object: traced}, err
}

// Spec is [View.Input] for an owner's own object, which must exist.
func (v *View) Spec(ctx context.Context, id flux.ID) (Input, error) {
	in, err := v.Input(ctx, id)
	if err == nil && in.Real == nil {
		err = fault.Failf("the %s does not exist", id.Kind)
	}
	return in, err
}

// Suspects returns the parts of an object in which a value is secret unless Git explains it.
func Suspects(id flux.ID) []diff.Path {
	switch {
	case id.IsOwner() && flux.KindOf(id.GroupKind).Variables != nil:
		return []diff.Path{diff.Keys(flux.KindOf(id.GroupKind).Variables...)}
	case id.GroupKind == flux.ProviderKind:
		return []diff.Path{diff.Keys("spec", "defaultValues")}
	case id.GroupKind == flux.ConfigMapKind:
		return []diff.Path{diff.Keys("data")}
	default:
		return nil
	}
}

// A producer that handles secrets may have put one into these fields of a Flux object's spec, too.
var (
	// shaping fields are secret unless Git explains them.
	shaping = []string{"patches", "images", "postRenderers", "commonMetadata", "resources", "resourcesTemplate", "steps", "kustomize"}
	// locating fields are secret if Git has the object, and says something else.
	locating = []string{"path", "components", "targetNamespace", "namePrefix", "nameSuffix", "releaseName", "url", "ref", "inputsFrom", "sync"}
)

// A tracing is the state of a view that builds an owner in order to trace a live object's origin.
type tracing struct {
	// producers are the owners that are being built.
	producers []flux.ID
	// assumed is set in a draft that goes round a cycle, and shallow in one that traces nothing further.
	assumed *assumptions
	shallow bool
}

// closesCycle reports whether the trace has come back to a producer. A cycle is cut at a Kustomization
// if it has one, since only that kind's build shows what Git says even when all its inputs are secret.
func (t tracing) closesCycle(producer flux.ID) bool {
	first := slices.Index(t.producers, producer)
	return first >= 0 && (producer.GroupKind == flux.KustomizationKind || slices.Contains(t.producers[first+1:], producer))
}

// TraceOrigin finds the origin of a live object's values, by building the owner
// that applied it as the base has it. That owner may have put a secret there long ago.
func (v *View) TraceOrigin(ctx context.Context, object *unstructured.Unstructured) (traced mask.Object, err error) {
	producer, suspects := flux.OwnerIn(object.GetLabels()), suspectsIn(object)
	switch {
	case flux.IDOf(object).GroupKind == flux.SecretKind, v.Env.Flux.Owners[producer] == nil, v.tracing.shallow,
		len(suspects) == 0 && !v.Env.MayPassSecrets(producer):
		traced = mask.PropagateTaint(object, mask.Object{}, suspects...)
	case !v.tracing.closesCycle(producer):
		traced, err = v.traceToProducer(ctx, object)
	case v.tracing.assumed != nil:
		traced, err = v.tracing.assumed.of(ctx, object)
	default:
		traced, err = v.Env.Cycles.trace(ctx, object)
	}
	v.Env.Ledger.AddRead(traced)
	return traced, err
}

// suspectsIn returns those of an object's [Suspects] that it has.
func suspectsIn(object *unstructured.Unstructured) []diff.Path {
	return slices.DeleteFunc(Suspects(flux.IDOf(object)), func(path diff.Path) bool {
		_, present := path.Get(object.Object)
		return !present
	})
}

func (v *View) traceToProducer(ctx context.Context, object *unstructured.Unstructured) (mask.Object, error) {
	id, producer, suspects := flux.IDOf(object), flux.OwnerIn(object.GetLabels()), suspectsIn(object)
	built, err := v.BuildLive(ctx, producer, id.Name)
	if fault.Is(err, fault.Temporary) {
		return mask.Object{}, err
	}
	var from mask.Object
	fields := shaping
	if m := built.Find(id); m != nil {
		from, fields = m.Object, slices.Concat(shaping, locating)
	}
	if id.IsFlux() && v.Env.MayPassSecrets(producer) {
		for _, field := range fields {
			suspects = append(suspects, diff.Keys("spec", field))
		}
	}
	return mask.PropagateTaint(object, from, suspects...), nil
}

// BuildLive builds a live owner as the base has it. only is as [View.Only].
func (v *View) BuildLive(ctx context.Context, id flux.ID, only string) (*build.Build, error) {
	past := OfLive(v.Env)
	past.tracing, past.Only = v.tracing, only
	past.tracing.producers = append(slices.Clip(v.tracing.producers), id)
	return v.Env.Build(ctx, past, id)
}

// MayPassSecrets reports whether there is such a live owner, and a secret can flow into what it applies.
func (env *Env) MayPassSecrets(id flux.ID) bool {
	return env.Flux.Owners[id] != nil && slices.ContainsFunc(append(env.Live.Ancestors(id), id), func(id flux.ID) bool {
		owner := env.Flux.Owners[id]
		return owner.ReadsSecrets || owner.Kind().ReadsCluster
	})
}

// MayNameSecrets reports whether there is such a live owner, and it may have made names of the secrets that its spec brings in.
func (env *Env) MayNameSecrets(id flux.ID) bool {
	owner := env.Flux.Owners[id]
	return owner != nil && (owner.ReadsSecrets || env.MayPassSecrets(owner.Parent))
}
