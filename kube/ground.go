package kube

import (
	"context"
	"regexp"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/version"

	"github.com/preflux/preflux/kube/internal/cluster"
	"github.com/preflux/preflux/kube/internal/cluster/crd"
	"github.com/preflux/preflux/kube/internal/cluster/dryrun"
	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/render/locate"
)

// arriving returns the effect under a key that takes place before the owner
// applies its objects. If one would, but its owner waits for this one, that owner is returned instead.
func (e *evaluation) arriving(k key) (arrival *effect, waiting flux.ID) {
	if own := e.own[k]; own != nil {
		return own, flux.ID{}
	}
	for _, other := range e.lookup(k) {
		switch {
		case other.owner == e.owner.ID && other.action != Delete:
		case other.action != Delete && e.world.order.Waits(other.owner, e.owner.ID):
			waiting = other.owner
		default:
			e.use(other)
			return other, flux.ID{}
		}
	}
	return nil, waiting
}

type schemaKey struct {
	definition digest
	version    string
}

// findKind fills in how an effect's kind will be served. If it will not be, it returns the fact that says so.
func (e *evaluation) findKind(ctx context.Context, ef *effect, t *dryrun.Target) (*Fact, error) {
	kind := ef.manifest.Real.GroupVersionKind()
	resource, served := e.site.catalog.Find(kind)
	definition, waiting := e.arriving(definitionOf(e.site.host, kind.GroupKind()))
	if definition != nil && definition.refused {
		if !served {
			return nil, fault.Unverifiedf("the kind's own CRD is refused")
		}
		definition = nil
	}
	if definition != nil && !served && definition.owner == e.owner.ID && e.owner.ID.GroupKind == flux.HelmReleaseKind && !definition.incidental && !runsAfterwards(ef.manifest) {
		return &Fact{Kind: KindMissing, Hint: "Helm looks every kind up before it applies anything, so the CRD must move from the chart's templates to its crds folder, or to a release of its own."}, nil
	}
	switch {
	case definition == nil && served:
		t.Resource = resource
		return nil, nil
	case definition == nil:
		if err := e.site.catalog.Available(kind.GroupVersion()); err != nil {
			return nil, err
		}
		preferred, _ := e.site.catalog.Preferred(kind.GroupKind())
		return e.unserved(kind, preferred.Version, waiting)
	case definition.action == Delete:
		return &Fact{Kind: KindMissing, Hint: "This change deletes its CRD: keep the CRD, or remove the object too."}, nil
	}
	object := definition.result.Real
	kinds := servedKinds(object)
	if !slices.Contains(kinds, kind) {
		var newest string
		for _, other := range kinds {
			if newest == "" || version.CompareKubeAwareVersionStrings(other.Version, newest) > 0 {
				newest = other.Version
			}
		}
		return e.unserved(kind, newest, waiting)
	}
	t.NewKind = !served
	t.Resource = cluster.Resource{
		GroupVersionKind: kind, Name: stringAt(object, "spec", "names", "plural"), Namespaced: stringAt(object, "spec", "scope") != "Cluster",
	}
	var err error
	t.Schema, err = e.schemas.Do(ctx, schemaKey{definition.digest, kind.Version}, func() (*crd.Schema, error) { return crd.Compile(object, kind.Version) })
	if err != nil && ctx.Err() == nil {
		err = fault.Unverifiedf("the schema of %s, which arrives with this change, cannot be used outside the server", kind.Kind)
	}
	return nil, err
}

// successors holds the kinds that left their API group. Others keep their group from version to version.
var successors = map[schema.GroupKind]string{
	{Group: "extensions", Kind: "DaemonSet"}:         "apps/v1",
	{Group: "extensions", Kind: "Deployment"}:        "apps/v1",
	{Group: "extensions", Kind: "ReplicaSet"}:        "apps/v1",
	{Group: "extensions", Kind: "Ingress"}:           "networking.k8s.io/v1",
	{Group: "extensions", Kind: "NetworkPolicy"}:     "networking.k8s.io/v1",
	{Group: "extensions", Kind: "PodSecurityPolicy"}: "",
	{Group: "policy", Kind: "PodSecurityPolicy"}:     "",
}

// unserved explains a kind that will not be served at its version. instead is the version that will be, if any.
func (e *evaluation) unserved(kind schema.GroupVersionKind, instead string, waiting flux.ID) (*Fact, error) {
	if successor, moved := successors[kind.GroupKind()]; moved {
		return &Fact{Kind: APIRemoved, Subject: successor}, nil
	}
	other := schema.GroupVersion{Group: kind.Group, Version: instead}.String()
	if instead != "" && version.CompareKubeAwareVersionStrings(kind.Version, instead) < 0 {
		return &Fact{Kind: APIRemoved, Subject: other}, nil
	}
	fact := &Fact{Kind: KindMissing}
	if e.staysFailed {
		fact.Subject = "no-retries"
	}
	custom := strings.Contains(kind.Group, ".") && flux.BuiltIn(kind) == nil
	switch {
	case waiting != flux.ID{}:
		fact.Other = e.names.owner(waiting)
	case custom && e.request.Root != "" && e.comesWithCluster(kind.GroupKind()):
		return nil, fault.Unverifiedf("the kind comes with Flux or with the cluster, and this cluster does not serve it yet")
	case custom && e.maybeSupplied():
		return nil, fault.Unverifiedf("the kind is not served yet, and may come from an operator or from something that preflux could not render").
			Fix("Merge what installs it first, and check again.")
	case instead != "":
		fact.Hint = "The cluster serves this kind as " + other + "."
	}
	return fact, nil
}

