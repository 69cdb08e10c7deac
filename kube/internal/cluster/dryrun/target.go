// Package dryrun predicts what applying one object does, in each of the ways that Flux applies.
package dryrun

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"regexp"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/preflux/preflux/kube/internal/cluster"
	"github.com/preflux/preflux/kube/internal/cluster/admission"
	"github.com/preflux/preflux/kube/internal/cluster/crd"
	"github.com/preflux/preflux/kube/internal/diff"
	"github.com/preflux/preflux/kube/internal/flux"
)

// A Target is where an object is applied, as it will be by then.
type Target struct {
	// Client has the identity that Flux would use.
	Client   *cluster.Client
	Resource cluster.Resource
	// Schema is set if the kind's CRD arrives or changes first, and NewKind if the server does not serve it yet.
	Schema  *crd.Schema
	NewKind bool
	// Today, if set, is the schema that Schema replaces.
	Today *crd.Schema
	// NewNamespace is set if the object's namespace arrives first.
	NewNamespace bool
	// Deleted is set if another owner deletes the live object, so that it is created anew.
	Deleted bool
	// ReadOnly is set, along with Schema, if preflux may not ask the server.
	ReadOnly bool
	// AdmitsUnchanged, if set, reports whether an apply that changes nothing is certain to pass, and so need not be sent.
	AdmitsUnchanged func(context.Context) bool
}

// A Result is what an apply does.
type Result struct {
	// After is the object as it would be stored. It is nil if the object is refused.
	After *unstructured.Unstructured
	// Fields differ between the live object and After.
	Fields []diff.Field
	// Refusal is the server's or the schema's. It may quote secrets.
	Refusal error
	// Forced is the refusal that makes Flux delete the live object and start anew.
	Forced error
	// Recreated is set if the live object is deleted first, by force or by an uninstall.
	Recreated bool
	// BySchema is set if the server could not judge the object in its real place.
	BySchema bool
	// Elsewhere is set if the server has judged it in the [StandInNamespace], which a policy may treat otherwise.
	Elsewhere bool
	// Stripped are the fields that go because Flux takes them over from kubectl.
	Stripped []diff.Path
	// Ignored is set if an ignore rule holds a difference back.
	Ignored  bool
	Warnings []string
	// Redefined is set if the object is stored differently because its CRD changes.
	Redefined bool
	// Verbs are the rights over the object that the controller needs.
	Verbs []string
}

// applyVerbs returns the rights that a server-side apply over live, which may be nil, needs.
func applyVerbs(live *unstructured.Unstructured) []string {
	if live == nil {
		return []string{"patch", "create"}
	}
	return []string{"patch"}
}

// request returns the server-side apply of an object.
func (t Target) request(object *unstructured.Unstructured, manager string) (cluster.DryRun, error) {
	body, err := json.Marshal(object.Object)
	return cluster.DryRun{
		Resource: t.Resource, Namespace: object.GetNamespace(), Name: object.GetName(),
		Patch: types.ApplyPatchType, Body: body, Manager: manager,
	}, err
}

// send has the request judged by whoever can. It fails only on a temporary error.
func (t Target) send(ctx context.Context, request cluster.DryRun, desired, live *unstructured.Unstructured) (Result, error) {
	if t.Schema != nil {
		return t.bySchema(ctx, request, desired, live)
	}
	result, err := t.byServer(ctx, request)
	// The server checks rights before it looks for the namespace.
	if t.NewNamespace && apierrors.IsNotFound(result.Refusal) {
		return t.elsewhere(ctx, request, desired)
	}
	return result, err
}

func (t Target) byServer(ctx context.Context, request cluster.DryRun) (Result, error) {
	after, warnings, err := t.Client.DryRun(ctx, request)
	if cluster.Refusal(err) {
		return Result{Refusal: err}, nil
	}
	return Result{After: after, Warnings: warnings}, err
}

func (t Target) bySchema(ctx context.Context, request cluster.DryRun, desired, live *unstructured.Unstructured) (Result, error) {
	after, refusal := t.Schema.Apply(ctx, desired, live)
	if live != nil && request.Patch == types.ApplyPatchType && flux.BuiltIn(t.Resource.GroupVersionKind) == nil {
		refusal = cmp.Or(t.Schema.CheckManagers(live), refusal)
	}
	if refusal != nil {
		return Result{Refusal: refusal, BySchema: true}, context.Cause(ctx)
	}
	if t.NewKind || t.NewNamespace || t.ReadOnly {
		return Result{After: after, BySchema: true}, nil
	}
	// Where today's schema accepts the object too, the server knows more: field owners and admission.
	result, err := t.byServer(ctx, request)
	if result.Refusal != nil && !apierrors.IsForbidden(result.Refusal) && !byPolicyOrWebhook(result.Refusal) {
		result = Result{After: after}
	}
	if result.After != nil && t.Today != nil {
		if today, _ := t.Today.Apply(ctx, desired, live); len(Fields(today, after)) > 0 {
			result.After, result.Redefined = after, true // The server's answer has today's defaults.
		}
	}
	result.BySchema = true
	return result, err
}

