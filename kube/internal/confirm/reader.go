package confirm

import (
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/preflux/preflux/kube/internal/cluster"
	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/memo"
)

type reader struct {
	client  *cluster.Client
	catalog *cluster.Catalog
	objects memo.Group[flux.ID, *unstructured.Unstructured]
}

// NewReader returns a Cluster that asks the server once for each object.
func NewReader(ctx context.Context, client *cluster.Client) (Cluster, error) {
	catalog, err := client.Catalog(ctx)
	return &reader{client: client, catalog: catalog}, err
}

func (r *reader) Get(ctx context.Context, id flux.ID) (*unstructured.Unstructured, error) {
	resource, served := r.catalog.Preferred(id.GroupKind)
	if !served {
		return nil, nil
	}
	return r.objects.Do(ctx, id, func() (*unstructured.Unstructured, error) {
		object, err := r.client.Get(ctx, resource, id.Namespace, id.Name)
		if cluster.Denied(err) {
			err = fault.Unverifiedf("preflux's own role does not cover %s", resource.Name)
		}
		return object, err
	})
}
