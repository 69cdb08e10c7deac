package live

import (
	"context"

	"github.com/preflux/preflux/kube/internal/flux"
)

// Flux is Flux as a cluster has it now. It is not modified.
type Flux struct {
	// Local is the cluster that Flux runs in.
	Local  *Cluster
	Owners map[flux.ID]*flux.Owner
	// Controllers holds those that were found, by name.
	Controllers map[string]flux.Controller
	// Sources holds the sources that have an address.
	Sources map[flux.ID]*Source
}

// Prefetch starts to read objects, and what the sources among them need, so that
// reading them in turn takes one round trip. Whoever reads them meets the errors.
func (f *Flux) Prefetch(ctx context.Context, ids ...flux.ID) {
	for _, id := range ids {
		f.Local.Prefetch(ctx, id)
		if s := f.Sources[id]; s != nil {
			f.Local.Prefetch(ctx, s.Needs...)
		}
	}
}

// OwnersOfRead returns the owners of the objects that the plan has read so far, with repeats.
func (f *Flux) OwnersOfRead() (owners []flux.ID) {
	for _, object := range f.Local.objects.Values() {
		if object != nil {
			owners = append(owners, flux.OwnerIn(object.GetLabels()))
		}
	}
	return owners
}
