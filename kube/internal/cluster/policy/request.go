package policy

import (
	"cmp"
	"context"

	registration "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/admission/plugin/policy/matching"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/apiserver/pkg/authentication/user"
	listers "k8s.io/client-go/listers/core/v1"

	"github.com/preflux/preflux/kube/internal/cluster"
	"github.com/preflux/preflux/kube/internal/flux"
)

// A Request creates an object or, if Old is set, updates it.
type Request struct {
	Resource    cluster.Resource
	Object, Old *unstructured.Unstructured
	// Deletes makes it the deletion of Object.
	Deletes bool
	// User is the service account that sends it, as system:serviceaccount:namespace:name.
	User string
	// Exact is set if Object is what the server made of it, defaults and mutations included.
	Exact bool
	// Admit returns an error if a binding may not see the request, and these parameters. Without it, none may.
	Admit func(ctx context.Context, b Binding, params []flux.ID) error
}

// Exemption says how to have a policy that asks who writes let preflux's dry runs through.
const Exemption = "Exempt preflux's dry runs from it, with the match condition `!request.dryRun || request.userInfo.username != 'USER'`, " +
	"where USER is the name that `preflux doctor` prints."

// Attributes returns the request as admission sees it.
func (r Request) Attributes() admission.Attributes {
	var object, old, options runtime.Object = r.Object, nil, &metav1.CreateOptions{}
	operation := admission.Create
	switch {
	case r.Deletes:
		object, old, options, operation = nil, r.Object, &metav1.DeleteOptions{}, admission.Delete
	case r.Old != nil:
		old, options, operation = r.Old, &metav1.UpdateOptions{}, admission.Update
	}
	sender := &user.DefaultInfo{Name: r.User, Groups: []string{user.AllAuthenticated}}
	if namespace, _, err := serviceaccount.SplitUsername(r.User); err == nil {
		sender.Groups = append(serviceaccount.MakeGroupNames(namespace), sender.Groups...)
	}
	return admission.NewAttributesRecord(object, old, r.Resource.GroupVersionKind, r.Object.GetNamespace(), r.Object.GetName(),
		r.Resource.GroupVersion().WithResource(r.Resource.Name), "", operation, options, false, sender)
}

// selects reports whether a policy's or a binding's criteria, which may be nil, take in a request.
// A rule for another version of the object's API does not, since only the server can convert it.
func selects(resources *registration.MatchResources, attributes admission.Attributes, namespace *corev1.Namespace) bool {
	if resources == nil {
		return true
	}
	matcher := matching.NewMatcher(oneNamespace{namespace: cmp.Or(namespace, &corev1.Namespace{})}, nil)
	selected, _, _, err := matcher.Matches(attributes, admission.NewObjectInterfacesFromScheme(runtime.NewScheme()), criteria{resources})
	return selected && err == nil
}

// oneNamespace gives the matcher the only namespace that it asks for.
type oneNamespace struct {
	listers.NamespaceLister
	namespace *corev1.Namespace
}

func (o oneNamespace) Get(string) (*corev1.Namespace, error) { return o.namespace, nil }

// criteria has the server's defaults, since the shipped role cannot have a policy dry-run.
type criteria struct{ *registration.MatchResources }

func (c criteria) GetMatchResources() registration.MatchResources { return *c.MatchResources }

func (c criteria) GetParsedNamespaceSelector() (labels.Selector, error) {
	return metav1.LabelSelectorAsSelector(cmp.Or(c.NamespaceSelector, &metav1.LabelSelector{}))
}

func (c criteria) GetParsedObjectSelector() (labels.Selector, error) {
	return metav1.LabelSelectorAsSelector(cmp.Or(c.ObjectSelector, &metav1.LabelSelector{}))
}