// maybeSupplied reports whether an owner ahead of this one may supply more than its effects show.
func (e *evaluation) maybeSupplied() bool {
	return e.anySupplier(func(supplier *effect) bool {
		return e.mayComeFrom(supplier) || !e.world.order.Waits(supplier.owner, e.owner.ID) &&
			(supplier.action == Create || e.world.lasting.Waits(e.owner.ID, supplier.owner))
	})
}

// comesWithCluster reports whether Flux, or the operator's list, provides a kind.
func (r *run) comesWithCluster(kind schema.GroupKind) bool {
	return strings.HasSuffix(kind.Group, ".fluxcd.io") || kind.Group == flux.OperatorGroup ||
		slices.Contains(r.cluster.Provides, kind.Group) || slices.Contains(r.cluster.Provides, kind.String())
}

// findNamespace fills in whether an effect's namespace arrives first. If it will not exist, it returns the fact that says so.
func (e *evaluation) findNamespace(ctx context.Context, ef *effect, t *dryrun.Target, live *unstructured.Unstructured) (*Fact, error) {
	if !t.Resource.Namespaced {
		return nil, nil
	}
	if ef.Namespace == "" {
		return &Fact{Kind: NamespaceMissing}, nil
	}
	id := flux.NewID(flux.NamespaceKind, "", ef.Namespace)
	missing := &Fact{Kind: NamespaceMissing, Subject: e.names.object(id, "").Name}
	arrival, waiting := e.arriving(key{e.site.host, id})
	switch {
	case arrival != nil && arrival.action == Delete:
		missing.Hint = "This change deletes the namespace: keep it, or remove the object too."
		return missing, nil
	case arrival != nil && (arrival.action == Create || arrival.refused):
		t.NewNamespace = true
		return nil, nil
	case live != nil:
		return nil, nil
	}
	if namespace, err := e.get(ctx, e.site, id); namespace != nil || fault.Is(err, fault.Unverified) {
		return nil, nil // The dry run will tell.
	} else if err != nil {
		return nil, err
	}
	if waiting != (flux.ID{}) {
		missing.Other = e.names.owner(waiting)
		return missing, nil
	}
	if e.anySupplier(e.mayComeFrom) {
		return nil, fault.Unverifiedf("the namespace does not exist yet, and may come from something that preflux could not render")
	}
	all, _ := e.listOnce(ctx, e.site, flux.NamespaceKind, "") // The hint can do without.
	candidates := make([]string, len(all))
	for i, namespace := range all {
		candidates[i] = namespace.GetName()
	}
	if i := slices.Index(candidates, locate.Nearest(missing.Subject, candidates)); i >= 0 {
		missing.Items = e.liveNames(ctx, all[i:i+1])
	}
	return missing, nil
}

// podNeeds matches admission's refusal of a Pod whose service account or class is missing.
var podNeeds = regexp.MustCompile(`serviceaccount "(.+)" not found|no PriorityClass with name (\S+) was found|RuntimeClass "(.+)" not found`)

// admittedLater reports whether an object is refused only for want of another that is there by the time it is applied.
func (e *evaluation) admittedLater(ef *effect, refusal error) bool {
	if refusal == nil {
		return false
	}
	var needed flux.ID
	switch match := podNeeds.FindStringSubmatch(refusal.Error()); {
	case slices.Contains(bindingKinds, ef.Kind) && apierrors.IsNotFound(refusal):
		// The server looks a binding's role up, unless an administrator asks, as the controllers are.
		if needed, _ = boundRole(e.access.account, ef.manifest.Real); e.access.asPreflux() {
			return true
		}
	case ef.Kind != "Pod" || match == nil:
		return false
	case match[1] != "":
		needed = flux.NewID(flux.AccountKind, ef.Namespace, match[1])
	case match[2] != "":
		needed = flux.NewID(priorityClassKind, "", match[2])
	default:
		needed = flux.NewID(runtimeClassKind, "", match[3])
	}
	// kustomize-controller dry-runs the objects of a stage together, and Helm applies one after the other.
	if own := e.merge.find(needed); own != nil {
		return e.owner.ID.GroupKind == flux.HelmReleaseKind || flux.Controller{}.Stage(own.Real) < ef.stage
	}
	arrival, _ := e.arriving(key{ef.host, needed})
	return arrival != nil && arrival.action == Create
}

// definedKind returns the kind that a CRD defines.
func definedKind(definition *unstructured.Unstructured) schema.GroupKind {
	return schema.GroupKind{Group: stringAt(definition, "spec", "group"), Kind: stringAt(definition, "spec", "names", "kind")}
}

// servedKinds returns the kind that a CRD defines, at each version that it serves.
func servedKinds(definition *unstructured.Unstructured) []schema.GroupVersionKind {
	versions, _, _ := unstructured.NestedFieldNoCopy(definition.Object, "spec", "versions")
	list, _ := versions.([]any)
	var kinds []schema.GroupVersionKind
	for _, item := range list {
		if fields, _ := item.(map[string]any); fields["served"] == true {
			name, _ := fields["name"].(string)
			kinds = append(kinds, definedKind(definition).WithVersion(name))
		}
	}
	return kinds
}
