// Package recorder plays scenarios under real controllers, and records what they do.
package recorder

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1 "k8s.io/client-go/applyconfigurations/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/preflux/preflux/kube/kubetest"
	"github.com/preflux/preflux/kube/kubetest/internal/controllers"
	"github.com/preflux/preflux/kube/kubetest/internal/scenario"
	"github.com/preflux/preflux/kube/kubetest/internal/state"
)

// A Run plays one scenario in one part of a cluster. Call Import and Bootstrap, and then Prepare and
// Merge for each later revision.
type Run struct {
	Client      client.Client
	Controllers *controllers.Set
	Scenario    *scenario.Scenario
	// Repo is an empty folder for the repository, which the controllers know by URL.
	Repo kubetest.Repo
	URL  string
	// Namespace holds the root Kustomization, and is in Part.
	Namespace, Part string
}

// Import makes the repository, with the first revision merged.
func (r *Run) Import(ctx context.Context) error {
	if err := importRevisions(ctx, r.Repo, r.Scenario); err != nil {
		return err
	}
	r.Controllers.Git.Serve(r.URL, r.Repo.Dir)
	return r.push(ctx, 0)
}

// Bootstrap makes the first revision's edits, and has Flux apply its folder cluster.
func (r *Run) Bootstrap(ctx context.Context) error {
	if err := r.Client.Apply(ctx, corev1.Namespace(r.Namespace), client.FieldOwner("kubetest")); err != nil {
		return err
	}
	if _, err := r.Prepare(ctx, 0); err != nil {
		return err
	}
	if err := r.Controllers.Bootstrap(ctx, r.Namespace, r.URL, "./cluster"); err != nil {
		return err
	}
	// Controllers that have just started may fail at their first fetch, and then wait before they retry.
	var root state.Object
	for range 3 {
		if err := r.Controllers.Settle(ctx, r.Part); err != nil {
			return err
		}
		root = r.Controllers.Index.Watched(r.Part)["kustomize.toolkit.fluxcd.io/Kustomization/"+r.Namespace+"/flux-system"]
		if root == nil || state.Attempted(root) {
			return nil
		}
	}
	return fmt.Errorf("the root Kustomization has not found the folder cluster: %s", state.State{"": root}.Failures()[state.Name(root)])
}

// Prepare makes a revision's edits, and returns the state that it will be merged into.
func (r *Run) Prepare(ctx context.Context, revision int) (state.State, error) {
	edits := r.Scenario.Revisions[revision].Edits
	if err := r.editAll(ctx, edits); err != nil {
		return nil, err
	}
	if len(edits) > 0 {
		if err := r.Controllers.AwaitWorkloads(ctx, r.Part); err != nil {
			return nil, err
		}
	}
	return r.Controllers.Index.All(ctx, r.Part)
}

func (r *Run) editAll(ctx context.Context, edits []scenario.Edit) error {
	for _, edit := range edits {
		if err := r.edit(ctx, edit); err != nil && !edit.MayFail {
			return fmt.Errorf("editing %s by hand: %w", state.Name(edit.Object()), err)
		}
	}
	return nil
}

func (r *Run) edit(ctx context.Context, edit scenario.Edit) (err error) {
	obj, manager := edit.Object().DeepCopy(), client.FieldOwner(cmp.Or(edit.Manager, "kubectl"))
	if err := r.fillInOwners(ctx, obj); err != nil {
		return err
	}
	switch {
	case edit.Create != nil:
		err = r.Client.Create(ctx, obj, manager)
	case edit.Apply != nil:
		err = r.Client.Apply(ctx, client.ApplyConfigurationFromUnstructured(obj), manager, client.ForceOwnership)
	case edit.Patch != nil:
		err = r.Client.Patch(ctx, obj, client.Merge, manager)
	default:
		if err := r.Client.Get(ctx, client.ObjectKeyFromObject(obj), obj); err != nil {
			return err
		}
		return r.delete(ctx, obj)
	}
	if err != nil {
		return err
	}
	return r.Controllers.Index.AwaitWrite(ctx, obj)
}

