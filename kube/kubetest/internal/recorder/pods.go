package recorder

import (
	"context"
	"reflect"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/preflux/preflux/kube/kubetest/internal/state"
)

// Fragile deletes every running Pod and fires every CronJob, and returns the workloads that are then
// short of Pods and were not stuck.
func (r *Run) Fragile(ctx context.Context, stuck []string) ([]string, error) {
	for _, pod := range r.Controllers.Index.Watched(r.Part).Select(state.IsRunningPod) {
		if err := r.delete(ctx, pod); err != nil {
			return nil, err
		}
	}
	if err := r.Controllers.AwaitQuiet(ctx, r.Part); err != nil {
		return nil, err
	}
	if err := r.Controllers.AwaitWorkloads(ctx, r.Part); err != nil {
		return nil, err
	}
	short, err := r.shortOfPods(ctx, func(state.Object) bool { return true })
	return slices.DeleteFunc(short, func(name string) bool { return slices.Contains(stuck, name) }), err
}

// shortOfPods returns the workloads that lack Pods, with the chosen CronJobs whose next Job would.
func (r *Run) shortOfPods(ctx context.Context, chosen func(cronJob state.Object) bool) ([]string, error) {
	now := r.Controllers.Index.Watched(r.Part)
	short := now.Stuck()
	for _, cronJob := range now.Select(func(obj state.Object) bool { return obj.GetKind() == "CronJob" && chosen(obj) }) {
		ran, err := r.fire(ctx, cronJob)
		if err != nil {
			return nil, err
		}
		if !ran {
			short = append(short, state.Name(cronJob))
		}
	}
	slices.Sort(short)
	return short, nil
}

// failingToo returns the stuck CronJobs that do not run in their earlier form either.
func (r *Run) failingToo(ctx context.Context, before state.State, stuck []string) (failing []string, err error) {
	for _, cronJob := range before.Select(func(obj state.Object) bool {
		return obj.GetKind() == "CronJob" && slices.Contains(stuck, state.Name(obj))
	}) {
		ran, err := r.fire(ctx, cronJob)
		if err != nil {
			return nil, err
		}
		if !ran {
			failing = append(failing, state.Name(cronJob))
		}
	}
	return failing, nil
}

// fire makes a CronJob's Job, reports whether it ran, and deletes it again.
func (r *Run) fire(ctx context.Context, cronJob state.Object) (ran bool, err error) {
	job := &unstructured.Unstructured{Object: jobTemplate(cronJob)}
	job.SetAPIVersion("batch/v1")
	job.SetKind("Job")
	job.SetNamespace(cronJob.GetNamespace())
	job.SetGenerateName(cronJob.GetName() + "-fired-")
	if err := r.Client.Create(ctx, job); apierrors.IsForbidden(err) || apierrors.IsInvalid(err) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	if err := r.Controllers.Index.AwaitWrite(ctx, job); err != nil {
		return false, err
	}
	if err := r.Controllers.AwaitWorkloads(ctx, r.Part); err != nil {
		return false, err
	}
	// Its Pod is the proof, since a busy controller is slow to count that in the Job's status.
	ran = len(r.Controllers.Index.Watched(r.Part).Select(func(obj state.Object) bool { return metav1.IsControlledBy(obj, job) })) > 0
	return ran, r.delete(ctx, job)
}

func jobTemplate(cronJob state.Object) map[string]any {
	template, _, _ := unstructured.NestedMap(cronJob.Object, "spec", "jobTemplate")
	return template
}

func newJobTemplate(old, cronJob state.Object) bool {
	return old == nil || !reflect.DeepEqual(jobTemplate(old), jobTemplate(cronJob))
}
