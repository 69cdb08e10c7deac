// Package promotion tells whether a cluster already runs a version that a change brings to another.
package promotion

import (
	"cmp"
	"context"
	"path"
	"slices"
	"strings"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/preflux/preflux/kube/internal/cluster"
	"github.com/preflux/preflux/kube/internal/cluster/live"
	"github.com/preflux/preflux/kube/internal/cluster/workload"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/after"
	"github.com/preflux/preflux/kube/internal/plan/notable"
	"github.com/preflux/preflux/kube/internal/plan/overlay"
	"github.com/preflux/preflux/kube/internal/plan/view"
)

// A Version is a chart or an image at a version, and the kind and name of the object that gets it.
type Version struct {
	Kind                  schema.GroupKind
	Object, Name, Version string
}

// A State says how a version does on a cluster. Where several objects have it, the last in this list counts.
type State int

// The states.
const (
	Absent State = iota
	Unknown
	Starting
	Healthy
	Failing
)

// A Run is a version's state on a cluster. Since is set if it is healthy.
type Run struct {
	State State
	Since time.Time
}

// Worst returns the run that counts, of two of the same version.
func Worst(a, b Run) Run {
	if a.State > b.State || a.State == b.State && a.Since.Before(b.Since) {
		return a
	}
	return b
}

// A Cluster answers for one cluster. The zero Cluster knows nothing.
type Cluster struct {
	Flux      *live.Flux
	Revisions *view.Revisions
}

// Find looks for a version in the objects of the same kind and name, in any namespace.
func (c Cluster) Find(ctx context.Context, v Version) (run Run) {
	isRelease := v.Kind == flux.HelmReleaseKind
	if c.Flux == nil || !isRelease && !slices.Contains(workload.Lasting, v.Kind) {
		return Run{State: Unknown}
	}
	objects, err := c.Flux.Local.Select(ctx, v.Kind, cluster.Selector{Fields: fields.OneTermEqualSelector("metadata.name", v.Object).String()})
	if err != nil {
		return Run{State: Unknown}
	}
	for _, object := range objects {
		if isRelease {
			run = Worst(run, c.inRelease(ctx, v, object))
		} else {
			run = Worst(run, c.inWorkload(ctx, v, object))
		}
	}
	return run
}

// isPublic reports whether a text in an owner's objects is certain to be no secret: because no secret
// goes into the owner, or because the base branch spells it out. Otherwise the answer would test a guess at it.
func (c Cluster) isPublic(ctx context.Context, owner flux.ID, text string) bool {
	owners := overlay.New(c.Flux.Owners, nil, nil)
	readsSecrets := slices.ContainsFunc(append(owners.Ancestors(owner), owner), func(id flux.ID) bool {
		return owners.Owner(id) != nil && owners.Owner(id).ReadsSecrets
	})
	return !readsSecrets || text != "" && c.Revisions.Repo.Mentions(ctx, c.Revisions.BaseCommit, text)
}

// inRelease reads Helm's history, whose latest entry comes first.
func (c Cluster) inRelease(ctx context.Context, v Version, object *unstructured.Unstructured) Run {
	release := after.As[helmv2.HelmRelease](object)
	history := release.Status.History
	history.SortByVersion()
	if len(history) == 0 {
		return Run{}
	}
	parent := flux.OwnerIn(object.GetLabels()) // The release's own values cannot choose its chart.
	asked := cmp.Or(flux.StringAt(object, "spec", "chart", "spec", "version"), history[0].ChartVersion)
	if !c.isPublic(ctx, parent, v.Name) || !c.isPublic(ctx, parent, withoutRevision(asked)) {
		return Run{State: Unknown}
	}
	has := func(entry *helmv2.Snapshot) bool {
		return entry.ChartName == v.Name && withoutRevision(entry.ChartVersion) == v.Version
	}
	owner := flux.OwnerOf(object)
	switch attempted := has(history[0]) || history[0].ChartName == v.Name && withoutRevision(release.Status.LastAttemptedRevision) == v.Version; {
	case !attempted:
		return Run{}
	case owner.Failing:
		return Run{State: Failing}
	case !has(history[0]) || history[0].Status != "deployed":
		return Run{State: Starting}
	}
	run := Run{State: Healthy}
	for _, entry := range history {
		if !has(entry) || entry.Status == "failed" {
			break
		}
		run.Since = entry.LastDeployed.Time
	}
	return run
}

func withoutRevision(version string) string {
	return notable.Charts("", "", "chart", version)[0].After
}

// inWorkload takes an image to be the same under another registry, since clusters often have their own mirrors.
func (c Cluster) inWorkload(ctx context.Context, v Version, object *unstructured.Unstructured) (run Run) {
	owner, name := flux.OwnerIn(object.GetLabels()), path.Base(v.Name)
	if !c.isPublic(ctx, owner, name) {
		return Run{State: Unknown}
	}
	for _, image := range (notable.Change{Kind: v.Kind, After: object.Object}).Images() {
		tag, _, _ := strings.Cut(image.After, "@")
		switch {
		case path.Base(image.Name) != name:
		case !c.isPublic(ctx, owner, tag):
			run = Worst(run, Run{State: Unknown})
		case image.After == v.Version:
			run = Worst(run, rolloutOf(object))
		}
	}
	return run
}

// rolloutOf reads a workload's status. Its Pods are at least as old as its last rollout or, if that is not recorded, its last edit.
func rolloutOf(object *unstructured.Unstructured) Run {
	var since time.Time
	for _, entry := range object.GetManagedFields() {
		if entry.Subresource == "" && entry.Time != nil && entry.Time.After(since) {
			since = entry.Time.Time
		}
	}
	status := after.As[appsv1.Deployment](object).Status // The other kinds name these fields alike.
	if status.ObservedGeneration < object.GetGeneration() {
		return Run{State: Starting}
	}
	for _, condition := range status.Conditions {
		switch {
		case condition.Status == corev1.ConditionFalse && condition.Type == appsv1.DeploymentProgressing:
			return Run{State: Failing}
		case condition.Reason == "NewReplicaSetAvailable" && status.ReadyReplicas == 0 && status.Replicas > 0:
			return Run{State: Failing}
		case condition.Reason == "NewReplicaSetAvailable":
			since = condition.LastUpdateTime.Time
		}
	}
	switch {
	case workload.RolledOut(object):
		return Run{Healthy, since}
	case workload.Running(object) == 0:
		return Run{}
	}
	return Run{State: Starting}
}
