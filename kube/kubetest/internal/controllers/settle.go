package controllers

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"time"

	"github.com/fluxcd/pkg/apis/meta"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/preflux/preflux/kube/kubetest/internal/state"
)

const (
	// patience bounds every wait.
	patience = 3 * time.Minute
	// maxIntervals ends the wait for owners that never agree, such as two that declare one object.
	maxIntervals = 4
	// A workload is stuck when nothing has changed for retryPause after each of this many retries in a row.
	retries    = 3
	retryPause = 700 * time.Millisecond
)

// Fetch makes source-controller fetch the sources of a part of the cluster now, and waits until it has.
func (s *Set) Fetch(ctx context.Context, part string) error {
	repositories := func(obj state.Object) bool { return state.IsSource(obj) && obj.GetKind() != "HelmChart" }
	if err := s.request(ctx, part, repositories); err != nil {
		return err
	}
	return s.await(ctx, part, state.State.SourceBusy)
}

// Settle fetches the sources of a part of the cluster, and waits for the state that lasts: owners are
// reconciled again, as their intervals would have it, until that changes nothing, and each workload
// has its Pods or is stuck. An owner that fails is no error.
func (s *Set) Settle(ctx context.Context, part string) error {
	if err := s.Fetch(ctx, part); err != nil {
		return err
	}
	if err := s.settleOwners(ctx, part, func(state.Object) bool { return true }); err != nil {
		return err
	}
	return s.AwaitWorkloads(ctx, part)
}

// InstallReleases starts helm-controller alone, and waits for the state that lasts without kustomize-controller.
func (s *Set) InstallReleases(ctx context.Context, part string) error {
	if err := s.startOwner("helm-controller"); err != nil {
		return err
	}
	return s.settleOwners(ctx, part, func(obj state.Object) bool { return obj.GetKind() == "HelmRelease" || state.IsSource(obj) })
}

// settleOwners has the chosen owners reconciled until that changes nothing.
func (s *Set) settleOwners(ctx context.Context, part string, chosen func(state.Object) bool) error {
	if err := s.awaitOwners(ctx, part, chosen); err != nil {
		return err
	}
	for range maxIntervals {
		before := s.Index.Watched(part)
		if err := s.request(ctx, part, func(obj state.Object) bool { return chosen(obj) && state.IsOwner(obj) }); err != nil {
			return err
		}
		if err := s.awaitOwners(ctx, part, chosen); err != nil {
			return err
		}
		if s.Index.Watched(part).SameAs(before) {
			break
		}
	}
	return nil
}

// awaitOwners waits until Flux is idle, and no owner waits for a dependency that has become ready.
func (s *Set) awaitOwners(ctx context.Context, part string, chosen func(state.Object) bool) error {
	busy := func(now state.State, obj state.Object) bool { return chosen(obj) && now.Busy(obj) }
	waits := func(obj state.Object) bool { return chosen(obj) && state.Blocked(obj) }
	var tried []string
	for {
		if err := s.await(ctx, part, busy); err != nil {
			return err
		}
		blocked := state.Names(s.Index.Watched(part).Select(waits))
		if slices.Equal(blocked, tried) {
			return nil
		}
		if err := s.request(ctx, part, waits); err != nil {
			return err
		}
		tried = blocked
	}
}

// AwaitWorkloads waits until each workload of a part of the cluster has its Pods, or is stuck.
func (s *Set) AwaitWorkloads(ctx context.Context, part string) error {
	if !s.options.Workloads {
		return nil
	}
	unfinished := func(now state.State, obj state.Object) bool { return state.Short(obj) || now.Orphaned(obj) }
	var last state.State
	for tried := 0; ; tried++ {
		if err := s.await(ctx, part, func(now state.State, obj state.Object) bool {
			return unfinished(now, obj) && s.Index.Quiet(part) < retryPause
		}); err != nil {
			return err
		}
		now := s.Index.Watched(part)
		if last != nil && !samePods(last, now) {
			tried = 0
		}
		if tried == retries || len(now.Select(func(obj state.Object) bool { return unfinished(now, obj) })) == 0 {
			return s.await(ctx, part, state.State.Orphaned)
		}
		// Controllers wait ever longer after a refusal, and any change to the workload ends the wait.
		for _, obj := range now.Select(func(obj state.Object) bool { return state.Short(obj) && obj.GetKind() != "Deployment" }) {
			for _, value := range []string{`"now"`, "null"} {
				if err := s.annotate(ctx, obj, state.RetryAnnotation, value); err != nil {
					return err
				}
			}
		}
		last = now
		time.Sleep(retryPause)
	}
}

// AwaitQuiet waits until Kubernetes' controllers have changed nothing in a part of the cluster for a while.
func (s *Set) AwaitQuiet(ctx context.Context, part string) error {
	return s.await(ctx, part, func(state.State, state.Object) bool { return s.Index.Quiet(part) < retries*retryPause })
}

func samePods(a, b state.State) bool {
	return slices.Equal(state.Names(a.Select(state.IsRunningPod)), state.Names(b.Select(state.IsRunningPod)))
}

// request asks Flux to reconcile some objects, and returns once the index shows the requests.
func (s *Set) request(ctx context.Context, part string, chosen func(state.Object) bool) error {
	token, old := rand.Text(), map[types.UID]bool{}
	for _, obj := range s.Index.Watched(part).Select(chosen) {
		old[obj.GetUID()] = true
		if err := s.annotate(ctx, obj, meta.ReconcileRequestAnnotation, `"`+token+`"`); err != nil {
			return err
		}
	}
	return s.await(ctx, part, func(_ state.State, obj state.Object) bool {
		return old[obj.GetUID()] && obj.GetAnnotations()[meta.ReconcileRequestAnnotation] != token
	})
}

// annotate sets an annotation to a JSON value, under the field manager of the Flux CLI.
func (s *Set) annotate(ctx context.Context, obj state.Object, key, value string) error {
	patch := mergePatch(fmt.Sprintf(`{"metadata": {"annotations": {%q: %s}}}`, key, value))
	return client.IgnoreNotFound(s.client.Patch(ctx, obj.DeepCopy(), patch, client.FieldOwner("flux")))
}

func mergePatch(text string) client.Patch { return client.RawPatch(types.MergePatchType, []byte(text)) }

// await waits until no object of a part of the cluster is pending.
func (s *Set) await(ctx context.Context, part string, pending func(state.State, state.Object) bool) error {
	var left []state.Object
	err := wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, patience, true, func(context.Context) (bool, error) {
		now := s.Index.Watched(part)
		left = now.Select(func(obj state.Object) bool { return pending(now, obj) })
		return len(left) == 0, context.Cause(s.life)
	})
	if err != nil {
		return fmt.Errorf("waiting for the controllers to finish with %v: %w", state.Names(left), err)
	}
	return nil
}
