package kustomize

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	fluxapi "github.com/fluxcd/pkg/apis/kustomize"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/kustomize/api/resource"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/openapi"
	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/preflux/preflux/kube/internal/render/job"
	"github.com/preflux/preflux/kube/internal/render/locate"
)

// A suspect is a list in a merge patch that may replace the list of an object without a schema.
type suspect struct {
	list
	file string
	line int
	// snapshot is the top-level key under which the second build keeps what the patch met.
	snapshot string
}

// patchDrops notes the merge patches that replace a list which they seem meant to
// merge into. Where there are suspects, it builds once more, with a JSON patch
// before each that copies what it is about to change.
func (b *build) patchDrops(objects []job.Object) []job.Note {
	var exposed []*unstructured.Unstructured
	var suspects []suspect
	for _, l := range b.layers {
		if l.spec == nil || len(l.spec.Patches)+len(l.spec.PatchesStrategicMerge) == 0 { //nolint:staticcheck // Kustomize still reads it.
			continue
		}
		probe, before := *l.spec, len(suspects)
		probe.Patches, probe.PatchesStrategicMerge = nil, nil //nolint:staticcheck // As above.
		for _, patch := range mergePatchesFirst(l.spec) {
			for _, doc := range b.documentsOf(l, patch) {
				content, _ := doc.Map() // What cannot be read has no lists.
				for _, found := range listsIn(content, nil) {
					if exposed == nil {
						exposed = withoutSchema(objects)
					}
					target := targetOf(patch, doc)
					if !slices.ContainsFunc(exposed, func(u *unstructured.Unstructured) bool { return mayHit(target, found, u) }) {
						continue
					}
					s := suspect{list: found, snapshot: fmt.Sprint("preflux-snapshot-", len(suspects))}
					s.file, s.line = b.placeOfPatch(l, patch, doc, found)
					suspects = append(suspects, s)
					probe.Patches = append(probe.Patches, types.Patch{
						Target: target, Patch: fmt.Sprintf(`[{"op": "copy", "from": %q, "path": %q}]`, "/"+found.path[0], "/"+s.snapshot),
					})
				}
			}
			probe.Patches = append(probe.Patches, patch)
		}
		if len(suspects) > before && b.files.writeJSON(l.file, probe) != nil {
			return nil
		}
	}
	if len(suspects) == 0 {
		return nil
	}
	probed, err := b.kustomize()
	if err != nil {
		return nil
	}
	var notes []job.Note
	for _, res := range probed.Resources() {
		notes = append(notes, dropsIn(res, suspects)...)
	}
	return notes
}

// mergePatchesFirst returns a kustomization's patches in the order that they apply.
func mergePatchesFirst(k *types.Kustomization) []types.Patch {
	var patches []types.Patch
	for _, patch := range k.PatchesStrategicMerge { //nolint:staticcheck // Kustomize still reads it.
		if text := string(patch); isManifest([]byte(text)) {
			patches = append(patches, types.Patch{Patch: text})
		} else {
			patches = append(patches, types.Patch{Path: text})
		}
	}
	return append(patches, k.Patches...)
}

// documentsOf returns the documents of a merge patch, and none for a JSON patch.
func (b *build) documentsOf(l *layer, patch types.Patch) []*resource.Resource {
	text := []byte(patch.Patch)
	if p, inside := l.dir.join(patch.Path); patch.Path != "" && inside {
		text = b.files.entry(p).Data
	}
	documents, _ := resources.SliceFromBytes(text) // It refuses a JSON patch.
	return documents
}

func targetOf(patch types.Patch, doc *resource.Resource) *types.Selector {
	if patch.Target != nil {
		return patch.Target
	}
	id := doc.OrgId()
	id.Name, id.Namespace = regexp.QuoteMeta(id.Name), regexp.QuoteMeta(id.Namespace)
	return &types.Selector{ResId: id}
}

func mayHit(target *types.Selector, l list, u *unstructured.Unstructured) bool {
	fits, _ := regexp.MatchString("^(?:"+target.Kind+")$", u.GetKind()) // Kustomize has accepted the pattern.
	return (fits || target.Kind == "") && itemsAt(u.Object, l.path) != nil
}

func hasSchema(apiVersion, kind string) bool {
	return openapi.SchemaForResourceType(kyaml.TypeMeta{APIVersion: apiVersion, Kind: kind}) != nil
}

// withoutSchema returns the objects whose lists kustomize cannot merge. It is never nil.
func withoutSchema(objects []job.Object) []*unstructured.Unstructured {
	found := []*unstructured.Unstructured{}
	for _, o := range objects {
		u := new(unstructured.Unstructured)
		if u.UnmarshalJSON(o.JSON) == nil && !hasSchema(u.GetAPIVersion(), u.GetKind()) {
			found = append(found, u)
		}
	}
	return found
}

func (b *build) placeOfPatch(l *layer, patch types.Patch, doc *resource.Resource, found list) (file string, line int) {
	if p, inside := l.dir.join(patch.Path); patch.Path != "" && inside && p.tree == 0 {
		return p.path, locate.Line(b.files.entries[p].Data, doc.GetKind(), doc.GetName(), strings.Join(found.path, "."))
	}
	if l == b.top && slices.ContainsFunc(b.job.Spec.Patches, func(p fluxapi.Patch) bool { return p.Patch == patch.Patch }) {
		return "", 0
	}
	placed := b.in(l, found.path[len(found.path)-1]+":", errInvalid)
	return placed.File, placed.Line
}

// dropsIn compares the snapshots in an object of the second build with what became of them.
func dropsIn(res *resource.Resource, suspects []suspect) []job.Note {
	if hasSchema(res.GetApiVersion(), res.GetKind()) {
		return nil
	}
	content, err := res.Map()
	if err != nil {
		return nil
	}
	var notes []job.Note
	for _, s := range suspects {
		before := itemsAt(content, append([]string{s.snapshot}, s.path[1:]...))
		if !s.meantToMerge(before) {
			continue
		}
		subject := strings.Join(s.path, ".")
		if lost := appendLost(nil, subject, before, itemsAt(content, s.path)); len(lost) > 0 {
			notes = append(notes, job.Note{Kind: job.PatchDrops, File: s.file, Line: s.line, Subject: subject, Object: writtenID(res), Items: lost})
		}
	}
	return notes
}
