package fresh

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/preflux/preflux/kube/fact"
	"github.com/preflux/preflux/kube/internal/diff"
	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/after"
	"github.com/preflux/preflux/kube/internal/plan/effect"
	"github.com/preflux/preflux/kube/internal/plan/result"
	"github.com/preflux/preflux/kube/internal/secrecy/redact"
)

var apiServer = flux.NewID(flux.ServiceKind, "default", "kubernetes")

// checkServices finds the APIServices and admission webhooks whose Service nothing provides.
func checkServices(ctx context.Context, c *after.Cluster) (findings []after.Finding, err error) {
	for v, e := range c.Declared() {
		if !slices.Contains(callers, e.GroupKind) || c.AnyUnrendered() {
			continue
		}
		for service, at := range servicesOf(e.Manifest.Real) {
			provider, provided, err := providerOf(ctx, c, v.Identity.Cluster, service)
			if fault.Is(err, fault.Temporary) {
				return findings, err
			}
			if err != nil || provided || provider != (flux.ID{}) || service == apiServer {
				continue
			}
			base, err := v.BaseOf(ctx, e)
			if err != nil {
				return findings, err
			}
			lens := e.Lens(base)
			findings = append(findings, after.Finding{Verdict: v, Effect: e, Note: result.Note{
				Kind:    fact.FreshServiceMissing,
				Subject: redact.Sprintf("%s/%s", lens.Value(at.To(diff.Step{Key: "namespace"}), service.Namespace), lens.Value(at.To(diff.Step{Key: "name"}), service.Name)),
				OnBase:  base != nil && servicesOf(base.Real)[service] != nil && !deletedByChange(c, e.Host, service),
			}})
		}
	}
	abandoned, err := checkDeletedServices(ctx, c)
	return append(findings, abandoned...), err
}

func deletedByChange(c *after.Cluster, host string, service flux.ID) bool {
	return slices.ContainsFunc(c.Changes(effect.On(effect.Key{Host: host, ID: service})), func(e *effect.Effect) bool { return e.Action == result.Delete && !e.Drift })
}

// callers are the kinds through which the API server calls a Service.
var callers = []schema.GroupKind{
	{Group: "apiregistration.k8s.io", Kind: "APIService"},
	{Group: "admissionregistration.k8s.io", Kind: "MutatingWebhookConfiguration"},
	{Group: "admissionregistration.k8s.io", Kind: "ValidatingWebhookConfiguration"},
}

// checkDeletedServices finds the callers of a deleted Service that no evaluated owner declares.
func checkDeletedServices(ctx context.Context, c *after.Cluster) (findings []after.Finding, err error) {
	for v, e := range c.Deleted() {
		if e.GroupKind != flux.ServiceKind || c.AnyUnrendered() {
			continue
		}
		for _, kind := range callers {
			objects, err := c.List(ctx, v.Identity.Cluster, kind, "")
			if fault.Is(err, fault.Temporary) {
				return findings, err
			}
			for _, object := range objects {
				key := effect.Key{Host: e.Host, ID: flux.IDOf(object)}
				if servicesOf(object)[e.ID] == nil || len(c.Overlay.Declared(key)) > 0 {
					continue
				}
				note := result.Note{
					Kind: fact.FreshServiceMissing, Object: result.ObjectOf(key.ID, "v1"),
					Subject: redact.Sprintf("%s/%s", redact.Namespace(e.ID), redact.Name(e.ID)), OnBase: e.Drift,
				}
				note.Object.Name = redact.LiveName(object)
				findings = append(findings, after.Finding{Verdict: v, Note: note})
			}
		}
	}
	return findings, nil
}

// servicesOf returns the Services that an object calls, each with the path of its reference.
func servicesOf(object *unstructured.Unstructured) map[flux.ID]diff.Path {
	services := map[flux.ID]diff.Path{}
	diff.Walk(object.Object, func(path diff.Path, leaf any) {
		last := len(path) - 1
		if name, ok := leaf.(string); ok && last > 0 && path[last].Key == "name" && path[last-1].Key == "service" {
			value, _ := path[:last].To(diff.Step{Key: "namespace"}).Get(object.Object)
			namespace, _ := value.(string)
			services[flux.NewID(flux.ServiceKind, namespace, name)] = path[:last]
		}
	})
	return services
}
