package apply

import (
	"context"
	"maps"
	"regexp"
	"slices"

	"github.com/preflux/preflux/kube/internal/cluster/dryrun"
	"github.com/preflux/preflux/kube/internal/diff"
	"github.com/preflux/preflux/kube/internal/flux"
)

var unknownField = regexp.MustCompile(`^unknown field "(.+)"$`)

// noteDroppedByServer records the fields that the server drops with a mere warning, as it does in Helm's client-side apply.
func (o *object) noteDroppedByServer(ctx context.Context, answer dryrun.Result) {
	dropped := map[string]bool{}
	for _, warning := range answer.Warnings {
		if match := unknownField.FindStringSubmatch(warning); match != nil {
			dropped[match[1]] = true
		}
	}
	if len(dropped) == 0 {
		return
	}
	unknowns := flux.Dropped(o.Manifest.Real, answer.After)
	if flux.BuiltIn(o.Resource.GroupVersionKind) == nil {
		diff.Walk(o.Manifest.Real.Object, func(path diff.Path, _ any) {
			for end := range path {
				if field := slices.Clone(path[:end+1]); dropped[field.String()] {
					delete(dropped, field.String())
					unknowns = append(unknowns, flux.Unknown{Path: field, Known: o.fieldsInSchema(ctx, field[:end])})
				}
			}
		})
	}
	for _, unknown := range unknowns {
		_, old := o.onBase(ctx, unknown.Path)
		o.noteDropped(ctx, unknown, old)
	}
}

// fieldsInSchema returns the fields that the live CRD allows under a path, as far as it can be read.
func (o *object) fieldsInSchema(ctx context.Context, path diff.Path) []string {
	definition, _ := o.applier.Cluster().Get(ctx, flux.NewID(flux.CRDKind, "", o.Resource.Name+"."+o.Group)) // The note can do without them.
	if definition == nil {
		return nil
	}
	at := append(diff.Keys("spec", "versions").To(diff.Step{InList: true, Name: o.Resource.Version}), diff.Keys("schema", "openAPIV3Schema")...)
	for _, step := range path {
		if step.InList {
			at = append(at, diff.Keys("items")...)
		} else {
			at = append(at, diff.Keys("properties", step.Key)...)
		}
	}
	properties, _ := at.To(diff.Step{Key: "properties"}).Get(definition.Object)
	fields, _ := properties.(map[string]any)
	return slices.Sorted(maps.Keys(fields))
}
