package view

import (
	"context"
	"slices"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/build"
	"github.com/preflux/preflux/kube/internal/plan/effect"
	"github.com/preflux/preflux/kube/internal/plan/result"
	"github.com/preflux/preflux/kube/internal/secrecy/standin"
)

// Data is the entries of the ConfigMaps and Secrets that an owner reads, and their stand-ins.
type Data struct {
	Real, StandIns flux.Inputs
	// MadeUp says why the entries of the objects in Unknown are.
	MadeUp  build.MadeUp
	Unknown []flux.ID
}

// Read adds an object's entries, if it exists. opaque gives the stand-in of an entry that is secret as a whole.
func (d *Data) Read(ctx context.Context, v *View, id flux.ID, optional bool, opaque func(key, value string) string) error {
	in, err := v.Input(ctx, id)
	if err != nil {
		return err
	}
	if in.Real == nil {
		return v.MadeLater(id, optional)
	}
	if len(v.Lookup(effect.MakersOf(id.Namespace, id.Name))) > 0 && v.Changed(id) == nil {
		v.markStale(id)
	}
	if d.Real == nil {
		d.Real, d.StandIns = flux.Inputs{}, flux.Inputs{}
	}
	entries, given := flux.Data(in.Real), flux.Data(in.StandIn)
	standIns := make(map[string]string, len(entries))
	for key, value := range entries {
		standIn, explained := given[key]
		if id.GroupKind == flux.SecretKind || !explained || standIn == standin.Text(value) {
			standIn = opaque(key, value)
		}
		if id.GroupKind == flux.SecretKind {
			v.Env.Ledger.AddSecrets(value)
		}
		standIns[key] = standIn
	}
	if d.Real[id], d.StandIns[id] = entries, standIns; in.Any() {
		d.MadeUp, d.Unknown = d.MadeUp.And(in.MadeUp), append(d.Unknown, id)
	}
	return nil
}

func (v *View) markStale(id flux.ID) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if !slices.Contains(v.staleInputs, id) {
		v.staleInputs = append(v.staleInputs, id)
	}
}

// MadeLater returns a lasting limit if an object that does not exist may be made once the change is applied.
func (v *View) MadeLater(id flux.ID, optional bool) error {
	switch makers := v.Lookup(effect.MakersOf(id.Namespace, id.Name)); {
	case len(makers) > 0 && makers[0].Action != result.Delete:
		return fault.Unverifiedf("%s does not exist yet, and a controller may make it from %s", id, makers[0].ID).
			Fix("Merge that object first, and check again.")
	case optional:
		return nil
	case v.Env.Mode.Bootstraps() && id.GroupKind == flux.SecretKind:
		return fault.Unverifiedf("%s is neither in the cluster nor in Git", id).Fix("Create it before Flux is bootstrapped, and check again.")
	case v.AnySupplier(v.MayComeFrom):
		return fault.Unverifiedf("%s does not exist yet, and may come from something that preflux could not render", id)
	default:
		return nil
	}
}
