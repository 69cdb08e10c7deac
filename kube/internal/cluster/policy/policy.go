// Package policy evaluates ValidatingAdmissionPolicies that the API server does not have yet, with its own libraries.
//
// A policy that comes with a change is untrusted. So nothing that it computes
// is ever quoted, be it a message expression or an error, and it gets no Secret's data.
package policy

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/google/cel-go/cel"
	celtypes "github.com/google/cel-go/common/types"
	registration "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/admission"
	admissioncel "k8s.io/apiserver/pkg/admission/plugin/cel"
	"k8s.io/apiserver/pkg/admission/plugin/webhook/matchconditions"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	"k8s.io/apiserver/pkg/cel/environment"

	"github.com/preflux/preflux/kube/internal/fault"
)

// A policy is compiled when it first matches a request.
type policy struct {
	*registration.ValidatingAdmissionPolicy
	compiled func() (program, error)
}

type program struct {
	conditions, validations admissioncel.ConditionEvaluator
}

func newPolicy(definition *registration.ValidatingAdmissionPolicy) *policy {
	p := &policy{ValidatingAdmissionPolicy: definition}
	p.compiled = sync.OnceValues(p.compile)
	return p
}

// errCannotEvaluate is the limit for a policy that asks the authorizer, or does not compile.
var errCannotEvaluate = fault.Unverifiedf("an admission policy asks the authorizer, reads a Secret's data or does not compile, so only the server can evaluate it").
	Fix("Merge the policy with validationActions set to Warn first, and look at the server's warnings.")

func (p *policy) compile() (program, error) {
	compiler, err := admissioncel.NewCompositedCompiler(environment.MustBaseEnvSet(environment.DefaultCompatibilityVersion()))
	if err != nil {
		return program{}, err
	}
	declared := admissioncel.OptionalVariableDeclarations{HasParams: p.Spec.ParamKind != nil}
	for _, v := range p.Spec.Variables {
		if compiler.CompileAndStoreVariable(variable{v}, declared, environment.StoredExpressions).Error != nil {
			return program{}, errCannotEvaluate
		}
	}
	var conditions, validations []admissioncel.ExpressionAccessor
	for _, condition := range p.Spec.MatchConditions {
		conditions = append(conditions, &matchconditions.MatchCondition{Expression: condition.Expression})
	}
	for _, validation := range p.Spec.Validations {
		validations = append(validations, &matchconditions.MatchCondition{Expression: validation.Expression})
	}
	compiled := program{
		compiler.CompileCondition(conditions, declared, environment.StoredExpressions),
		compiler.CompileCondition(validations, declared, environment.StoredExpressions),
	}
	if len(compiled.conditions.CompilationErrors())+len(compiled.validations.CompilationErrors()) > 0 {
		return program{}, errCannotEvaluate
	}
	return compiled, nil
}

type variable struct{ registration.Variable }

func (v variable) GetName() string        { return v.Name }
func (v variable) GetExpression() string  { return v.Expression }
func (variable) ReturnTypes() []*cel.Type { return []*cel.Type{cel.AnyType, cel.DynType} }

var (
	sender     = regexp.MustCompile(`\b(userInfo|authorizer|dryRun)\b`)
	secretData = regexp.MustCompile(`\b(data|stringData)\b`)
)

// mentions reports whether any of the policy's expressions holds one of some words.
func (p *policy) mentions(words *regexp.Regexp) bool {
	return slices.ContainsFunc(p.Spec.Variables, func(v registration.Variable) bool { return words.MatchString(v.Expression) }) ||
		slices.ContainsFunc(p.Spec.MatchConditions, func(c registration.MatchCondition) bool { return words.MatchString(c.Expression) }) ||
		slices.ContainsFunc(p.Spec.Validations, func(v registration.Validation) bool { return words.MatchString(v.Expression) })
}

func (p *policy) failsClosed() bool {
	return p.Spec.FailurePolicy == nil || *p.Spec.FailurePolicy == registration.Fail
}

// evaluate returns why the policy denies a request with these parameters, or "". An expression
// that ends in an error denies only an exact request, since it may read what admission would add.
func (p *policy) evaluate(ctx context.Context, attributes admission.Attributes, params runtime.Object, namespace *corev1.Namespace, exact bool) (string, error) {
	compiled, err := p.compiled()
	if err != nil {
		return "", err
	}
	versioned := &admission.VersionedAttributes{
		Attributes: attributes, VersionedKind: attributes.GetKind(),
		VersionedObject: admission.NewLazyObject(attributes.GetObject()), VersionedOldObject: admission.NewLazyObject(attributes.GetOldObject()),
	}
	failure := func(expression string) string {
		if !exact || !p.failsClosed() || ctx.Err() != nil {
			return ""
		}
		return expression + " ends in an error, and the failure policy is Fail"
	}
	request := admissioncel.CreateAdmissionRequest(attributes, metav1.GroupVersionResource(attributes.GetResource()), metav1.GroupVersionKind(attributes.GetKind()))
	bindings := admissioncel.OptionalVariableBindings{VersionedParams: params}
	conditions, _, err := compiled.conditions.ForInput(ctx, versioned, request, bindings, nil, celconfig.RuntimeCELCostBudgetMatchConditions)
	switch {
	case slices.ContainsFunc(conditions, func(r admissioncel.EvaluationResult) bool { return r.EvalResult == celtypes.False }):
		return "", nil
	case err != nil || slices.ContainsFunc(conditions, func(r admissioncel.EvaluationResult) bool { return r.Error != nil }):
		return failure("a match condition"), context.Cause(ctx)
	}
	results, _, err := compiled.validations.ForInput(ctx, versioned, request, bindings, admissioncel.CreateNamespaceObject(namespace), celconfig.RuntimeCELCostBudget)
	if err != nil {
		return failure("a validation"), context.Cause(ctx)
	}
	for i, result := range results {
		validation := p.Spec.Validations[i]
		expression := strings.TrimSpace(validation.Expression)
		if result.Error == nil && result.EvalResult != celtypes.True {
			return cmp.Or(strings.TrimSpace(validation.Message), "failed expression: "+expression), nil
		}
		if denial := failure("the expression " + expression); result.Error != nil && denial != "" {
			return denial, nil
		}
	}
	return "", context.Cause(ctx)
}
