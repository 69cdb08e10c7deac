package doctor

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"
	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/preflux/preflux/kube/internal/cluster"
	"github.com/preflux/preflux/kube/internal/cluster/admission"
	"github.com/preflux/preflux/kube/internal/cluster/live"
	"github.com/preflux/preflux/kube/internal/cluster/policy"
	"github.com/preflux/preflux/kube/internal/flux"
)

// maxProbes bounds the dry runs of one diagnosis.
const maxProbes = 50

var webhookName = regexp.MustCompile(`^admission webhook "([\w.-]+)"`)

// diagnoseAdmission sends a dry run that changes nothing for objects that Flux has applied.
// What refuses that probably refuses preflux, and not the object. Its words are left out, since they may quote a secret.
func diagnoseAdmission(ctx context.Context, found *live.Flux) Diagnosis {
	const check = "admission"
	refusers, asked := map[string]bool{}, 0
	for _, id := range probes(found) {
		resource, _ := found.Local.Catalog.Preferred(id.GroupKind)
		_, _, err := found.Local.Client.DryRun(ctx, cluster.DryRun{
			Resource: resource, Namespace: id.Namespace, Name: id.Name, Patch: types.MergePatchType, Body: []byte("{}"), Manager: "preflux",
		})
		switch {
		case apierrors.IsNotFound(err), cluster.Denied(err): // The role has a check of its own.
			continue
		case err != nil && !cluster.Refusal(err):
			return Diagnosis{Check: check, Err: "a dry run gets no answer: " + err.Error(), Fix: "Check the API server and its admission webhooks."}
		case err != nil:
			read := admission.Read(err, id.Namespace)
			if webhook := webhookName.FindStringSubmatch(read.Message); webhook != nil {
				refusers["the webhook "+webhook[1]] = true
			} else if read.Cause == admission.Policy {
				refusers["the policy "+read.By.Name] = true
			}
		}
		asked++
	}
	if len(refusers) == 0 {
		return Diagnosis{Check: check, Detail: fmt.Sprintf("no policy or webhook refuses preflux, in dry runs of %d of the objects that Flux has applied", asked)}
	}
	return Diagnosis{
		Check: check, Fix: policy.Exemption,
		Detail: "preflux's dry runs of objects that Flux has applied are refused by " + strings.Join(slices.Sorted(maps.Keys(refusers)), " and ") +
			", so changes to them may be unverified",
	}
}

// probes picks an object of each kind, and one in each namespace, from the inventories of the owners that are ready.
func probes(found *live.Flux) (ids []flux.ID) {
	kinds, namespaces := map[schema.GroupKind]bool{}, map[string]bool{}
	for _, id := range slices.SortedFunc(maps.Keys(found.Owners), flux.ID.Compare) {
		owner := found.Owners[id]
		for _, entry := range owner.Inventory() {
			_, served := found.Local.Catalog.Preferred(entry.GroupKind)
			if served && !owner.Failing && !owner.Remote && len(ids) < maxProbes && (!kinds[entry.GroupKind] || !namespaces[entry.Namespace]) {
				kinds[entry.GroupKind], namespaces[entry.Namespace] = true, true
				ids = append(ids, entry.ID)
			}
		}
	}
	return ids
}

// mendedKyverno is the first version whose CEL policies write nothing for a dry run.
const mendedKyverno = "1.17.1"

// diagnoseKyverno finds a Kyverno that makes real writes of preflux's dry runs. It returns nothing if there is none.
func diagnoseKyverno(ctx context.Context, local *live.Cluster) []Diagnosis {
	var writing []string
	for _, name := range []string{"GeneratingPolicy", "MutatingPolicy", "NamespacedGeneratingPolicy", "NamespacedMutatingPolicy"} {
		// Policies that cannot be listed may be there.
		if policies, err := local.List(ctx, schema.GroupKind{Group: "policies.kyverno.io", Kind: name}, ""); err != nil || len(policies) > 0 {
			writing = append(writing, name)
		}
	}
	if len(writing) == 0 {
		return nil
	}
	d := Diagnosis{Check: "Kyverno", Fix: "Upgrade Kyverno to " + mendedKyverno + " or later, or exempt preflux's user from those policies."}
	harm := "can make real writes of a dry run, and the cluster has a " + strings.Join(writing, " and a ")
	switch version := kyvernoVersion(ctx, local); {
	case version == nil:
		d.Detail = "its version cannot be told; before " + mendedKyverno + " it " + harm
	case version.LessThan(semver.MustParse(mendedKyverno)):
		d.Err = fmt.Sprintf("version %s %s", version, harm)
	default:
		return nil
	}
	return []Diagnosis{d}
}

// kyvernoVersion returns the version in the image of Kyverno's admission controller, or nil.
func kyvernoVersion(ctx context.Context, local *live.Cluster) *semver.Version {
	found, _ := local.Select(ctx, flux.DeploymentKind, cluster.Selector{Labels: "app.kubernetes.io/component=admission-controller"}) // An error finds none.
	for _, deployment := range cluster.Typed[appsv1.Deployment](found...) {
		for _, container := range deployment.Spec.Template.Spec.Containers {
			if version := flux.ImageVersion(container.Image); version != nil && container.Name == "kyverno" {
				return version
			}
		}
	}
	return nil
}
