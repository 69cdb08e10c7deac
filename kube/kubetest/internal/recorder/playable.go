package recorder

import (
	"context"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/preflux/preflux/kube/kubetest"
	"github.com/preflux/preflux/kube/kubetest/internal/controllers"
	"github.com/preflux/preflux/kube/kubetest/internal/scenario"
	"github.com/preflux/preflux/kube/kubetest/internal/state"
)

// Unplayable is the error for a case that the controllers at hand cannot play. It says what the case needs.
type Unplayable string

func (u Unplayable) Error() string { return "the case needs " + string(u) }

func checkControllers(c *kubetest.Case, s *scenario.Scenario) error {
	switch {
	case slices.ContainsFunc(c.Live, func(obj state.Object) bool { return obj.GroupVersionKind().Group == "fluxcd.controlplane.io" }):
		return Unplayable("Flux Operator")
	case s.Has(func(text string) bool { return strings.Contains(text, controllers.Registry) }):
		return Unplayable("controllers that follow their Deployments in Git")
	}
	return nil
}

// checkKeys finds an owner that succeeded in the recording, and now looks in vain for a key in its controller's environment.
func checkKeys(c *kubetest.Case, truth kubetest.Truth) error {
	for owner, message := range truth.Messages {
		if len(c.Live) > 0 && !slices.Contains(c.Truth.Failed, owner) && strings.Contains(message, "SOPS_AGE_KEY") {
			return Unplayable("a key that only the recorded controller had")
		}
	}
	return nil
}

// checkFields asks the server whether its CRDs take the spec of each recorded object of Flux.
// A field that only the pull request has is no obstacle, since a plan must say that it is refused.
func checkFields(ctx context.Context, server client.Client, c *kubetest.Case) error {
	for _, recorded := range c.Live {
		if !state.IsFlux(recorded) {
			continue
		}
		probe := &unstructured.Unstructured{Object: map[string]any{"spec": recorded.Object["spec"]}}
		probe.SetGroupVersionKind(recorded.GroupVersionKind())
		probe.SetNamespace(metav1.NamespaceDefault)
		probe.SetName("probe")
		err := server.Create(ctx, probe, client.DryRunAll, client.FieldValidation(metav1.FieldValidationStrict))
		if apierrors.IsBadRequest(err) || apierrors.IsInvalid(err) || meta.IsNoMatchError(err) {
			return fmt.Errorf("%w: %w", Unplayable("a field that this Flux lacks"), err)
		} else if err != nil {
			return err
		}
	}
	return nil
}
