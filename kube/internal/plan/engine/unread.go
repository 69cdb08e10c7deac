package engine

import (
	"context"
	"slices"

	"github.com/preflux/preflux/kube/fact"
	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/plan/reach"
	"github.com/preflux/preflux/kube/internal/plan/result"
	"github.com/preflux/preflux/kube/internal/plan/view"
	"github.com/preflux/preflux/kube/internal/secrecy/redact"
)

// unreadNotes tells of the changed manifests that no cluster reads, and of the kustomizations among those that break.
func (e *Engine) unreadNotes(ctx context.Context, revisions *view.Revisions, byCluster [][]string) []result.Note {
	unread := slices.DeleteFunc(slices.Clone(revisions.Changed), func(name string) bool {
		return slices.ContainsFunc(byCluster, func(unread []string) bool { return !slices.Contains(unread, name) })
	})
	if len(unread) == 0 {
		return nil
	}
	notes := []result.Note{{Kind: fact.FilesUnread, Items: redact.Each(unread, redact.Reference)}}
	for _, dir := range reach.Folders(revisions.Merge, unread) {
		// One that does not build by itself on the base may need its Kustomization's spec.
		broken := e.kustomizations.BuildAlone(ctx, revisions.Merge, dir)
		if fault.Is(broken, fault.Failed) && revisions.Base.ID(dir) != "" && e.kustomizations.BuildAlone(ctx, revisions.Base, dir) == nil {
			note := result.NoteOf(fault.Of(broken))
			note.Kind, note.Subject = fact.UnreadBroken, redact.Reference(dir)
			notes = append(notes, note)
		}
	}
	return notes
}
