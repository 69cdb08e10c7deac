// Package refs knows the fields in which workloads, Ingresses and routes name the objects that they need.
package refs

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/preflux/preflux/kube/internal/cluster/workload"
	"github.com/preflux/preflux/kube/internal/diff"
	"github.com/preflux/preflux/kube/internal/flux"
)

const gatewayGroup = "gateway.networking.k8s.io"

// GatewayKind is the kind of Gateway API's Gateways.
var GatewayKind = schema.GroupKind{Group: gatewayGroup, Kind: "Gateway"}

var (
	routeKinds = []schema.GroupKind{
		{Group: gatewayGroup, Kind: "HTTPRoute"}, {Group: gatewayGroup, Kind: "GRPCRoute"}, {Group: gatewayGroup, Kind: "TLSRoute"},
		{Group: gatewayGroup, Kind: "TCPRoute"}, {Group: gatewayGroup, Kind: "UDPRoute"},
	}
	// lastingWorkloads make Pods for as long as they exist.
	lastingWorkloads = []schema.GroupKind{workload.Deployment, workload.StatefulSet, workload.DaemonSet, workload.CronJob}
)

// A Reference is an object that another needs.
type Reference struct {
	Target flux.ID
	// Path leads to the target's name, and NamespacePath, if set, to its namespace.
	Path, NamespacePath diff.Path
	// Part, unless it is nil, is what the target must have: a key, or the name or the number of a port or a listener.
	Part     any
	PartPath diff.Path
	// Pulls is set for a pull secret, without which a Pod still starts if the registry lets it.
	Pulls bool
}

// Same reports whether two references need the same thing.
func (r Reference) Same(other Reference) bool {
	return r.Target == other.Target && r.Part == other.Part
}

// Users returns the kinds that may name an object of a kind: those that must be in its namespace, and those that may be in any.
func Users(kind schema.GroupKind) (local, everywhere []schema.GroupKind) {
	switch kind {
	case flux.SecretKind, flux.ConfigMapKind, flux.ClaimKind:
		return lastingWorkloads, nil
	case flux.ServiceKind:
		return []schema.GroupKind{flux.IngressKind}, routeKinds
	case GatewayKind:
		return nil, routeKinds
	default:
		return nil, nil
	}
}

// Of returns the references of an object, which may be nil, without the optional ones.
func Of(object *unstructured.Unstructured) []Reference {
	if object == nil {
		return nil
	}
	kind := object.GroupVersionKind().GroupKind()
	root := field{value: object.Object, namespace: object.GetNamespace()}
	switch template, isWorkload := workload.TemplatePath(kind); {
	case isWorkload:
		root.path = template
		root.value, _ = template.Get(object.Object)
		claimed := field{value: object.Object}.values("spec.volumeClaimTemplates.metadata.name")
		return ofPod(root, claimed)
	case kind == flux.IngressKind:
		return ofIngress(root)
	case slices.Contains(routeKinds, kind):
		return ofRoute(root)
	default:
		return nil
	}
}

// A podField is a kind of map in a Pod's spec that names an object.
type podField struct {
	at         string
	kind       schema.GroupKind
	name, keys string
}

var (
	containerFields = []podField{
		{"env.valueFrom.secretKeyRef", flux.SecretKind, "name", "key"},
		{"env.valueFrom.configMapKeyRef", flux.ConfigMapKind, "name", "key"},
		{"envFrom.secretRef", flux.SecretKind, "name", ""},
		{"envFrom.configMapRef", flux.ConfigMapKind, "name", ""},
	}
	volumeFields = []podField{
		{"secret", flux.SecretKind, "secretName", "items.key"},
		{"configMap", flux.ConfigMapKind, "name", "items.key"},
		{"projected.sources.secret", flux.SecretKind, "name", "items.key"},
		{"projected.sources.configMap", flux.ConfigMapKind, "name", "items.key"},
		{"persistentVolumeClaim", flux.ClaimKind, "claimName", ""},
		{"csi.nodePublishSecretRef", flux.SecretKind, "name", ""},
	}
)

// ofPod leaves out the volumes named in claimed, which a StatefulSet replaces with its own claims.
func ofPod(pod field, claimed []any) (found []Reference) {
	add := func(parent field, fields []podField) {
		for _, known := range fields {
			for _, f := range parent.each(known.at) {
				if !slices.Contains(f.values("optional"), any(true)) {
					found = append(found, f.references(known.kind, known.name, known.keys)...)
				}
			}
		}
	}
	for _, container := range append(pod.each("spec.initContainers"), pod.each("spec.containers")...) {
		add(container, containerFields)
	}
	for _, volume := range pod.each("spec.volumes") {
		if !slices.Contains(claimed, any(volume.text("name"))) {
			add(volume, volumeFields)
		}
	}
	for _, secret := range pod.each("spec.imagePullSecrets") {
		for _, ref := range secret.references(flux.SecretKind, "name") {
			ref.Pulls = true
			found = append(found, ref)
		}
	}
	return found
}

