// Package portnames finds the Services and probes that name a port which no container has. A number needs no declaration.
package portnames

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/preflux/preflux/kube/fact"
	"github.com/preflux/preflux/kube/internal/cluster/workload"
	"github.com/preflux/preflux/kube/internal/diff"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/after"
	"github.com/preflux/preflux/kube/internal/plan/result"
	"github.com/preflux/preflux/kube/internal/secrecy/redact"
)

// Check is an [after.Check].
var Check = after.Each(check, append(slices.Clip(workload.Lasting), flux.ServiceKind)...)

func check(ctx context.Context, c after.Change) ([]after.Finding, error) {
	if c.Object == nil || c.SecretiveAnywhere("ports", "port", "selector") {
		return nil, nil
	}
	if c.GroupKind == flux.ServiceKind {
		if !c.Touches("spec", "ports") && !c.Touches("spec", "selector") {
			return nil, nil
		}
		return ofService(ctx, c, c.Object)
	}
	findings := ofProbes(c)
	if !slices.ContainsFunc(namesOf(c.Live), func(name string) bool { return !slices.Contains(namesOf(c.Object), name) }) {
		return findings, nil
	}
	services, err := c.With.List(ctx, flux.ServiceKind, c.Namespace)
	for _, service := range services {
		if selects(service, c.Object) && metav1.GetControllerOf(service) == nil {
			found, err := ofService(ctx, c, service)
			if findings = append(findings, found...); err != nil {
				return nil, err
			}
		}
	}
	return findings, err
}

// ofService reports the target ports of a Service that none of the workloads that it selects has.
func ofService(ctx context.Context, c after.Change, service *unstructured.Unstructured) (findings []after.Finding, _ error) {
	id := flux.IDOf(service)
	for at, target := range diff.Each(service.Object, "spec", "ports", "targetPort") {
		name, isName := target.(string)
		if !isName {
			continue
		}
		worse, err := c.Worsens(func(on after.Reader) (bool, error) { return lacks(ctx, on, id, name) })
		if err != nil {
			return nil, err
		}
		if !worse || c.With.AnyUnrendered() {
			continue
		}
		note := result.Note{Kind: fact.TargetPortMissing, Other: redact.LiveObject(service), Subject: c.Value(at, name)}
		if c.ID != id { // The name is then one that the workload had.
			at, note.Subject = nil, formerName(c, name)
		}
		finding := c.Finding(note, at)
		finding.Key = fmt.Sprint(c.Host, id, name)
		findings = append(findings, finding)
	}
	return findings, nil
}

func formerName(c after.Change, name string) redact.Text {
	for at, value := range diff.Each(c.Live.Object, "spec", "template", "spec", "containers", "ports", "name") {
		if value == name {
			return c.Value(at, name)
		}
	}
	return redact.Text{}
}

// lacks reports whether a Service asks for a named port, and selects workloads of which none has it.
func lacks(ctx context.Context, on after.Reader, id flux.ID, name string) (bool, error) {
	objects, err := on.ListAll(ctx, id.Namespace, append(slices.Clip(workload.Lasting), flux.ServiceKind)...)
	i := slices.IndexFunc(objects, func(object *unstructured.Unstructured) bool { return flux.IDOf(object) == id })
	if err != nil || i < 0 {
		return false, err
	}
	service := objects[i]
	asks := slices.ContainsFunc(after.As[corev1.Service](service).Spec.Ports, func(port corev1.ServicePort) bool { return port.TargetPort.StrVal == name })
	selected := slices.DeleteFunc(objects, func(object *unstructured.Unstructured) bool { return !selects(service, object) })
	return asks && len(selected) > 0 && !slices.ContainsFunc(selected, func(object *unstructured.Unstructured) bool { return slices.Contains(namesOf(object), name) }), nil
}

func selects(service, object *unstructured.Unstructured) bool {
	selector, _, _ := unstructured.NestedStringMap(service.Object, "spec", "selector")
	return len(selector) > 0 && workload.SelectedBy(object, &metav1.LabelSelector{MatchLabels: selector})
}

// namesOf returns the names of the ports of a workload, which may be nil.
func namesOf(object *unstructured.Unstructured) (names []string) {
	for _, container := range workload.Containers(&cmp.Or(workload.Template(object), &corev1.PodTemplateSpec{}).Spec) {
		for _, port := range container.Ports {
			names = append(names, port.Name)
		}
	}
	return names
}

// ofProbes reports the probes that newly name a port which their own container lacks.
func ofProbes(c after.Change) (findings []after.Finding) {
	before := brokenProbes(c.Live)
	for pointer, probe := range brokenProbes(c.Object) {
		if c.Audit || before[pointer].port != probe.port {
			findings = append(findings, c.Finding(result.Note{Kind: fact.ProbePortMissing, Subject: c.Value(probe.at, probe.port)}, probe.at))
		}
	}
	return findings
}

type probe struct {
	at   diff.Path
	port string
}

func brokenProbes(object *unstructured.Unstructured) map[string]probe {
	broken := map[string]probe{}
	for root, container := range diff.Each(cmp.Or(object, &unstructured.Unstructured{}).Object, "spec", "template", "spec", "containers") {
		var names []any
		for _, name := range diff.Each(container, "ports", "name") {
			names = append(names, name)
		}
		for _, kind := range []string{"startupProbe", "readinessProbe", "livenessProbe"} {
			for _, action := range []string{"httpGet", "tcpSocket"} {
				at := diff.Keys(kind, action, "port")
				value, _ := at.Get(container)
				if name, isName := value.(string); isName && !slices.Contains(names, value) {
					at = slices.Concat(root, at)
					broken[at.Named()] = probe{at, name}
				}
			}
		}
	}
	return broken
}
