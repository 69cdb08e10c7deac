package apply

import (
	"context"
	"regexp"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/version"

	"github.com/preflux/preflux/kube/fact"
	"github.com/preflux/preflux/kube/internal/cluster"
	"github.com/preflux/preflux/kube/internal/cluster/crd"
	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/memo"
	"github.com/preflux/preflux/kube/internal/plan/effect"
	"github.com/preflux/preflux/kube/internal/plan/order"
	"github.com/preflux/preflux/kube/internal/plan/overlay"
	"github.com/preflux/preflux/kube/internal/plan/result"
	"github.com/preflux/preflux/kube/internal/plan/rights"
	"github.com/preflux/preflux/kube/internal/render/locate"
	"github.com/preflux/preflux/kube/internal/secrecy/redact"
)

// Arriving returns the effect under a topic that takes place before the owner applies
// its objects. If one would, but its owner waits for this one, that owner is returned instead.
func (a *Applier) Arriving(topic effect.Topic) (arrival *effect.Effect, waiting flux.ID) {
	if own := a.own[topic]; own != nil {
		return own, flux.ID{}
	}
	for _, other := range a.View.Lookup(topic) {
		switch {
		case other.Owner == a.Owner() && other.Action != result.Delete:
		case other.Action != result.Delete && a.View.Overlay.Order().May(a.step, other.At):
			waiting = other.Owner
		default:
			a.View.Use(other)
			return other, flux.ID{}
		}
	}
	return nil, waiting
}

// VersionGone reports whether an API version is no longer served when the owner comes to it. If that depends
// on which is quicker, it also returns the other owner. comesFirst says which of the owner's own CRDs count.
func (a *Applier) VersionGone(kind schema.GroupVersionKind, comesFirst func(own *effect.Effect) bool) (gone bool, racer flux.ID) {
	catalog := a.Cluster().Catalog
	_, served := catalog.Find(kind)
	definition, _ := a.Arriving(effect.DefinitionOf(a.Cluster().Host, kind.GroupKind()))
	own := definition != nil && definition.Owner == a.Owner()
	if definition == nil || definition.Status == effect.Refused || own && (definition.Action == result.Delete || !comesFirst(definition)) {
		return !served && catalog.Available(kind.GroupVersion()) == nil, flux.ID{}
	}
	if served && !own && !a.View.Overlay.Order().May(definition.At, a.step) {
		racer = definition.Owner
	}
	return definition.Action == result.Delete || !slices.Contains(flux.ServedKinds(definition.After.Real), kind), racer
}

type schemaKey struct {
	effect.Key
	definition memo.Digest
	version    string
	// today is set for the schema that the definition replaces.
	today bool
}

// findKind fills in how the object's kind will be served. If it will not be, it returns the note that says so.
func (o *object) findKind(ctx context.Context) (*result.Note, error) {
	a, kind := o.applier, o.Manifest.Real.GroupVersionKind()
	catalog := a.Cluster().Catalog
	resource, served := catalog.Find(kind)
	definition, waiting := a.Arriving(effect.DefinitionOf(o.Host, kind.GroupKind()))
	if definition != nil && definition.Status == effect.Refused {
		if !served {
			return nil, fault.Unverifiedf("the kind's own CRD is refused")
		}
		definition = nil
	}
	switch {
	case definition == nil && served:
		o.target.Resource = resource
		return nil, nil
	case definition == nil:
		if err := catalog.Available(kind.GroupVersion()); err != nil {
			return nil, err
		}
		preferred, _ := catalog.Preferred(kind.GroupKind())
		return a.unserved(kind, preferred.Version, waiting)
	case !served && definition.Owner == o.Owner && !definition.Incidental && o.method.ResolvesKindFirst != nil && o.method.ResolvesKindFirst(o.Manifest):
		return &result.Note{Kind: fact.KindMissing, Hint: redact.Const("Helm looks every kind up before it applies anything, " +
			"so the CRD must move from the chart's templates to its crds folder, or to a release of its own.")}, nil
	case definition.Action == result.Delete:
		return &result.Note{Kind: fact.KindMissing, Hint: redact.Const("This change deletes its CRD: keep the CRD, or remove the object too.")}, nil
	}
	defined := definition.After.Real
	if kinds := flux.ServedKinds(defined); !slices.Contains(kinds, kind) {
		return a.unserved(kind, newestVersion(kinds), waiting)
	}
	o.target.NewKind = !served
	o.target.Resource = cluster.Resource{
		GroupVersionKind: kind, Name: flux.StringAt(defined, "spec", "names", "plural"), Namespaced: flux.StringAt(defined, "spec", "scope") != "Cluster",
	}
	compile := func(object *unstructured.Unstructured, today bool) (*crd.Schema, error) {
		key := schemaKey{definition.Key, definition.Digest, kind.Version, today}
		return a.shared.schemas.Do(ctx, key, func() (*crd.Schema, error) { return crd.Compile(object, kind.Version) })
	}
	if o.definition = definition; served && definition.Narrows {
		o.target.Today, _ = compile(definition.Live, true) // Without it, the server's answer stands.
	}
	var err error
	o.target.Schema, err = compile(defined, false)
	if err != nil && ctx.Err() == nil {
		err = fault.Unverifiedf("the schema of %s, which arrives with this change, cannot be used outside the server", kind.Kind)
	}
	return nil, err
}