func ofIngress(ingress field) (found []Reference) {
	for _, backend := range append(ingress.each("spec.defaultBackend.service"), ingress.each("spec.rules.http.paths.backend.service")...) {
		if backend.text("port.name") != "use-annotation" { // AWS's controller takes such a backend from an annotation.
			found = append(found, backend.references(flux.ServiceKind, "name", "port.number", "port.name")...)
		}
	}
	return found
}

func ofRoute(route field) (found []Reference) {
	add := func(f field, usual schema.GroupKind) {
		kind := schema.GroupKind{Group: usual.Group, Kind: cmp.Or(f.text("kind"), usual.Kind)}
		if len(f.each("group")) > 0 {
			kind.Group = f.text("group")
		}
		if kind != flux.ServiceKind && kind != GatewayKind || slices.Contains(f.values("weight"), any(int64(0))) {
			return
		}
		for _, ref := range f.references(kind, "name", "sectionName", "port") {
			if namespace := f.text("namespace"); namespace != "" {
				ref.Target.Namespace, ref.NamespacePath = namespace, f.path.To(diff.Step{Key: "namespace"})
			}
			found = append(found, ref)
		}
	}
	for _, parent := range route.each("spec.parentRefs") {
		add(parent, GatewayKind)
	}
	for _, backend := range append(route.each("spec.rules.backendRefs"), route.each("spec.rules.filters.requestMirror.backendRef")...) {
		add(backend, flux.ServiceKind)
	}
	return found
}

// A Part is a key, or the name or the number of a port or a listener, and where its object has it.
type Part struct {
	Value any
	Path  diff.Path
}

// Parts returns what a [Reference] may need of an object. It reports false if any part will do.
func Parts(object *unstructured.Unstructured) (parts []Part, limited bool) {
	root := field{value: object.Object}
	var fields []field
	switch object.GroupVersionKind().GroupKind() {
	case flux.SecretKind, flux.ConfigMapKind:
		for _, f := range slices.Concat(root.each("data"), root.each("binaryData"), root.each("stringData")) {
			entries, _ := f.value.(map[string]any)
			for _, key := range slices.Sorted(maps.Keys(entries)) {
				parts = append(parts, Part{key, f.path.To(diff.Step{Key: key})})
			}
		}
		return parts, true
	case flux.ServiceKind:
		fields = append(root.each("spec.ports.port"), root.each("spec.ports.name")...)
	case GatewayKind:
		fields = append(root.each("spec.listeners.port"), root.each("spec.listeners.name")...)
	default:
		return nil, false
	}
	for _, f := range fields {
		if f.isLeaf() {
			parts = append(parts, Part{f.value, f.path})
		}
	}
	return parts, root.text("spec.type") != "ExternalName"
}

// Has reports whether an object has a part. Every object has the part nil.
func Has(object *unstructured.Unstructured, part any) bool {
	parts, limited := Parts(object)
	return part == nil || !limited || slices.ContainsFunc(parts, func(p Part) bool { return p.Value == part })
}

// Loses reports whether a change to an object takes one of its parts away.
func Loses(before, after *unstructured.Unstructured) bool {
	had, _ := Parts(before)
	has, limited := Parts(after)
	kept := map[any]bool{}
	for _, part := range has {
		kept[part.Value] = true
	}
	return limited && slices.ContainsFunc(had, func(part Part) bool { return !kept[part.Value] })
}

// A field is a value in an object.
type field struct {
	path      diff.Path
	value     any
	namespace string
}

// each returns the fields under f at a path of keys, through all lists.
func (f field) each(keys string) (fields []field) {
	for path, value := range diff.Each(f.value, strings.Split(keys, ".")...) {
		fields = append(fields, field{slices.Concat(f.path, path), value, f.namespace})
	}
	return fields
}

// isLeaf reports whether f is a string, a whole number or a boolean. Only those can be compared.
func (f field) isLeaf() bool {
	switch f.value.(type) {
	case string, int64, bool:
		return true
	default:
		return false
	}
}

// values returns the leaves among [field.each].
func (f field) values(keys string) (values []any) {
	for _, child := range f.each(keys) {
		if child.isLeaf() {
			values = append(values, child.value)
		}
	}
	return values
}

func (f field) text(keys string) (text string) {
	for _, value := range f.values(keys) {
		text, _ = value.(string)
	}
	return text
}

// references returns one reference for each part that f names, or else one to the whole object.
func (f field) references(kind schema.GroupKind, name string, parts ...string) (found []Reference) {
	whole := Reference{Target: flux.NewID(kind, f.namespace, f.text(name)), Path: f.path.To(diff.Step{Key: name})}
	if whole.Target.Name == "" {
		return nil
	}
	for _, keys := range parts {
		for _, part := range f.each(keys) {
			if ref := whole; part.isLeaf() {
				ref.Part, ref.PartPath = part.value, part.path
				found = append(found, ref)
			}
		}
	}
	if len(found) == 0 {
		return []Reference{whole}
	}
	return found
}
