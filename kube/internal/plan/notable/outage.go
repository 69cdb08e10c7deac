package notable

import "k8s.io/apimachinery/pkg/runtime/schema"

var (
	statefulSet   = schema.GroupKind{Group: "apps", Kind: "StatefulSet"}
	networkPolicy = schema.GroupKind{Group: "networking.k8s.io", Kind: "NetworkPolicy"}
	service       = schema.GroupKind{Kind: "Service"}
)

// Removes reports whether the change removes a StatefulSet, a NetworkPolicy or a Service's load balancer.
func (c Change) Removes() bool {
	after := text(c.After, "spec", "type")
	return (c.Kind == statefulSet || c.Kind == networkPolicy) && c.After == nil ||
		c.Kind == service && text(c.Before, "spec", "type") == "LoadBalancer" && (after == "" || after == "ClusterIP" || after == "NodePort" || after == "ExternalName")
}

// ScalesToZero reports whether an object that had replicas is to have none.
func (c Change) ScalesToZero() bool {
	before, _ := value(c.Before, "spec", "replicas").(int64)
	return before > 0 && value(c.After, "spec", "replicas") == int64(0)
}

// SuspendsCronJob reports whether a CronJob that runs is to be suspended.
func (c Change) SuspendsCronJob() bool {
	return c.Kind == schema.GroupKind{Group: "batch", Kind: "CronJob"} && value(c.Before, "spec", "suspend") == false && value(c.After, "spec", "suspend") == true
}
