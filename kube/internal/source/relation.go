package source

import (
	"cmp"
	"context"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/flux"
)

// A Relation says what a source has to do with the repository that is planned.
type Relation struct {
	// Follows means that its content moves with the merge.
	Follows bool
	// Names means that it, or a source that it is made from, has the repository's URL or is mapped to it.
	Names bool
	// Pin says why it does not follow although it names: "tag v1", "branch x", "suspended".
	Pin string
}

func (a Relation) join(b Relation) Relation {
	if a.Follows || b.Follows {
		return Relation{Follows: true, Names: true}
	}
	return Relation{Names: a.Names || b.Names, Pin: cmp.Or(a.Pin, b.Pin)}
}

// Suspended is the [Relation.Pin] of a source that is suspended.
const Suspended = "suspended"

// Relate fetches nothing. A source that is missing or malformed has no relation; [Resolver.Artifact] says why.
func (r *Resolver) Relate(ctx context.Context, ref flux.ID) (Relation, error) {
	relation, err := r.relate(ctx, ref, map[flux.ID]Relation{})
	return relation, about(ref, err)
}

func (r *Resolver) relate(ctx context.Context, ref flux.ID, known map[flux.ID]Relation) (Relation, error) {
	if relation, ok := known[ref]; ok {
		return relation, nil
	}
	known[ref] = Relation{} // for a cycle to find
	d, err := r.describe(ctx, ref)
	if err != nil && !fault.Is(err, fault.Failed) {
		return Relation{}, err
	}
	relation := d.own
	for _, input := range d.inputs {
		inner, err := r.relate(ctx, input, known)
		if err != nil {
			return Relation{}, err
		}
		relation = relation.join(inner)
	}
	if d.suspended && relation.Names {
		relation = Relation{Names: true, Pin: Suspended}
	}
	known[ref] = relation
	return relation, nil
}

// A description is what one source's own spec says.
type description struct {
	own       Relation
	inputs    []flux.ID
	suspended bool
}

func (r *Resolver) describe(ctx context.Context, ref flux.ID) (d description, _ error) {
	if ref.Kind == sourcev1.ExternalArtifactKind && !r.isMapped(ref) {
		outputs, err := r.outputsNamed(ctx, ref)
		for _, out := range outputs {
			d.inputs = append(d.inputs, out.inputs()...)
		}
		d.suspended = len(outputs) == 1 && outputs[0].generator.disabled
		return d, err
	}
	object, err := r.Objects.Get(ctx, ref)
	if err != nil || object.Unstructured == nil {
		return d, err
	}
	d.suspended = suspended(object.Unstructured)
	if r.isMapped(ref) {
		d.own = Relation{Follows: true, Names: true}
	}
	switch ref.Kind {
	case sourcev1.HelmChartKind:
		d.inputs = []flux.ID{sourceID(text(object.Unstructured, "spec", "sourceRef", "kind"), ref.Namespace, text(object.Unstructured, "spec", "sourceRef", "name"))}
	case sourcev1.GitRepositoryKind:
		spec, err := decodeSpec[sourcev1.GitRepositorySpec](object.Unstructured)
		if err != nil {
			return d, err
		}
		for _, include := range spec.Include {
			d.inputs = append(d.inputs, sourceID(ref.Kind, ref.Namespace, include.GitRepositoryRef.Name))
		}
		if SameRepository(spec.URL, r.URL) {
			selected := gitRef(spec.Reference)
			own := Relation{Names: true, Follows: r.isBranch(selected), Pin: selected.String()}
			if object.SecretAddress {
				own.Pin = string(selected.Kind) + " ***"
			}
			d.own = d.own.join(own)
		}
	}
	return d, nil
}
