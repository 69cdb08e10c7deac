// Package doctor checks that a cluster can be planned on, and writes the role that it takes.
package doctor

import (
	"context"
	"fmt"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/preflux/preflux/kube/internal/cluster/guard"
	"github.com/preflux/preflux/kube/internal/cluster/live"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/engine"
)

// A Diagnosis is the result of one check of a cluster.
type Diagnosis struct {
	Check string
	// Detail says what was found, if the check passes.
	Detail string
	// Err is empty if it passes. A Fix without an Err is a warning.
	Err, Fix string
}

// Diagnose checks that a cluster can be planned on for the repositories at these addresses. It writes nothing.
func Diagnose(ctx context.Context, e *engine.Engine, target engine.Target, repositoryURLs []string) []Diagnosis {
	conn, err := e.Connect(target)
	var found *live.Flux
	if err == nil {
		found, err = conn.Discover(ctx)
	}
	var guarded guard.State
	if err == nil {
		guarded, err = guard.Read(ctx, found.Local)
	}
	if err != nil {
		return []Diagnosis{{Check: "access", Err: err.Error(), Fix: "Check the cluster's kubeconfig and context, and install preflux's role there."}}
	}
	all := []Diagnosis{
		{Check: "access", Detail: fmt.Sprintf("Kubernetes %s, as %s", found.Local.Catalog.Version, guarded.User)},
		diagnoseFlux(found),
		diagnoseRole(ctx, found),
		diagnoseGuard(guarded),
		diagnoseAdmission(ctx, found),
	}
	all = append(all, diagnoseKyverno(ctx, found.Local)...)
	for _, url := range repositoryURLs {
		d := Diagnosis{Check: "source", Detail: "follows " + url}
		if err := found.Follows(ctx, url, target.Sources); err != nil {
			d = Diagnosis{Check: d.Check, Err: err.Error(), Fix: "List the cluster only under repositories that it follows, or set its sources."}
		}
		all = append(all, d)
	}
	return all
}

func diagnoseFlux(found *live.Flux) Diagnosis {
	if _, served := found.Local.Catalog.Preferred(flux.KustomizationKind); !served {
		return Diagnosis{Check: "Flux", Err: "the cluster does not serve Kustomizations", Fix: "Bootstrap Flux, or choose another cluster."}
	}
	var versions, fixes []string
	for _, kind := range flux.OwnerKinds {
		name, controller := kind.Controller, found.Controllers[kind.Controller]
		if _, served := found.Local.Catalog.Preferred(kind.GroupKind); !served || !flux.Versioned(name) {
			continue
		}
		switch limit := controller.CheckVersion(name); {
		case limit != nil:
			versions, fixes = append(versions, limit.Message), append(fixes, limit.Hint)
		case controller.Version == "":
			versions = append(versions, fmt.Sprintf("no version of %s was found, so %s is assumed", name, flux.Assumed()))
			fixes = append(fixes, "Run each controller as a Deployment of its usual name, with its version in the image's tag.")
		default:
			versions = append(versions, name+" "+controller.Version)
		}
	}
	count := 0
	for id := range found.Owners {
		if id.Group != flux.OperatorGroup {
			count++
		}
	}
	return Diagnosis{
		Check: "Flux", Detail: fmt.Sprintf("%s; %d Kustomizations and HelmReleases", strings.Join(versions, "; "), count),
		Fix: strings.Join(slices.Compact(fixes), " "),
	}
}

// diagnoseRole checks that preflux may read and dry-run every kind that Flux applies here.
func diagnoseRole(ctx context.Context, found *live.Flux) Diagnosis {
	kinds := map[schema.GroupKind]bool{flux.SecretKind: true, flux.ConfigMapKind: true}
	for _, owner := range found.Owners {
		for _, entry := range owner.Inventory() {
			kinds[entry.GroupKind] = kinds[entry.GroupKind] || !owner.Remote
		}
	}
	var lacking []string
	deletes := true
	checked := 0
	for _, resource := range found.Local.Catalog.Resources() {
		// The role leaves admission policies out on purpose: the write guard cannot protect them.
		if !kinds[resource.GroupKind()] || resource.Group == admissionv1.GroupName {
			continue
		}
		checked++
		for _, verb := range []string{"get", "create", "patch", "delete"} {
			allowed, err := found.Local.Client.May(ctx, verb, resource, "", "")
			if err != nil {
				return Diagnosis{Check: "role", Err: err.Error(), Fix: "Let preflux create SelfSubjectAccessReviews."}
			}
			if verb == "delete" {
				deletes = deletes && allowed
			} else if !allowed {
				lacking = append(lacking, resource.GroupKind().String())
				break
			}
		}
	}
	if len(lacking) > 0 {
		fix := live.WidenRole + " A kind that no CRD defines needs a rule in rbac.extraRules. Allow it to write only if that kind's API server enforces admission policies."
		return Diagnosis{Check: "role", Err: "preflux may not read and dry-run " + strings.Join(lacking, ", "), Fix: fix}
	}
	d := Diagnosis{Check: "role", Detail: fmt.Sprintf("covers the %d kinds that Flux applies", checked)}
	switch uncovered, err := uncoveredCRDs(ctx, found.Local); {
	case err != nil:
		d.Err, d.Fix = "the CustomResourceDefinitions cannot be checked: "+err.Error(), "Check that preflux has its shipped role."
	case len(uncovered) > 0:
		d.Detail += ", but not " + strings.Join(uncovered, ", ") + ", so changes to those would be unverified"
		d.Fix = live.WidenRole
	case !deletes:
		d.Detail += ", but allows no dry run of a deletion, so those that a webhook judges would be unverified"
		d.Fix = live.WidenRole
	}
	return d
}

// uncoveredCRDs returns the names of the CRDs whose objects preflux may not dry-run.
func uncoveredCRDs(ctx context.Context, local *live.Cluster) (names []string, err error) {
	crds, err := local.List(ctx, flux.CRDKind, "")
	if err != nil {
		return nil, err
	}
	for _, resource := range local.Catalog.Resources() {
		name := resource.Name + "." + resource.Group
		custom := slices.ContainsFunc(crds, func(crd *unstructured.Unstructured) bool { return crd.GetName() == name })
		if !custom || resource.Group == admissionv1.GroupName {
			continue
		}
		allowed, err := local.Client.May(ctx, "patch", resource, "", "")
		if err != nil {
			return nil, err
		}
		if !allowed {
			names = append(names, name)
		}
	}
	return names, nil
}