func newestVersion(kinds []schema.GroupVersionKind) (newest string) {
	for _, kind := range kinds {
		if newest == "" || version.CompareKubeAwareVersionStrings(kind.Version, newest) > 0 {
			newest = kind.Version
		}
	}
	return newest
}

// successors holds the kinds that left their API group. Others keep their group from version to version.
var successors = map[schema.GroupKind]redact.Text{
	{Group: "extensions", Kind: "DaemonSet"}:         redact.Const("apps/v1"),
	{Group: "extensions", Kind: "Deployment"}:        redact.Const("apps/v1"),
	{Group: "extensions", Kind: "ReplicaSet"}:        redact.Const("apps/v1"),
	{Group: "extensions", Kind: "Ingress"}:           redact.Const("networking.k8s.io/v1"),
	{Group: "extensions", Kind: "NetworkPolicy"}:     redact.Const("networking.k8s.io/v1"),
	{Group: "extensions", Kind: "PodSecurityPolicy"}: {},
	{Group: "policy", Kind: "PodSecurityPolicy"}:     {},
}

// unserved explains a kind that will not be served at its version. instead is the version that will be, if any.
func (a *Applier) unserved(kind schema.GroupVersionKind, instead string, waiting flux.ID) (*result.Note, error) {
	if successor, moved := successors[kind.GroupKind()]; moved {
		return &result.Note{Kind: fact.APIRemoved, Subject: successor}, nil
	}
	other := redact.APIVersion(schema.GroupVersion{Group: kind.Group, Version: instead})
	if instead != "" && version.CompareKubeAwareVersionStrings(kind.Version, instead) < 0 && isVersion.MatchString(kind.Version) {
		return &result.Note{Kind: fact.APIRemoved, Subject: other}, nil
	}
	note := &result.Note{Kind: fact.KindMissing}
	if a.Verdict.StaysFailed {
		note.Case = fact.NoRetries
	}
	env, custom := a.View.Env, strings.Contains(kind.Group, ".") && flux.BuiltIn(kind) == nil
	switch {
	case waiting != flux.ID{}:
		note.Other = redact.Object(waiting)
	case custom && env.Mode.Bootstraps() && env.ComesWithCluster(kind.GroupKind()):
		return nil, fault.Unverifiedf("the kind comes with Flux or with the cluster, and this cluster does not serve it yet")
	case custom && a.View.AnySupplier(a.mayInstallKinds):
		return nil, fault.Unverifiedf("the kind is not served yet, and may come from an operator or from something that preflux could not render").
			Fix("Merge what installs it first, and check again.")
	case instead != "":
		note.Hint = redact.Sprintf("The cluster serves this kind as %s.", other)
	}
	return note, nil
}

// isVersion matches what may once have been a version of an API.
var isVersion = regexp.MustCompile(`^v\d+((alpha|beta)\d+)?$`)

