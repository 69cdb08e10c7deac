package cluster

import (
	"context"
	"encoding/json"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
)

// A Snapshot holds many objects of one kind as JSON, which takes far less
// memory than their decoded form. Its zero value is empty.
type Snapshot struct {
	resource Resource
	objects  map[types.NamespacedName][]byte
}

type namedJSON struct {
	name types.NamespacedName
	data []byte
}

func (n *namedJSON) UnmarshalJSON(data []byte) error {
	var head struct {
		Metadata struct {
			Namespace string `json:"namespace"`
			Name      string `json:"name"`
		} `json:"metadata"`
	}
	err := json.Unmarshal(data, &head)
	n.name, n.data = types.NamespacedName(head.Metadata), slices.Clone(data)
	return err
}

// Snapshot lists the objects that match.
func (c *Client) Snapshot(ctx context.Context, r Resource, selector Selector) (Snapshot, error) {
	items, _, err := list[namedJSON](ctx, c, r, selector)
	snapshot := Snapshot{r, make(map[types.NamespacedName][]byte, len(items))}
	for _, item := range items {
		snapshot.objects[item.name] = item.data
	}
	return snapshot, err
}

// Get returns an object as it was listed, or nil.
func (s Snapshot) Get(namespace, name string) *unstructured.Unstructured {
	object, err := answer{body: s.objects[types.NamespacedName{Namespace: namespace, Name: name}]}.object()
	if err != nil {
		return nil
	}
	object.SetGroupVersionKind(s.resource.GroupVersionKind)
	return object
}
