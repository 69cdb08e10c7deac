package apply

import (
	"context"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/preflux/preflux/kube/fact"
	"github.com/preflux/preflux/kube/internal/cluster/dryrun"
	"github.com/preflux/preflux/kube/internal/cluster/takeover"
	"github.com/preflux/preflux/kube/internal/diff"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/result"
	"github.com/preflux/preflux/kube/internal/secrecy/redact"
)

// noteTakeover records what happens to the fields that others set on the live object.
func (o *object) noteTakeover(ctx context.Context, answer dryrun.Result) {
	labels := o.Live.GetLabels()
	switch former := flux.OwnerIn(labels); {
	case flux.Labelled(labels, o.Owner.GroupKind) == o.Owner:
		o.noteHandEdits(ctx, answer.After)
	case o.applier.View.Env.Flux.Owners[former] == nil && o.Action != result.NoAction:
		o.noteAdoption(ctx, answer.Stripped)
	}
}

func (o *object) noteAdoption(ctx context.Context, stripped []diff.Path) {
	desired := o.Manifest.Real
	var overridden []diff.Path
	changes := false
	for _, field := range o.Fields {
		changes = changes || !field.Path.Under("metadata") || !strings.HasPrefix(field.Path[len(field.Path)-1].Key, flux.MarkerPrefix)
		if field.Before != nil && field.After != nil {
			overridden = append(overridden, field.Path)
		}
	}
	note := o.noteOnPaths(ctx, fact.Adopted, overridden)
	note.Subject = redact.Foreign(strings.Join(takeover.Managers(o.Live), ", "))
	switch {
	case !changes:
		note.Case = fact.Unchanged
	case flux.Merge.On(desired) && flux.NoPrune.On(desired):
		note.Case = fact.Tuned
	}
	o.note(note)
	if len(stripped) > 0 {
		o.note(o.noteOnPaths(ctx, fact.AdoptionStrips, stripped))
	}
	system := strings.HasPrefix(o.Namespace, "kube-") || o.GroupKind == flux.NamespaceKind && strings.HasPrefix(o.Name, "kube-")
	if system && o.applier.Traits.Prunes && !flux.KindOf(o.Owner.GroupKind).NoPrune.On(desired, o.Live) {
		o.note(result.Note{Kind: fact.AdoptionUnprotected})
	}
}

func (o *object) noteOnPaths(ctx context.Context, kind fact.Kind, paths []diff.Path) result.Note {
	return result.Note{Kind: kind, Items: o.lens(ctx).Paths(paths), Listing: result.Distinct}
}

func (o *object) noteHandEdits(ctx context.Context, applied *unstructured.Unstructured) {
	type fate struct {
		kind     fact.Kind
		declared bool
	}
	edits := map[fate][]diff.Path{}
	content := dryrun.Content(o.Live)
	for _, pointer := range takeover.Edits(o.Live) {
		path, found := diff.Resolve(content, pointer)
		if !found || strings.HasPrefix(path[len(path)-1].Key, "reconcile.fluxcd.io/") { // A request to reconcile is spent at once.
			continue
		}
		was, _ := path.Get(content)
		is, stays := path.Get(applied.Object)
		wanted, declared := path.Get(o.Manifest.Real.Object)
		var f fate
		switch {
		case !stays:
			f.kind = fact.HandEditRemoved
		case !reflect.DeepEqual(was, is):
			if onBase, _ := o.onBase(ctx, path); reflect.DeepEqual(onBase, was) {
				continue // Git had that value too.
			}
			f.kind = fact.HandEditReverted
		case o.applier.Traits.RevertsHandEdits || reflect.DeepEqual(wanted, is) || o.isNoEdit(path):
			continue
		default:
			f = fate{fact.HandEditStays, declared}
		}
		edits[f] = append(edits[f], path)
	}
	for f, paths := range edits {
		note := o.noteOnPaths(ctx, f.kind, paths)
		if f.declared {
			note.Case = fact.AlsoDeclared
		}
		o.note(note)
	}
}

// isNoEdit reports whether a field that kubectl owns is not worth telling of: the
// mark of a rollout restart, or part of an object that kubectl made before it was adopted.
func (o *object) isNoEdit(path diff.Path) bool {
	if path[len(path)-1].Key == "kubectl.kubernetes.io/restartedAt" {
		return true
	}
	madeByKubectl := slices.Contains(takeover.Managers(o.Live), "kubectl-create") || o.Live.GetAnnotations()[dryrun.LastApplied] != ""
	return madeByKubectl && o.GroupKind != flux.ConfigMapKind && o.GroupKind != flux.SecretKind
}
