package apply

import (
	"cmp"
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

// bySchema judges the object by its kind's schema alone. If there is none to be had, it returns limit.
func (o *object) bySchema(ctx context.Context, limit error) (_ dryrun.Result, err error) {
	if err := o.passSchema(ctx); err != nil {
		return dryrun.Result{}, err
	}
	target := o.target
	if target.ReadOnly = true; target.Schema == nil {
		target.Schema, err = o.applier.shared.served.Do(ctx, servedKey{o.Host, o.Resource}, func() (*crd.Schema, error) {
			return servedSchema(ctx, o.applier.Cluster(), o.Resource)
		})
	}
	if err != nil || target.Schema == nil {
		return dryrun.Result{}, cmp.Or(err, limit)
	}
	return o.method.Apply(ctx, target, o.Manifest, o.Live)
}

// judgeUnread deals with an error in reading the live object. If that is a lasting limit, the manifest may still break its schema.
func (o *object) judgeUnread(ctx context.Context, limit error) error {
	o.unread = true
	switch {
	case !fault.Is(limit, fault.Unverified):
		return limit
	case o.stopsAtController(ctx):
		return nil
	case o.MadeUp():
		return limit
	}
	answer, err := o.bySchema(ctx, limit)
	if err != nil || answer.Refusal == nil || o.applier.refusesOnlyPreflux(answer.Refusal) {
		return cmp.Or(err, limit)
	}
	o.refusedBy(ctx, answer)
	return nil
}

// withoutServer judges an object that preflux may read and not dry-run. If that shows a change, it records why no more is known, unless why is zero.
func (o *object) withoutServer(ctx context.Context, why result.Note, limit error) (dryrun.Result, error) {
	answer, err := o.bySchema(ctx, limit)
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
	if why.Kind == fact.NotVerified && (o.Live == nil || len(answer.Fields) > 0) {
		why.Items, why.Place, why.OnBase = redact.Objects(o.ID), o.applier.Verdict.Merge.Place(o.Manifest, ""), !o.altered(ctx)
		o.applier.Note(why, nil)
	}
	return answer, nil
}

// dryRunDenied returns the note on a kind that preflux's own role lets it only read.
func (o *object) dryRunDenied() result.Note {
	note := result.Note{
		Kind:   fact.NotVerified,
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
