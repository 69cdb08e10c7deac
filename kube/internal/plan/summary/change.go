package summary

import (
	"cmp"
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/preflux/preflux/kube/internal/cluster/crd"
	"github.com/preflux/preflux/kube/internal/cluster/dryrun"
	"github.com/preflux/preflux/kube/internal/cluster/workload"
	"github.com/preflux/preflux/kube/internal/diff"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/effect"
	"github.com/preflux/preflux/kube/internal/plan/notable"
	"github.com/preflux/preflux/kube/internal/plan/result"
	"github.com/preflux/preflux/kube/internal/secrecy/redact"
)

// changeOf describes an effect that has an action. Without the base, it shows no values.
func changeOf(ctx context.Context, v *effect.Verdict, e *effect.Effect) (result.Change, error) {
	change := result.Change{
		Owner: redact.Object(e.Owner), Object: result.ObjectOf(e.ID, e.Resource.Version),
		Action: e.Action, Drift: e.Drift, Verified: e.Verified, Restarts: restarts(ctx, v, e), Place: v.Merge.Place(e.Manifest, ""),
	}
	if id := v.Identity.KubeConfig; e.Host != "" && e.Host == v.Identity.Cluster.Host {
		change.Remote = redact.Sprintf("%s/%s", redact.Namespace(id), redact.Reference(id.Name))
	}
	if e.Action == result.Update && e.Manifest == nil { // Only its CRD changes.
		change.Fields = fieldsOf(e.Fields, e.Lens(nil))
		return change, nil
	}
	gone := e.Action == result.Delete || e.Manifest == nil
	if e.GroupKind == flux.SecretKind || gone && !notable.Reads(e.GroupKind) {
		return change, nil
	}
	base, err := v.BaseOf(ctx, e)
	if err != nil {
		return change, err
	}
	lens := e.Lens(base)
	if notable.Reads(e.GroupKind) {
		change.Before, change.After = whole(lens, e.Live), whole(lens, e.After.Real)
		change.OptOut = v.Complete(result.Note{}, e).OptOut
	}
	if gone {
		return change, nil
	}
	if e.GroupKind == flux.CRDKind && !lens.Tainted() {
		change.Summary = redact.Each(definitionSummary(e), redact.Foreign)
	}
	if e.Action == result.Create && change.Summary == nil {
		change.Manifest = lens.JSON(nil, withoutEmpty(dryrun.Content(e.Manifest.Real)))
		change.Edits = editsOf(e, cmp.Or(base, forerunner(ctx, v, e)))
	}
	change.Fields = fieldsOf(e.Fields, lens)
	return change, nil
}

func fieldsOf(changed []diff.Field, lens redact.Lens) (fields []result.Field) {
	for _, field := range changed {
		fields = append(fields, result.Field{
			Pointer: lens.Pointer(field.Path), Name: lens.NamedPath(field.Path), Volatile: lens.Volatile(field.Path, field.After),
			Before: lens.JSON(field.Path, field.Before), After: lens.JSON(field.Path, field.After),
		})
	}
	return fields
}

func restarts(ctx context.Context, v *effect.Verdict, e *effect.Effect) bool {
	switch {
	case e.Live != nil && e.Action == result.Recreate: // It may come back just as it was.
		return workload.RestartsOnRecreate(e.Live, cmp.Or(e.After.Real, e.Live))
	case e.Live == nil || e.After.Real == nil:
		return false
	default:
		returning, _ := v.Identity.Cluster.Returning(ctx, e.Live, e.After.Real) // Without an answer, all Pods count as replaced.
		return workload.RestartsOnUpdate(e.Live, e.After.Real, e.Fields) && (returning == 0 || returning < workload.Running(e.Live))
	}
}

func whole(lens redact.Lens, object *unstructured.Unstructured) redact.Text {
	if object == nil {
		return redact.Text{}
	}
	return lens.JSON(nil, dryrun.Content(object))
}

func definitionSummary(e *effect.Effect) []string {
	switch {
	case e.Action == result.Create:
		return crd.Summary(nil, e.Manifest.Real)
	case e.Live != nil && e.After.Real != nil:
		return crd.Summary(e.Live, e.After.Real)
	default:
		return nil
	}
}

// withoutEmpty returns fields without the nulls, empty structs and zero ports that normalising adds.
func withoutEmpty(value any) any {
	switch v := value.(type) {
	case map[string]any:
		kept := make(map[string]any, len(v))
		for key, child := range v {
			fields, isMap := child.(map[string]any)
			emptyStruct := isMap && len(fields) == 0 && slices.Contains([]string{"metadata", "resources", "spec", "status", "strategy", "updateStrategy"}, key)
			if child != nil && !emptyStruct && (key != "targetPort" || child != int64(0)) {
				kept[key] = withoutEmpty(child)
			}
		}
		return kept
	case []any:
		kept := make([]any, len(v))
		for i, child := range v {
			kept[i] = withoutEmpty(child)
		}
		return kept
	default:
		return value
	}
}
