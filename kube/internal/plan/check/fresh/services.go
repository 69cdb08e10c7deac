package fresh

import (
	"context"

	"github.com/preflux/preflux/kube/internal/diff"
	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/after"
	"github.com/preflux/preflux/kube/internal/plan/build"
	"github.com/preflux/preflux/kube/internal/plan/result"
	"github.com/preflux/preflux/kube/internal/secrecy/redact"
)

var apiServer = flux.NewID(flux.ServiceKind, "default", "kubernetes")

// checkServices finds the APIServices and admission webhooks whose Service nothing provides.
func checkServices(ctx context.Context, c *after.Cluster) (findings []after.Finding, err error) {
	for v, e := range c.Declared() {
		if e.Group != "apiregistration.k8s.io" && e.Group != "admissionregistration.k8s.io" || c.AnyUnrendered() {
			continue
		}
		for service, at := range servicesOf(e.Manifest) {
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
				Kind:    result.FreshServiceMissing,
				Subject: redact.Sprintf("%s/%s", lens.Value(at.To(diff.Step{Key: "namespace"}), service.Namespace), lens.Value(at.To(diff.Step{Key: "name"}), service.Name)),
				Old:     c.Env.Mode.IsOld(base != nil && servicesOf(base)[service] != nil),
			}})
		}
	}
	return findings, nil
}

// servicesOf returns the Services that a manifest calls, each with the path of its reference.
func servicesOf(m *build.Manifest) map[flux.ID]diff.Path {
	services := map[flux.ID]diff.Path{}
	diff.Walk(m.Real.Object, func(path diff.Path, leaf any) {
		last := len(path) - 1
		if name, ok := leaf.(string); ok && last > 0 && path[last].Key == "name" && path[last-1].Key == "service" {
			value, _ := path[:last].To(diff.Step{Key: "namespace"}).Get(m.Real.Object)
			namespace, _ := value.(string)
			services[flux.NewID(flux.ServiceKind, namespace, name)] = path[:last]
		}
	})
	return services
}
