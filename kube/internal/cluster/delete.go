package cluster

import (
	"context"
	"net/http"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
)

// DryRunDelete asks whether the server would delete an object, as Flux does it, and returns the server's warnings.
func (c *Client) DryRunDelete(ctx context.Context, r Resource, namespace, name string) ([]string, error) {
	answer, err := c.do(ctx, func() *rest.Request {
		return c.request(http.MethodDelete, r, namespace).Name(name).
			Param("dryRun", metav1.DryRunAll).Param("propagationPolicy", string(metav1.DeletePropagationBackground))
	})
	return answer.warnings, err
}
