package recorder

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"os"
	"slices"
	"strings"

	"golang.org/x/tools/txtar"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/preflux/preflux/kube/kubetest"
	"github.com/preflux/preflux/kube/kubetest/internal/controllers"
	"github.com/preflux/preflux/kube/kubetest/internal/registry"
	"github.com/preflux/preflux/kube/kubetest/internal/scenario"
	"github.com/preflux/preflux/kube/kubetest/internal/state"
)

// A Recording is the two parts that make a scenario a case.
type Recording struct {
	// Live holds an object on each line.
	Live  []byte
	Truth kubetest.Truth
}

// Record plays a case's scenario on a new cluster. A case with a recorded cluster and no history
// starts from that cluster, and any other from an empty one.
func Record(ctx context.Context, c *kubetest.Case, s *scenario.Scenario) (_ *Recording, err error) {
	if slices.ContainsFunc(c.Live, func(obj state.Object) bool { return obj.GetKind() == "ResourceSet" }) {
		return nil, errors.New("the case needs Flux Operator, which the recorder does not run")
	}
	if slices.ContainsFunc(s.Revisions, func(r scenario.Revision) bool {
		return slices.ContainsFunc(slices.Collect(maps.Values(r.Files)), registry.NamedIn)
	}) {
		server, err := registry.Start(registry.RecordedPort, registry.RecordedOtherPort)
		if err != nil {
			return nil, err
		}
		defer server.Close()
	}
	workloads := c.Header["workloads"] != nil || c.Truth.Stuck != nil
	cluster, err := kubetest.Options{ServiceAccounts: workloads}.Start(ctx)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, cluster.Stop()) }()
	restored := len(c.Live) > 0 && !s.HasHistory()
	if restored {
		if err := cluster.Restore(ctx, withOwnersStatusOnly(c.Live)...); err != nil {
			return nil, err
		}
	}
	set, err := controllers.Start(ctx, controllers.Options{
		Config: cluster.Config, Kubeconfig: cluster.Kubeconfig, Find: kubetest.Program, Workloads: workloads, Flags: controllerFlags(c),
	})
	if err != nil {
		return nil, err
	}
	defer set.Stop()
	dir, err := os.MkdirTemp("", "recorder-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	run := &Run{
		Client: cluster.Client, Controllers: set, Scenario: s,
		Repo: kubetest.Repo{Dir: dir}, URL: kubetest.RepoURL, Namespace: controllers.Namespace,
	}
	if err := run.Import(ctx); err != nil {
		return nil, err
	}
	if restored {
		return run.record(ctx, run.playFromBase)
	}
	return run.record(ctx, run.playFromStart)
}

func (r *Run) record(ctx context.Context, play func(context.Context) (*Outcome, error)) (*Recording, error) {
	outcome, err := play(ctx)
	if err != nil {
		return nil, err
	}
	recording := &Recording{Truth: outcome.Truth}
	if r.Controllers.RunsWorkloads() {
		if recording.Truth.Fragile, err = r.Fragile(ctx, outcome.Truth.Stuck); err != nil {
			return nil, err
		}
	}
	for owner, message := range recording.Truth.Messages {
		recording.Truth.Messages[owner] = r.Controllers.Portable(message)
	}
	for _, key := range slices.Sorted(maps.Keys(outcome.Before)) {
		if obj := outcome.Before[key]; worthKeeping(obj) {
			line, err := restorable(obj).MarshalJSON()
			if err != nil {
				return nil, err
			}
			recording.Live = append(recording.Live, r.Controllers.Portable(string(line))...)
		}
	}
	return recording, nil
}

func (r *Run) playFromStart(ctx context.Context) (outcome *Outcome, err error) {
	if err := r.Controllers.StartOwners(); err != nil {
		return nil, err
	}
	if err := r.Bootstrap(ctx); err != nil {
		return nil, err
	}
	for revision := 1; revision <= r.Scenario.Head(); revision++ {
		before, err := r.Prepare(ctx, revision)
		if err != nil {
			return nil, err
		}
		if outcome, err = r.Merge(ctx, revision, before); err != nil {
			return nil, err
		}
	}
	return outcome, nil
}

// playFromBase starts the owners' controllers only after the merge, or they would undo the restored drift.
func (r *Run) playFromBase(ctx context.Context) (*Outcome, error) {
	if err := errors.Join(r.Controllers.Fetch(ctx, r.Part), r.Controllers.AwaitWorkloads(ctx, r.Part)); err != nil {
		return nil, err
	}
	before, err := r.Prepare(ctx, 1)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(r.push(ctx, 1), r.Controllers.Fetch(ctx, r.Part), r.Controllers.StartOwners()); err != nil {
		return nil, err
	}
	return r.Merge(ctx, 1, before)
}

// withOwnersStatusOnly drops the status that stands for artifacts and Pods, which the controllers must make anew.
func withOwnersStatusOnly(live []state.Object) (objects []state.Object) {
	for _, obj := range live {
		obj = obj.DeepCopy()
		if kind := obj.GetKind(); kind != "Kustomization" && kind != "HelmRelease" {
			delete(obj.Object, "status")
		}
		objects = append(objects, obj)
	}
	return objects
}

// controllerFlags returns the flags in a case's header, or else those of its recorded Deployments.
func controllerFlags(c *kubetest.Case) map[string][]string {
	flags := map[string][]string{}
	for _, line := range c.Header["controller"] {
		name, flag, _ := strings.Cut(line, " ")
		flags[name] = append(flags[name], flag)
	}
	for _, obj := range c.Live {
		containers, _, _ := unstructured.NestedSlice(obj.Object, "spec", "template", "spec", "containers")
		if obj.GetNamespace() == controllers.Namespace && len(containers) > 0 && flags[obj.GetName()] == nil {
			flags[obj.GetName()], _, _ = unstructured.NestedStringSlice(containers[0].(map[string]any), "args")
		}
	}
	return flags
}

// worthKeeping is false for what every test cluster has, and for what a workload's controller made, but for claims.
func worthKeeping(obj state.Object) bool {
	managers := obj.GetManagedFields()
	builtIn := len(managers) > 0 && !slices.ContainsFunc(managers, func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Manager != "kube-apiserver" && entry.Manager != "clusterrole-aggregation-controller"
	})
	return !builtIn && !strings.HasSuffix(obj.GetName(), ".fluxcd.io") &&
		(metav1.GetControllerOfNoCopy(obj) == nil || obj.GetKind() == "PersistentVolumeClaim")
}

func restorable(obj state.Object) state.Object {
	obj = obj.DeepCopy()
	for _, name := range []string{"uid", "resourceVersion", "creationTimestamp", "generation"} {
		unstructured.RemoveNestedField(obj.Object, "metadata", name)
	}
	return obj
}

// Fill puts the recording into a case's archive, in place of an older one.
func (r *Recording) Fill(archive *txtar.Archive) error {
	truth, err := json.MarshalIndent(r.Truth, "", " ")
	archive.Files = slices.DeleteFunc(archive.Files, func(f txtar.File) bool { return f.Name == "live.jsonl" || f.Name == "truth.json" })
	archive.Files = append(archive.Files, txtar.File{Name: "live.jsonl", Data: r.Live}, txtar.File{Name: "truth.json", Data: truth})
	return err
}
