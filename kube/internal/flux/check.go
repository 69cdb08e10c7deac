package flux

import (
	"fmt"

	"github.com/fluxcd/pkg/apis/kustomize"
	"github.com/fluxcd/pkg/apis/meta"
	"github.com/fluxcd/pkg/runtime/cel"
	celtypes "github.com/google/cel-go/common/types"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/memo"
)

// CheckSpec fails as the controller does on a Kustomization or a HelmRelease that it stalls on before
// it builds anything. The error quotes the spec only if that of the stand-in gives the same.
func (c Controller) CheckSpec(object, standIn *unstructured.Unstructured) error {
	if err := checkExpressions(object); err != nil {
		failure := fault.Failf("a CEL expression in its spec is not valid").Fix("Correct the expression in spec.healthCheckExprs or spec.dependsOn.")
		if other := checkExpressions(standIn); other != nil && other.Error() == err.Error() {
			failure.Message = err.Error()
		}
		failure.Cause = fmt.Sprint(memo.DigestOf(err.Error()))
		return failure
	}
	sourceKind := StringAt(object, "spec", "sourceRef", "kind") + StringAt(object, "spec", "chartRef", "kind")
	switch {
	case StringAt(object, "spec", "decryption", "serviceAccountName") != "" && !c.HasObjectIdentity() && c.lacksGate("ObjectLevelWorkloadIdentity"):
		return fault.Failf("spec.decryption.serviceAccountName needs the feature gate ObjectLevelWorkloadIdentity, which the controller lacks").
			Fix("Start the controller with --feature-gates=ObjectLevelWorkloadIdentity=true, or remove the field.")
	case sourceKind == "ExternalArtifact" && c.lacksGate("ExternalArtifact"):
		return fault.Failf("its source needs the feature gate ExternalArtifact, which the controller lacks").
			Fix("Start the controller with --feature-gates=ExternalArtifact=true.")
	}
	return nil
}

func checkExpressions(object *unstructured.Unstructured) error {
	var typed struct {
		Spec struct {
			HealthCheckExprs []kustomize.CustomHealthCheck `json:"healthCheckExprs"`
			DependsOn        []meta.DependencyReference    `json:"dependsOn"`
		} `json:"spec"`
	}
	if err := read(object, &typed); err != nil {
		return err
	}
	if _, err := cel.NewStatusReader(typed.Spec.HealthCheckExprs); err != nil {
		return fmt.Errorf("spec.healthCheckExprs is not valid: %w", err)
	}
	for i, dependency := range typed.Spec.DependsOn {
		if dependency.ReadyExpr == "" {
			continue
		}
		_, err := cel.NewExpression(dependency.ReadyExpr, cel.WithCompile(), cel.WithOutputType(celtypes.BoolType), cel.WithStructVariables("self", "dep"))
		if err != nil {
			return fmt.Errorf("spec.dependsOn[%d].readyExpr is not valid: %w", i, err)
		}
	}
	return nil
}
