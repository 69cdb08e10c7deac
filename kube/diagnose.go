package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/preflux/preflux/kube/internal/cluster"
	"github.com/preflux/preflux/kube/internal/flux"
)

// A Diagnosis is the result of one check of a cluster.
type Diagnosis struct {
	Check string
	// Detail says what was found, if the check passes.
	Detail string
	// Err and Fix are empty if it passes.
	Err, Fix string
}

// writeGuard names the admission policy, and its binding, that deny preflux every real write.
const writeGuard = "preflux-dry-run-only"

// Diagnose checks that a cluster can be planned on for the repositories at these addresses. It writes nothing.
func (p *Planner) Diagnose(ctx context.Context, c Cluster, repositoryURLs ...string) []Diagnosis {
	conn, err := p.connect(c)
	var found installation
	if err == nil {
		found, err = conn.discover(ctx)
	}
	if err != nil {
		return []Diagnosis{{Check: "access", Err: err.Error(), Fix: "Check the cluster's kubeconfig and context, and apply the role from deploy/ there."}}
	}
	user, _ := conn.client.Identity(ctx) // An older server cannot tell; the guard's check then says so.
	all := []Diagnosis{
		{Check: "access", Detail: fmt.Sprintf("Kubernetes %s, as %s", found.home.catalog.Version, cmp.Or(user, "an unknown user"))},
		found.diagnoseFlux(),
		found.diagnoseRole(ctx),
		found.diagnoseGuard(ctx, user),
	}
	for _, url := range repositoryURLs {
		d := Diagnosis{Check: "source", Detail: "follows " + url}
		if err := found.follows(url, c.Sources); err != nil {
			d = Diagnosis{Check: d.Check, Err: err.Error(), Fix: "List the cluster only under repositories that it follows, or set its sources."}
		}
		all = append(all, d)
	}
	return all
}

func (in installation) diagnoseFlux() Diagnosis {
	if _, served := in.home.catalog.Preferred(flux.KustomizationKind); !served {
		return Diagnosis{Check: "Flux", Err: "the cluster does not serve Kustomizations", Fix: "Bootstrap Flux, or choose another cluster."}
	}
	var versions []string
	for _, name := range []string{flux.KustomizeController, flux.HelmController} {
		versions = append(versions, name+" "+cmp.Or(in.controllers[name].Version, "assumed to be Flux 2.9's"))
	}
	return Diagnosis{Check: "Flux", Detail: fmt.Sprintf("%s; %d Kustomizations and HelmReleases", strings.Join(versions, ", "), len(in.owners))}
}

// diagnoseRole checks that preflux may read and dry-run every kind that Flux applies here.
func (in installation) diagnoseRole(ctx context.Context) Diagnosis {
	kinds := map[schema.GroupKind]bool{flux.SecretKind: true, flux.ConfigMapKind: true}
	for _, owner := range in.owners {
		for _, entry := range owner.Inventory() {
			kinds[entry.GroupKind] = kinds[entry.GroupKind] || !owner.Remote
		}
	}
	var lacking []string
	checked := 0
	for _, resource := range in.home.catalog.Resources() {
		// The role leaves admission policies out on purpose: the write guard cannot protect them.
		if !kinds[resource.GroupKind()] || resource.Group == "admissionregistration.k8s.io" {
			continue
		}
		checked++
		for _, verb := range []string{"get", "create", "patch"} {
			allowed, err := in.home.client.May(ctx, verb, resource, "", "")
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
		return Diagnosis{Check: "role", Err: "preflux may not read and dry-run " + strings.Join(lacking, ", "), Fix: widenRole}
	}
	return Diagnosis{Check: "role", Detail: fmt.Sprintf("covers the %d kinds that Flux applies", checked)}
}

// diagnoseGuard reads the policy and its binding. Trying a real write would be the better proof, but preflux sends none.
func (in installation) diagnoseGuard(ctx context.Context, user string) Diagnosis {
	fail := func(format string, args ...any) Diagnosis {
		return Diagnosis{Check: "write guard", Err: fmt.Sprintf(format, args...), Fix: "Apply the admission policy from deploy/ to the cluster, and have it match preflux's identity."}
	}
	var specs [2]string
	for i, kind := range []string{"ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding"} {
		found, err := in.home.list(ctx, schema.GroupKind{Group: "admissionregistration.k8s.io", Kind: kind}, cluster.Selector{Fields: "metadata.name=" + writeGuard})
		if err != nil {
			return fail("the %s cannot be read: %v", kind, err)
		}
		if len(found) == 0 {
			return fail("there is no %s named %s, so the cluster itself would let preflux write", kind, writeGuard)
		}
		spec, _ := json.Marshal(found[0].Object["spec"]) // It came from JSON.
		specs[i] = string(spec)
	}
	switch quoted := []string{"'" + user + "'", `\"` + user + `\"`}; {
	case !strings.Contains(specs[0], "request.dryRun") || !strings.Contains(specs[1], `"Deny"`) || !strings.Contains(specs[1], `"policyName":"`+writeGuard+`"`):
		return fail("the policy %s is not bound to deny writes", writeGuard)
	case user == "" || !slices.ContainsFunc(quoted, func(name string) bool { return strings.Contains(specs[0], name) }):
		return fail("the policy %s does not name %s", writeGuard, cmp.Or(user, "this identity"))
	}
	return Diagnosis{Check: "write guard", Detail: "the policy " + writeGuard + " denies this identity every write that is not a dry run"}
}
