package apply

import (
	"context"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"

	"github.com/preflux/preflux/kube/fact"
	"github.com/preflux/preflux/kube/internal/cluster"
	"github.com/preflux/preflux/kube/internal/cluster/crd"
	"github.com/preflux/preflux/kube/internal/cluster/dryrun"
	"github.com/preflux/preflux/kube/internal/cluster/live"
	"github.com/preflux/preflux/kube/internal/diff"
	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/result"
	"github.com/preflux/preflux/kube/internal/secrecy/redact"
)

// withoutServer judges an object that preflux may read and not dry-run, by its kind's schema alone.
// If there is none to be had, it returns the limit that denial stands for.
func (o *object) withoutServer(ctx context.Context, denial error) (dryrun.Result, error) {
	target := o.target
	target.ReadOnly = true
	if target.Schema == nil {
		var err error
		target.Schema, err = o.applier.shared.served.Do(ctx, servedKey{o.Host, o.Resource}, func() (*crd.Schema, error) {
			return servedSchema(ctx, o.applier.Cluster(), o.Resource)
		})
		if err != nil {
			return dryrun.Result{}, err
		}
	}
	if target.Schema == nil {
		return dryrun.Result{}, live.UnlessDenied(denial, o.Resource)
	}
	answer, err := o.method.Apply(ctx, target, o.Manifest, o.Live)
	if err != nil || answer.After == nil {
		return answer, err
	}
	if flux.BuiltIn(o.Resource.GroupVersionKind) != nil {
		// The server would fill its defaults in again, so only what Git no longer sets counts as removed.
		answer.Fields = slices.DeleteFunc(answer.Fields, func(field diff.Field) bool {
			if field.After != nil || slices.ContainsFunc(answer.Stripped, func(path diff.Path) bool { return path.Pointer() == field.Path.Pointer() }) {
				return false
			}
			_, declared := o.onBase(ctx, field.Path)
			return !declared
		})
	}
	if o.Live == nil || len(answer.Fields) > 0 {
		o.applier.Note(o.checkedBySchemaAlone(), nil)
	}
	return answer, nil
}

func (o *object) checkedBySchemaAlone() result.Note {
	note := result.Note{
		Kind: fact.NotVerified, Items: redact.Objects(o.ID), Place: o.applier.Verdict.Merge.Place(o.Manifest, ""),
		Detail: redact.Const("preflux's own role allows no dry run of the kind, so only its schema was checked"), Hint: redact.Const(live.WidenRole),
	}
	if o.Group == admissionv1.GroupName && strings.Contains(o.Kind, "AdmissionPolicy") {
		note.Detail = redact.Const("preflux may not dry-run admission policies, so only the schema was checked, and no CEL expression")
		note.Hint = redact.Const("To have the server check the rest, run `kubectl apply --dry-run=server` as an administrator.")
	}
	return note
}

type servedKey struct {
	host     string
	resource cluster.Resource
}

// servedSchema returns the schema of a kind that a cluster serves, or nil. It fails only on a temporary error.
func servedSchema(ctx context.Context, c *live.Cluster, resource cluster.Resource) (*crd.Schema, error) {
	definition, err := c.Get(ctx, flux.NewID(flux.CRDKind, "", resource.Name+"."+resource.Group))
	if fault.Is(err, fault.Temporary) && !cluster.Refusal(err) {
		return nil, err
	}
	if definition != nil {
		schema, _ := crd.Compile(definition, resource.Version) // One that cannot be used is as good as none.
		return schema, nil
	}
	document, err := c.Client.OpenAPI(ctx, resource.GroupVersion())
	if err != nil && !cluster.Refusal(err) {
		return nil, err
	}
	schema, _ := crd.CompilePublished(document, resource.GroupVersionKind, resource.Namespaced)
	return schema, nil
}
