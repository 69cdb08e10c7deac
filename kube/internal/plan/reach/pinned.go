package reach

import (
	"context"

	"github.com/preflux/preflux/kube/fact"
	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/overlay"
	"github.com/preflux/preflux/kube/internal/plan/result"
	"github.com/preflux/preflux/kube/internal/plan/view"
	"github.com/preflux/preflux/kube/internal/secrecy/redact"
)

// A pin keeps a changed file from an owner.
type pin struct{ file, ref string }

// Pinned returns a note for each owner that was not evaluated, and would be reached if its source followed the branch.
func (f *Finder) Pinned(ctx context.Context, o *overlay.Overlay, evaluated func(flux.ID) bool) ([]result.Note, error) {
	var notes []result.Note
	for id, pinned := range f.pinned {
		if evaluated(id) || o.Owner(id) == nil {
			continue
		}
		// A secret may have made the ref, or the owner's reference to the source.
		v, sourceID := view.New(f.env, o, view.Merge, id), o.Owner(id).Source
		_, _ = v.Resolver().Relate(ctx, sourceID) // It has answered before.
		if _, err := v.Input(ctx, id); fault.Is(err, fault.Temporary) {
			return nil, err
		}
		if err := v.TraceSources(ctx); err != nil {
			return nil, err
		}
		notes = append(notes, result.Note{
			Kind: fact.SourcePinned, Owner: redact.Object(id), Other: redact.Object(sourceID),
			Subject: redact.Foreign(pinned.ref), Place: result.At(pinned.file, 1),
		})
	}
	return notes, nil
}