// mayInstallKinds reports whether a supplier may install CRDs ahead of this owner.
func (a *Applier) mayInstallKinds(supplier overlay.Supplier) bool {
	owners, start := a.View.Overlay, order.StartOf(supplier.Owner)
	return a.View.MayComeFrom(supplier) || !owners.Order().May(a.step, start) && (supplier.Unknown || supplier.Operator || owners.FreshOrder().May(start, a.step))
}

// findNamespace fills in whether the object's namespace arrives first. If it will not exist, it returns the note that says so.
func (o *object) findNamespace(ctx context.Context) (*result.Note, error) {
	if !o.target.Resource.Namespaced {
		return nil, nil
	}
	if o.Namespace == "" {
		return &result.Note{Kind: fact.NamespaceMissing}, nil
	}
	a, id := o.applier, flux.NewID(flux.NamespaceKind, "", o.Namespace)
	missing := &result.Note{Kind: fact.NamespaceMissing, Subject: redact.Name(id)}
	arrival, waiting := a.Arriving(effect.On(effect.Key{Host: o.Host, ID: id}))
	switch {
	case arrival != nil && arrival.Action == result.Delete:
		missing.Hint = redact.Const("This change deletes the namespace: keep it, or remove the object too.")
		return missing, nil
	case arrival != nil && (arrival.Action == result.Create || arrival.Status == effect.Refused):
		o.target.NewNamespace = true
		return nil, nil
	case o.Live != nil:
		return nil, nil
	}
	if namespace, err := a.Cluster().Get(ctx, id); namespace != nil || fault.Is(err, fault.Unverified) {
		return nil, nil // The dry run will tell.
	} else if err != nil {
		return nil, err
	}
	if waiting != (flux.ID{}) {
		missing.Other = redact.Object(waiting)
		return missing, nil
	}
	if a.View.AnySupplier(a.View.MayComeFrom) {
		return nil, fault.Unverifiedf("the namespace does not exist yet, and may come from something that preflux could not render")
	}
	all, _ := a.Cluster().List(ctx, flux.NamespaceKind, "") // The hint can do without.
	names := make([]string, len(all))
	for i, namespace := range all {
		names[i] = namespace.GetName()
	}
	if i := slices.Index(names, locate.Nearest(o.Namespace, names)); i >= 0 {
		missing.Items = []redact.Text{redact.Suggestion(missing.Subject, redact.LiveName(all[i]))}
	}
	return missing, nil
}

// podNeeds matches admission's refusal of a Pod whose service account or class is missing.
var podNeeds = regexp.MustCompile(`serviceaccount "(.+)" not found|no PriorityClass with name (\S+) was found|RuntimeClass "(.+)" not found`)

// admittedLater reports whether the object is refused only for want of another that is there by the time it is applied.
func (o *object) admittedLater(refusal error) bool {
	if refusal == nil {
		return false
	}
	a := o.applier
	var needed flux.ID
	switch match := podNeeds.FindStringSubmatch(refusal.Error()); {
	case rights.IsBinding(o.ID) && apierrors.IsNotFound(refusal):
		// The server looks a binding's role up, unless an administrator asks, as the controllers are.
		if needed, _ = rights.BoundRole(a.Verdict.Identity.Account, o.Manifest.Real); a.Verdict.Identity.IsPreflux() {
			return true
		}
	case o.Kind != "Pod" || match == nil:
		return false
	case match[1] != "":
		needed = flux.NewID(flux.AccountKind, o.Namespace, match[1])
	case match[2] != "":
		needed = flux.NewID(flux.PriorityClassKind, "", match[2])
	default:
		needed = flux.NewID(flux.RuntimeClassKind, "", match[3])
	}
	if a.Verdict.Merge.Find(needed) != nil {
		return a.Traits.AppliesInOrder || slices.ContainsFunc(a.Verdict.Effects, func(earlier *effect.Effect) bool { return earlier.ID == needed })
	}
	arrival, _ := a.Arriving(effect.On(effect.Key{Host: o.Host, ID: needed}))
	return arrival != nil && arrival.Action == result.Create
}