// byPolicyOrWebhook reports whether a refusal is that of a policy or a webhook.
func byPolicyOrWebhook(refusal error) bool {
	cause := admission.Read(refusal, "").Cause
	return cause == admission.Policy || cause == admission.Webhook
}

// StandInNamespace is where an object is judged whose own namespace does not exist yet.
const StandInNamespace = metav1.NamespaceDefault

// elsewhere creates the object in a namespace that exists, as preflux itself.
func (t Target) elsewhere(ctx context.Context, request cluster.DryRun, desired *unstructured.Unstructured) (Result, error) {
	moved := desired.DeepCopy()
	moved.SetNamespace(StandInNamespace)
	t.Client = t.Client.As("")
	result, err := t.create(ctx, moved, request.Manager, request.Patch == types.ApplyPatchType)
	if result.Refusal != nil && ofNamespace(result.Refusal) {
		result = Result{After: moved}
	}
	if result.After != nil {
		result.After.SetNamespace(desired.GetNamespace())
	}
	if status, ok := errors.AsType[*apierrors.StatusError](result.Refusal); ok {
		// A policy that names the object has been told of the wrong namespace.
		name := "/" + desired.GetName()
		status.ErrStatus.Message = strings.ReplaceAll(status.ErrStatus.Message, StandInNamespace+name, desired.GetNamespace()+name)
	}
	result.Warnings = slices.DeleteFunc(result.Warnings, func(warning string) bool { return strings.HasPrefix(warning, "would violate PodSecurity ") })
	result.BySchema, result.Elsewhere = true, true
	return result, err
}

// ofNamespace reports whether a refusal comes from a part of the server that goes by the
// namespace alone: by its Pod Security level, or by the quotas, limits, accounts and roles in it.
func ofNamespace(refusal error) bool {
	switch read := admission.Read(refusal, StandInNamespace); read.Cause {
	case admission.LimitRange, admission.PodSecurity, admission.QuotaTerms, admission.Quota:
		return true
	case admission.Missing:
		return read.By.Namespace != ""
	case admission.Invalid:
		return apierrors.IsNotFound(refusal)
	default:
		return false
	}
}

// anew judges an object as if its live namesake had been deleted.
func (t Target) anew(ctx context.Context, object *unstructured.Unstructured, manager string, applied bool) (result Result, err error) {
	if t.Schema != nil {
		result.After, result.Refusal = t.Schema.Apply(ctx, object, nil)
		result.BySchema = true
	} else {
		result, err = t.create(ctx, object, manager, applied)
	}
	result.Recreated = true
	return result, err
}

// create judges an object as a new one, which may be applied server-side. The server
// validates it before it finds the name taken, so a taken name means that it is valid.
func (t Target) create(ctx context.Context, object *unstructured.Unstructured, manager string, applied bool) (Result, error) {
	request, err := t.request(object, manager)
	if err != nil {
		return Result{}, err
	}
	// A create drops the nulls that a CRD's schema does not allow, and an apply is refused for them.
	if applied && flux.BuiltIn(object.GroupVersionKind()) == nil && bytes.Contains(request.Body, []byte(":null")) {
		if result, err := t.byServer(ctx, request); err != nil || apierrors.HasStatusCause(result.Refusal, metav1.CauseTypeTypeInvalid) {
			return result, err
		}
	}
	request.Patch, request.Strict = "", applied
	result, err := t.byServer(ctx, request)
	if result.Refusal != nil && allocated.MatchString(result.Refusal.Error()) {
		return t.createService(ctx, object, manager, applied)
	}
	if apierrors.IsAlreadyExists(result.Refusal) {
		result = Result{After: object.DeepCopy()}
	}
	return result, err
}

// createService judges a Service without its fixed addresses and node ports, since the server allocates those before
// it validates the rest. A policy may ask for just them, so only the refusal of a field counts.
func (t Target) createService(ctx context.Context, service *unstructured.Unstructured, manager string, strict bool) (Result, error) {
	unfixed := service.DeepCopy()
	spec, _ := unfixed.Object["spec"].(map[string]any)
	for _, field := range []string{"clusterIP", "clusterIPs", "healthCheckNodePort"} {
		delete(spec, field)
	}
	ports, _ := spec["ports"].([]any)
	for _, item := range ports {
		port, _ := item.(map[string]any)
		delete(port, "nodePort")
	}
	request, err := t.request(unfixed, manager)
	if err != nil {
		return Result{}, err
	}
	request.Patch, request.Strict = "", strict
	result, err := t.byServer(ctx, request)
	if refusal, ok := errors.AsType[*apierrors.StatusError](result.Refusal); ok && apierrors.IsInvalid(refusal) && refusal.ErrStatus.Details != nil &&
		slices.ContainsFunc(refusal.ErrStatus.Details.Causes, func(cause metav1.StatusCause) bool { return cause.Field != "" }) {
		return result, err
	}
	return Result{After: service.DeepCopy()}, err
}

// allocated matches the refusal of an address or a port that the live Service still holds.
var allocated = regexp.MustCompile(`provided (IP|port) is already allocated`)
