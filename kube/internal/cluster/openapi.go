package cluster

import (
	"context"
	"net/http"
	"path"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
)

// OpenAPI returns the OpenAPI 3 document in which the server describes the kinds of an API version.
func (c *Client) OpenAPI(ctx context.Context, api schema.GroupVersion) ([]byte, error) {
	prefix := path.Join("apis", api.Group)
	if api.Group == "" {
		prefix = "api"
	}
	answer, err := c.do(ctx, func() *rest.Request {
		return c.rest.Verb(http.MethodGet).AbsPath("/openapi/v3", prefix, api.Version).SetHeader("Accept", "application/json")
	})
	return answer.body, err
}
