package pods

import (
	"context"
	"encoding/json"
	"regexp"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/preflux/preflux/kube/internal/cluster"
	"github.com/preflux/preflux/kube/internal/cluster/admission"
	"github.com/preflux/preflux/kube/internal/cluster/live"
	"github.com/preflux/preflux/kube/internal/cluster/policy"
	"github.com/preflux/preflux/kube/internal/cluster/workload"
	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/memo"
)

// An answer is the server's to a dry run: the object as it would be stored, or the refusal.
type answer struct {
	object  *unstructured.Unstructured
	refusal error
}

// A hearing is what the server has made of a Pod or a claim.
type hearing struct {
	// object is nil unless the server has shown it.
	object *unstructured.Unstructured
	// refusal is the server's, and stands says that it will be the same after the change.
	refusal *admission.Refusal
	stands  bool
	// altered is set if the object was sent without an account or a class that is yet to come.
	altered bool
}

// ask has an object created in a dry run, by preflux itself: controllers need no right of a tenant's.
// The namespace default stands in for one that is not there yet.
func (n *namespace) ask(ctx context.Context, kind schema.GroupKind, object metav1.Object) (answer, error) {
	if object.SetNamespace(n.name); n.isNew {
		object.SetNamespace(metav1.NamespaceDefault)
		defer object.SetNamespace(n.name)
	}
	body, err := json.Marshal(object)
	if err != nil {
		return answer{}, err
	}
	resource, _ := n.Live.Catalog.Preferred(kind)
	return n.answers.Do(ctx, memo.DigestOf(body), func() (answer, error) {
		made, _, err := n.Live.Client.DryRun(ctx, cluster.DryRun{Resource: resource, Namespace: object.GetNamespace(), Body: body, Manager: "preflux"})
		switch {
		case apierrors.IsAlreadyExists(err): // Admission has passed by then.
			return answer{}, nil
		case cluster.Refusal(err) && !cluster.Denied(err):
			return answer{refusal: err}, nil
		default:
			return answer{object: made}, live.UnlessDenied(err, resource)
		}
	})
}

// hear asks the server, and works out whether its refusal stands.
func (n *namespace) hear(ctx context.Context, t *trial, kind schema.GroupKind, object metav1.Object, altered bool) (h hearing, err error) {
	a, err := n.ask(ctx, kind, object)
	if h = (hearing{object: a.object, altered: altered}); a.refusal != nil {
		h.refusal = admission.Read(a.refusal, n.name)
		h.stands, err = n.stands(ctx, t, h, a.refusal)
	}
	return h, err
}

// cleared reports whether the object got past a part of admission in its own namespace.
func (n *namespace) cleared(h hearing, part admission.Cause) bool {
	return !n.isNew && (h.refusal == nil || h.refusal.Cause > part)
}

// aboutNeeds matches a webhook's words on the fields that an altered Pod lacks.
var aboutNeeds = regexp.MustCompile(`(?i)account|priority|runtime`)

func (n *namespace) stands(ctx context.Context, t *trial, h hearing, cause error) (bool, error) {
	switch r := h.refusal; r.Cause {
	case admission.Missing:
		return n.staysMissing(t, r.By), nil
	case admission.LimitRange:
		return !n.newLimits, nil
	case admission.PodSecurity:
		if !n.isNew {
			return !n.newLevel, nil
		}
		// Where neither namespace sets a level, it is the cluster's default that refuses.
		_, own, _ := n.levelOf(ctx, n.name) // It is in the plan.
		_, borrowed, err := n.levelOf(ctx, metav1.NamespaceDefault)
		return !own && !borrowed && err == nil, err
	case admission.Policy:
		bindings, err := n.bindings(ctx)
		rejudged := slices.ContainsFunc(bindings, func(b policy.Binding) bool { return b.Policy() == r.By && (b.AsksWho() || n.alters(b)) })
		return !rejudged && !n.differs(h) && n.Changed(r.By) == nil && len(n.ChangedOf(admission.BindingKind)) == 0, fault.IfTemporary(err)
	case admission.Webhook:
		if !n.isNew && (n.relabelled || n.newLimits || n.altersWebhooks() || h.altered && aboutNeeds.MatchString(r.Message)) {
			return false, fault.Unverifiedf("an admission webhook refuses its Pods today, and this change may alter that").
				Fix("Merge the rest of the change first, and then check the workload again.")
		}
		return !n.isNew, nil
	case admission.Quota:
		return false, nil
	case admission.QuotaTerms:
		return !n.newLimits && !n.newQuotas && !n.relabelled, nil
	default:
		// A namespace that is not found is made outside the plan's effects, or is reported already.
		return !apierrors.IsNotFound(cause) && (!n.isNew || apierrors.IsInvalid(cause)) && (!n.newLimits || !r.AboutResources()), nil
	}
}

// differs reports whether a policy will see another object or namespace than the server has shown it.
func (n *namespace) differs(h hearing) bool {
	return n.isNew || n.relabelled || n.newLimits || h.altered
}

// staysMissing reports whether an account or a class that is neither in the cluster nor in the plan will not come either.
func (n *namespace) staysMissing(t *trial, id flux.ID) bool {
	switch {
	case id.GroupKind == flux.AccountKind && id.Name == workload.DefaultAccount:
		return false
	case t.verdict != nil && t.verdict.Merge.Find(id) != nil: // It is a hook that Helm deletes again, or has a fault of its own.
		return false
	case id.GroupKind != flux.AccountKind && n.cluster.Env.Mode.Bootstraps(): // A class may come with the real cluster.
		return false
	case id.GroupKind == flux.RuntimeClassKind: // Operators make them.
		return len(n.cluster.Overlay.Suppliers()) == 0
	default:
		return !n.cluster.AnyUnrendered()
	}
}
