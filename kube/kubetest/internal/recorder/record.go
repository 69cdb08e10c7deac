package recorder

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"golang.org/x/tools/txtar"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/preflux/preflux/kube/kubetest"
	"github.com/preflux/preflux/kube/kubetest/internal/state"
)

// A Recording is the two parts that make a scenario a case.
type Recording struct {
	// Live holds an object on each line.
	Live  []byte
	Truth kubetest.Truth
	// Outcome is what both were made from.
	Outcome *Outcome
}

func (r *Run) record(ctx context.Context, outcome *Outcome) (_ *Recording, err error) {
	recording := &Recording{Truth: outcome.Truth, Outcome: outcome}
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