// fillInOwners gives an object's owner references their UIDs, which a scenario cannot know.
func (r *Run) fillInOwners(ctx context.Context, obj state.Object) error {
	references := obj.GetOwnerReferences()
	for i, reference := range references {
		owner := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: reference.APIVersion, Kind: reference.Kind}}
		if err := r.Client.Get(ctx, client.ObjectKey{Namespace: obj.GetNamespace(), Name: reference.Name}, owner); err != nil {
			return err
		}
		references[i].UID = owner.UID
		obj.SetOwnerReferences(references)
	}
	return nil
}

func (r *Run) delete(ctx context.Context, obj state.Object) error {
	if err := r.Client.Delete(ctx, obj.DeepCopy(), client.PropagationPolicy("Background")); client.IgnoreNotFound(err) != nil {
		return err
	}
	return r.Controllers.Index.AwaitDeletion(ctx, obj)
}

func (r *Run) push(ctx context.Context, revision int) error {
	_, err := r.Repo.Git(ctx, "update-ref", "refs/heads/"+kubetest.BaseBranch, mergedRef(revision))
	return err
}

// An Outcome is what the controllers made of one merge.
type Outcome struct {
	Before, After state.State
	// Truth leaves Fragile nil.
	Truth kubetest.Truth
	// FailingBefore names the stuck CronJobs that did not run before the merge either.
	FailingBefore []string
}

// Merge merges a revision into the state that Prepare returned, and waits for the controllers.
func (r *Run) Merge(ctx context.Context, revision int, before state.State) (*Outcome, error) {
	if err := r.push(ctx, revision); err != nil {
		return nil, err
	}
	if err := r.Controllers.Settle(ctx, r.Part); err != nil {
		return nil, err
	}
	after, err := r.collected(ctx)
	if err != nil {
		return nil, err
	}
	truth := kubetest.Truth{Messages: after.Failures(), Changes: []kubetest.Change{}}
	truth.Failed = slices.AppendSeq([]string{}, maps.Keys(truth.Messages))
	slices.Sort(truth.Failed)
	for _, change := range state.Changes(before, after) {
		truth.Changes = append(truth.Changes, kubetest.Change(change))
	}
	var failing []string
	if r.Controllers.RunsWorkloads() {
		truth.Restarted = state.Restarted(before, after)
		truth.Stuck, err = r.shortOfPods(ctx, func(cronJob state.Object) bool { return newJobTemplate(before[state.Key(cronJob)], cronJob) })
		if err == nil {
			failing, err = r.failingToo(ctx, before, truth.Stuck)
		}
	}
	return &Outcome{Before: before, After: after, Truth: truth, FailingBefore: failing}, err
}

// collected returns the state once the garbage collector has deleted the claims without an owner. It learns of a new kind
// only every 30 seconds, and never of one that has gone by then, so a claim may stay.
func (r *Run) collected(ctx context.Context) (now state.State, err error) {
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(time.Second) {
		if now, err = r.Controllers.Index.All(ctx, r.Part); err != nil || len(now.Select(now.Ownerless)) == 0 || time.Now().After(deadline) {
			return now, err
		}
	}
}

// Close deletes what would slow down the other parts of the cluster: Flux's objects, CRDs and policies.
// The rest stays, since deleting a Namespace is costly.
func (r *Run) Close(ctx context.Context) (err error) {
	objects := r.Controllers.Index.Watched(r.Part)
	for _, owner := range objects.Select(state.IsOwner) {
		suspend := client.RawPatch(client.Merge.Type(), []byte(`{"spec": {"suspend": true}}`))
		err = errors.Join(err, client.IgnoreNotFound(r.Client.Patch(ctx, owner.DeepCopy(), suspend)))
	}
	for _, obj := range objects {
		if state.IsFlux(obj) || obj.GetNamespace() == "" && obj.GetKind() != "Namespace" {
			err = errors.Join(err, client.IgnoreNotFound(r.Client.Delete(ctx, obj.DeepCopy())))
		}
	}
	return err
}
