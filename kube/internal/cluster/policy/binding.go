package policy

import (
	"cmp"
	"context"
	"slices"

	registration "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/preflux/preflux/kube/internal/cluster"
	"github.com/preflux/preflux/kube/internal/cluster/admission"
	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/flux"
)

// A Reader shows one cluster.
type Reader interface {
	// Get returns nil for an object that is not there.
	Get(ctx context.Context, id flux.ID) (*unstructured.Unstructured, error)
	List(ctx context.Context, kind schema.GroupKind, namespace string) ([]*unstructured.Unstructured, error)
	// Namespaced reports whether a kind's objects lie in namespaces.
	Namespaced(kind schema.GroupKind) bool
}

// A Binding puts a policy in force, and has it deny.
type Binding struct {
	binding *registration.ValidatingAdmissionPolicyBinding
	policy  *policy
	reader  Reader
	// only, if set, is the one parameter that the policy is evaluated with.
	only *unstructured.Unstructured
}

// Load returns the bindings of a cluster that deny.
func Load(ctx context.Context, reader Reader) ([]Binding, error) {
	listed, err := reader.List(ctx, admission.BindingKind, "")
	if err != nil || len(listed) == 0 {
		return nil, err
	}
	definitions, err := reader.List(ctx, admission.PolicyKind, "")
	policies := map[string]*policy{}
	for _, definition := range cluster.Typed[registration.ValidatingAdmissionPolicy](definitions...) {
		policies[definition.Name] = newPolicy(definition)
	}
	var bindings []Binding
	for _, binding := range cluster.Typed[registration.ValidatingAdmissionPolicyBinding](listed...) {
		if p := policies[binding.Spec.PolicyName]; p != nil && p.Spec.MatchConstraints != nil && slices.Contains(binding.Spec.ValidationActions, registration.Deny) {
			bindings = append(bindings, Binding{binding: binding, policy: p, reader: reader})
		}
	}
	return bindings, err
}

// Reading returns the binding as it judges with another reader.
func (b Binding) Reading(reader Reader) Binding {
	b.reader = reader
	return b
}

// ID names the binding.
func (b Binding) ID() flux.ID { return flux.NewID(admission.BindingKind, "", b.binding.Name) }

// Policy names the binding's policy.
func (b Binding) Policy() flux.ID { return flux.NewID(admission.PolicyKind, "", b.policy.Name) }

// ParamKind returns the kind of the policy's parameters, which may be empty.
func (b Binding) ParamKind() schema.GroupKind {
	kind := cmp.Or(b.policy.Spec.ParamKind, &registration.ParamKind{})
	return schema.FromAPIVersionAndKind(kind.APIVersion, kind.Kind).GroupKind()
}

// With returns the binding as far as it judges by one object, and reports whether that can be a parameter of it.
func (b Binding) With(param *unstructured.Unstructured) (Binding, bool) {
	b.only = param
	ref := b.binding.Spec.ParamRef
	return b, ref != nil && (ref.Namespace == "" || ref.Namespace == param.GetNamespace()) && picks(ref, param)
}

func picks(ref *registration.ParamRef, object *unstructured.Unstructured) bool {
	selector, err := metav1.LabelSelectorAsSelector(ref.Selector) // One that is not valid picks nothing.
	return object.GetName() == ref.Name || err == nil && selector.Matches(labels.Set(object.GetLabels()))
}

// AsksWho reports whether the policy may answer preflux's dry run otherwise than a controller's request.
func (b Binding) AsksWho() bool {
	return b.policy.mentions(sender)
}

// Judge returns why the binding denies a request, or nil. What only the server can evaluate is a lasting limit.
func (b Binding) Judge(ctx context.Context, r Request) (*admission.Refusal, error) {
	isSecret := r.Resource.GroupKind() == flux.SecretKind
	if isSecret {
		r.Object, r.Old, r.Exact = withoutData(r.Object), withoutData(r.Old), false
	}
	attributes := r.Attributes()
	namespace, err := b.namespaceOf(ctx, r)
	if err != nil || !selects(b.policy.Spec.MatchConstraints, attributes, namespace) || !selects(b.binding.Spec.MatchResources, attributes, namespace) {
		return nil, err
	}
	if r.Admit == nil || b.ParamKind() == flux.SecretKind || isSecret && b.policy.mentions(secretData) {
		return nil, errCannotEvaluate
	}
	params, denial, err := b.params(ctx, r.Object.GetNamespace())
	if err == nil {
		err = r.Admit(ctx, b, idsOf(params))
	}
	if err != nil {
		return nil, err
	}
	for _, param := range params {
		if denial == "" && err == nil {
			denial, err = b.policy.evaluate(ctx, attributes, param, namespace, r.Exact)
		}
	}
	if denial == "" {
		return nil, err
	}
	return &admission.Refusal{Cause: admission.Policy, By: b.Policy(), Message: denial, Rule: denial}, nil
}

func idsOf(params []runtime.Object) (ids []flux.ID) {
	for _, param := range params {
		if object, ok := param.(*unstructured.Unstructured); ok {
			ids = append(ids, flux.IDOf(object))
		}
	}
	return ids
}

func withoutData(secret *unstructured.Unstructured) *unstructured.Unstructured {
	if secret = secret.DeepCopy(); secret != nil {
		delete(secret.Object, "data")
		delete(secret.Object, "stringData")
		unstructured.RemoveNestedField(secret.Object, "metadata", "annotations", corev1.LastAppliedConfigAnnotation)
	}
	return secret
}

// namespaceOf returns the namespace of a request's object, or nil if its kind has none.
func (b Binding) namespaceOf(ctx context.Context, r Request) (*corev1.Namespace, error) {
	if !r.Resource.Namespaced {
		return nil, nil
	}
	name := r.Object.GetNamespace()
	object, err := b.reader.Get(ctx, flux.NewID(flux.NamespaceKind, "", name))
	namespace := &corev1.Namespace{}
	if typed := cluster.Typed[corev1.Namespace](object); len(typed) > 0 {
		namespace = typed[0]
	}
	namespace.Name, namespace.Labels = name, labels.Merge(namespace.Labels, labels.Set{corev1.LabelMetadataName: name})
	return namespace, err
}

// params returns each object that the policy is evaluated with, or one nil if it takes none. It may also deny for want of any.
func (b Binding) params(ctx context.Context, namespace string) (params []runtime.Object, denial string, err error) {
	kind, ref := b.ParamKind(), b.binding.Spec.ParamRef
	if kind.Empty() || ref == nil {
		return []runtime.Object{nil}, "", nil
	}
	if namespace = cmp.Or(ref.Namespace, namespace); !b.reader.Namespaced(kind) {
		namespace = ""
	}
	if b.only != nil {
		if namespace == b.only.GetNamespace() {
			params = append(params, b.only)
		}
		return params, "", nil
	}
	objects, err := b.reader.List(ctx, kind, namespace)
	if _, invalid := metav1.LabelSelectorAsSelector(ref.Selector); invalid != nil {
		return nil, "", fault.Unverifiedf("an admission policy's binding has a selector that is not valid")
	}
	for _, object := range objects {
		if picks(ref, object) {
			params = append(params, object)
		}
	}
	if action := ref.ParameterNotFoundAction; len(params) == 0 && err == nil && b.policy.failsClosed() && (action == nil || *action == registration.DenyAction) {
		denial = "its binding finds no parameters, and parameterNotFoundAction is Deny"
	}
	return params, denial, err
}
