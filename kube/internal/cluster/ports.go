package cluster

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/preflux/preflux/kube/internal/diff"
)

// NodePorts returns the path of each node port that a Service, which may be nil, names or holds.
func NodePorts(service *unstructured.Unstructured) map[int64]diff.Path {
	ports := map[int64]diff.Path{}
	if service == nil {
		return ports
	}
	diff.Walk(service.Object, func(path diff.Path, value any) {
		if port, _ := value.(int64); port > 0 && path.Under("spec") && (path[len(path)-1].Key == "nodePort" || path[1].Key == "healthCheckNodePort") {
			ports[port] = append(diff.Path(nil), path...)
		}
	})
	return ports
}
