package kube

import (
	"context"
	"slices"
	"strings"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/secrecy/mask"
	"github.com/preflux/preflux/kube/internal/secrecy/standin"
)

// shortestDerived is the length from which a spec's value that is known to
// come from a secret is scrubbed from messages.
const shortestDerived = 3

// spec returns an owner's own object. Its references and paths end up in
// messages, so those that come from a secret are remembered.
func (v *view) spec(ctx context.Context, id flux.ID) (input, error) {
	in, err := v.input(ctx, id)
	if err != nil {
		return input{}, err
	}
	if in.Real == nil {
		return input{}, fault.Failf("the %s does not exist", id.Kind)
	}
	for _, field := range [][]string{
		{"path"}, {"components"}, {"sourceRef"}, {"chart"}, {"chartRef"}, {"dependsOn"}, {"valuesFrom"}, {"postBuild", "substituteFrom"},
		{"decryption"}, {"kubeConfig"}, {"serviceAccountName"}, {"releaseName"}, {"targetNamespace"}, {"storageNamespace"}, {"ignore"}, {"driftDetection"},
	} {
		for _, derived := range in.Derived(append([]string{"spec"}, field...)...) {
			v.references.AddAtLeast(shortestDerived, derived, strings.TrimPrefix(derived, "./"))
		}
	}
	return in, nil
}

// data is the entries of the ConfigMaps and Secrets that an owner reads, and their twins.
type data struct {
	entries, twins flux.Inputs
	blind          bool
}

// read adds an object's entries, if it exists. opaque gives the stand-in of an entry that is secret as a whole.
func (d *data) read(ctx context.Context, v *view, id flux.ID, optional bool, opaque func(key, value string) string) error {
	in, err := v.input(ctx, id)
	if err != nil {
		return err
	}
	if in.Real == nil {
		return v.madeLater(id, optional)
	}
	if len(v.lookup(makersOf(id.Namespace, id.Name))) > 0 && v.changed(id) == nil && !slices.Contains(v.remade, id) {
		v.remade = append(v.remade, id)
	}
	if d.entries == nil {
		d.entries, d.twins = flux.Inputs{}, flux.Inputs{}
	}
	entries, given := flux.Data(in.Real), flux.Data(in.Twin)
	twins := make(map[string]string, len(entries))
	for key, value := range entries {
		twin, explained := given[key]
		if id.GroupKind == flux.SecretKind || !explained || twin == standin.Text(value) {
			twin = opaque(key, value)
		}
		if id.GroupKind == flux.SecretKind {
			v.net.Add(value)
		}
		twins[key] = twin
	}
	d.entries[id], d.twins[id], d.blind = entries, twins, d.blind || in.blind
	return nil
}

// madeLater returns a lasting limit if an object that does not exist may be made once the change is applied.
func (v *view) madeLater(id flux.ID, optional bool) error {
	switch makers := v.lookup(makersOf(id.Namespace, id.Name)); {
	case len(makers) > 0 && makers[0].action != Delete:
		return fault.Unverifiedf("%s does not exist yet, and a controller may make it from %s", v.names.owner(id), v.names.owner(makers[0].ID)).
			Fix("Merge that object first, and check again.")
	case optional:
		return nil
	case v.request.Root != "" && id.GroupKind == flux.SecretKind:
		return fault.Unverifiedf("%s is neither in the cluster nor in Git", v.names.owner(id)).
			Fix("Create it before Flux is bootstrapped, and check again.")
	case v.anySupplier(v.mayComeFrom):
		return fault.Unverifiedf("%s does not exist yet, and may come from something that preflux could not render", v.names.owner(id))
	default:
		return nil
	}
}

// anySupplier reports whether another owner that may supply more than its effects
// show passes a test. The reader then rests on that one alone, however many more come.
func (v *view) anySupplier(test func(*effect) bool) bool {
	for _, supplier := range v.world.changes[suppliers] {
		if supplier.owner != v.reader && !v.onBase && test(supplier) {
			v.lookup(supplier.key)
			return true
		}
	}
	v.lookup(suppliers)
	return false
}

// mayComeFrom reports whether a supplier could not be rendered, and so may
// supply anything. One that waits for the reader comes too late, unless the
// cluster merely stands in for the one that the repository runs on.
func (v *view) mayComeFrom(supplier *effect) bool {
	standIn := v.request.Root != "" && !v.request.Fresh
	return supplier.unjudged && (standIn || !v.world.order.Waits(supplier.owner, v.reader))
}

// secretsIn adds the values of a build's Secrets to the net.
func (v *view) secretsIn(manifests []*manifest) {
	for _, m := range manifests {
		if flux.IDOf(m.Real).GroupKind == flux.SecretKind {
			for _, value := range flux.Data(m.Real) {
				v.net.Add(value)
			}
			v.net.Add(mask.Strings(m.Real.Object["stringData"])...)
		}
	}
}
