package notable

import "k8s.io/apimachinery/pkg/runtime/schema"

var (
	statefulSet   = schema.GroupKind{Group: "apps", Kind: "StatefulSet"}
	networkPolicy = schema.GroupKind{Group: "networking.k8s.io", Kind: "NetworkPolicy"}
	service       = schema.GroupKind{Kind: "Service"}
)

// Removes returns "StatefulSet", "NetworkPolicy" or "LoadBalancer" if the change removes one.
func (c Change) Removes() string {
	const loadBalancer = "LoadBalancer"
	switch after := text(c.After, "spec", "type"); {
	case (c.Kind == statefulSet || c.Kind == networkPolicy) && c.After == nil:
		return c.Kind.Kind
	case c.Kind == service && text(c.Before, "spec", "type") == loadBalancer && (after == "" || after == "ClusterIP" || after == "NodePort" || after == "ExternalName"):
		return loadBalancer
	default:
		return ""
	}
}

// ScalesToZero reports whether an object that had replicas is to have none.
func (c Change) ScalesToZero() bool {
	before, _ := value(c.Before, "spec", "replicas").(int64)
	return before > 0 && value(c.After, "spec", "replicas") == int64(0)
}
