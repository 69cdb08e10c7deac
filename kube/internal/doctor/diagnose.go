// Package doctor checks that a cluster can be planned on, and writes the role that it takes.
package doctor

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/preflux/preflux/kube/internal/cluster"
	"github.com/preflux/preflux/kube/internal/cluster/live"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/engine"
)

// A Diagnosis is the result of one check of a cluster.
type Diagnosis struct {
	Check string
	// Detail says what was found, if the check passes.
	Detail string
	// Err and Fix are empty if it passes.
	Err, Fix string
}

// writeGuard starts the name of the admission policy, and of its binding, that deny preflux every
// real write. Each release of the chart has its own.
const writeGuard = "preflux-dry-run-only"

// Diagnose checks that a cluster can be planned on for the repositories at these addresses. It writes nothing.
func Diagnose(ctx context.Context, e *engine.Engine, target engine.Target, repositoryURLs []string) []Diagnosis {
	conn, err := e.Connect(target)
	var found *live.Flux
	if err == nil {
		found, err = conn.Discover(ctx)
	}
	if err != nil {
		return []Diagnosis{{Check: "access", Err: err.Error(), Fix: "Check the cluster's kubeconfig and context, and install preflux's role there."}}
	}
	user, _ := conn.Client.Identity(ctx) // An older server cannot tell; the guard's check then says so.
	all := []Diagnosis{
		{Check: "access", Detail: fmt.Sprintf("Kubernetes %s, as %s", found.Local.Catalog.Version, cmp.Or(user, "an unknown user"))},
		diagnoseFlux(found),
		diagnoseRole(ctx, found),
		diagnoseGuard(ctx, found.Local, user),
	}
	for _, url := range repositoryURLs {
		d := Diagnosis{Check: "source", Detail: "follows " + url}
		if err := found.Follows(url, target.Sources); err != nil {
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
	var versions []string
	for _, name := range []string{flux.KustomizeController, flux.HelmController} {
		versions = append(versions, name+" "+cmp.Or(found.Controllers[name].Version, "assumed to be Flux 2.9's"))
	}
	return Diagnosis{Check: "Flux", Detail: fmt.Sprintf("%s; %d Kustomizations and HelmReleases", strings.Join(versions, ", "), len(found.Owners))}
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
	checked := 0
	for _, resource := range found.Local.Catalog.Resources() {
		// The role leaves admission policies out on purpose: the write guard cannot protect them.
		if !kinds[resource.GroupKind()] || resource.Group == "admissionregistration.k8s.io" {
			continue
		}
		checked++
		for _, verb := range []string{"get", "create", "patch"} {
			allowed, err := found.Local.Client.May(ctx, verb, resource, "", "")
			if err != nil {
				return Diagnosis{Check: "role", Err: err.Error(), Fix: "Let preflux create SelfSubjectAccessReviews."}
			}
			if !allowed {
				lacking = append(lacking, resource.GroupKind().String())
				break
			}
		}
	}
	if len(lacking) > 0 {
		return Diagnosis{Check: "role", Err: "preflux may not read and dry-run " + strings.Join(lacking, ", "), Fix: live.WidenRole}
	}
	return Diagnosis{Check: "role", Detail: fmt.Sprintf("covers the %d kinds that Flux applies", checked)}
}

// diagnoseGuard reads the policies and their bindings. Trying a real write would be the better proof, but preflux sends none.
func diagnoseGuard(ctx context.Context, local *live.Cluster, user string) Diagnosis {
	fail := func(format string, args ...any) Diagnosis {
		return Diagnosis{Check: "write guard", Err: fmt.Sprintf(format, args...), Fix: "Install preflux's chart or deploy/access in the cluster, and run preflux as the service account that it makes."}
	}
	// specs has the JSON of each policy and binding that is named like the guard, by its name.
	specs := [2]map[string]string{{}, {}}
	for i, kind := range []string{"ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding"} {
		found, err := local.Select(ctx, schema.GroupKind{Group: "admissionregistration.k8s.io", Kind: kind}, cluster.Selector{})
		if err != nil {
			return fail("the %s cannot be read: %v", kind, err)
		}
		for _, obj := range found {
			if strings.HasPrefix(obj.GetName(), writeGuard) {
				spec, _ := json.Marshal(obj.Object["spec"]) // It came from JSON.
				specs[i][obj.GetName()] = string(spec)
			}
		}
	}
	policies, bindings := specs[0], specs[1]
	result := fail("no ValidatingAdmissionPolicy %s* names %s, so the cluster itself would let it write", writeGuard, cmp.Or(user, "this identity"))
	for _, name := range slices.Sorted(maps.Keys(policies)) {
		policy, binding := policies[name], bindings[name]
		if user == "" || !strings.Contains(policy, "'"+user+"'") && !strings.Contains(policy, `\"`+user+`\"`) {
			continue
		}
		if strings.Contains(policy, "request.dryRun") && strings.Contains(binding, `"Deny"`) && strings.Contains(binding, `"policyName":"`+name+`"`) {
			return Diagnosis{Check: "write guard", Detail: "the policy " + name + " denies this identity every write that is not a dry run"}
		}
		result = fail("the policy %s is not bound to deny writes", name)
	}
	return result
}
