package kube

import (
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/preflux/preflux/kube/internal/cluster/dryrun"
	"github.com/preflux/preflux/kube/internal/cluster/takeover"
	"github.com/preflux/preflux/kube/internal/diff"
	"github.com/preflux/preflux/kube/internal/flux"
)

// noteTakeover records what happens to the fields that others set on a live object.
func (e *evaluation) noteTakeover(ef *effect, live *unstructured.Unstructured, result dryrun.Result) {
	former := flux.OwnerIn(live.GetLabels())
	switch {
	case former == e.owner.ID || flux.Labelled(live.GetLabels(), e.owner.ID.GroupKind) == e.owner.ID:
		e.noteHandEdits(ef, live, result.After)
	case e.owners[former] == nil && ef.action != "":
		e.noteAdoption(ef, live, result)
	}
}

func (e *evaluation) noteAdoption(ef *effect, live *unstructured.Unstructured, result dryrun.Result) {
	desired := ef.manifest.Real
	var overridden []diff.Path
	changes := false
	for _, field := range ef.fields {
		changes = changes || !field.Path.Under("metadata") || !strings.HasPrefix(field.Path[len(field.Path)-1].Key, flux.MarkerPrefix)
		if field.Before != nil && field.After != nil {
			overridden = append(overridden, field.Path)
		}
	}
	fact := Fact{Kind: Adopted, Subject: strings.Join(takeover.Managers(live), ", "), Items: e.paths(ef, overridden), Other: "changed"}
	if !changes {
		fact.Other = "unchanged"
	} else if flux.Merge.On(desired) && flux.NoPrune.On(desired) {
		fact.Other = "tuned"
	}
	e.note(fact, ef)
	if len(result.Stripped) > 0 {
		e.note(Fact{Kind: AdoptionStrips, Items: e.paths(ef, result.Stripped)}, ef)
	}
	system := strings.HasPrefix(ef.Namespace, "kube-") || ef.GroupKind == flux.NamespaceKind && strings.HasPrefix(ef.Name, "kube-")
	if system && e.prunes && !flux.NoPrune.On(desired, live) {
		e.note(Fact{Kind: AdoptionUnprotected}, ef)
	}
}

func (e *evaluation) noteHandEdits(ef *effect, live, after *unstructured.Unstructured) {
	type fate struct {
		kind    FactKind
		subject string
	}
	edits := map[fate][]diff.Path{}
	content := dryrun.Content(live)
	for _, pointer := range takeover.Edits(live) {
		path, found := diff.Resolve(content, pointer)
		if !found {
			continue
		}
		was, _ := path.Get(content)
		is, stays := path.Get(after.Object)
		wanted, declared := path.Get(ef.manifest.Real.Object)
		var f fate
		switch {
		case !stays:
			f.kind = HandEditRemoved
		case !reflect.DeepEqual(was, is) && !e.baseSays(ef, path, was):
			f.kind = HandEditReverted
		case e.owner.ID.GroupKind != flux.HelmReleaseKind || reflect.DeepEqual(wanted, is) || !reflect.DeepEqual(was, is) || e.helmMayKeep(ef, live, path):
			continue
		case declared:
			f = fate{HandEditStays, "declared"}
		default:
			f.kind = HandEditStays
		}
		edits[f] = append(edits[f], path)
	}
	for f, paths := range edits {
		e.note(Fact{Kind: f.kind, Subject: f.subject, Items: e.paths(ef, paths)}, ef)
	}
}

// baseSays reports whether the base declares a value too, so that changing it undoes no hand edit.
func (e *evaluation) baseSays(ef *effect, path diff.Path, value any) bool {
	base := e.baseOf(ef)
	if base == nil {
		return false
	}
	declared, _ := path.Get(base.Real.Object)
	return reflect.DeepEqual(declared, value)
}

// helmMayKeep reports whether a field that kubectl owns is no edit worth telling:
// the mark of a rollout restart, or part of an object that kubectl made before Helm adopted it.
func (e *evaluation) helmMayKeep(ef *effect, live *unstructured.Unstructured, path diff.Path) bool {
	if path[len(path)-1].Key == "kubectl.kubernetes.io/restartedAt" {
		return true
	}
	madeByKubectl := slices.Contains(takeover.Managers(live), "kubectl-create") || live.GetAnnotations()[dryrun.LastApplied] != ""
	return madeByKubectl && ef.Kind != flux.ConfigMapKind.Kind && ef.Kind != flux.SecretKind.Kind
}
