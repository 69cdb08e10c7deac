package workload_test

import (
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/preflux/preflux/kube/internal/cluster/workload"
	"github.com/preflux/preflux/kube/internal/diff"
)

func object(t *testing.T, kind, spec, status string) *unstructured.Unstructured {
	t.Helper()
	api := "apps/v1"
	if kind == "Job" || kind == "CronJob" {
		api = "batch/v1"
	}
	var fields map[string]any
	if err := yaml.Unmarshal([]byte("apiVersion: "+api+"\nkind: "+kind+"\nspec: {"+spec+"}\nstatus: {"+status+"}"), &fields); err != nil {
		t.Fatal(err)
	}
	return &unstructured.Unstructured{Object: fields}
}

func TestRestartsOnUpdate(t *testing.T) {
	const onDelete, partition = "updateStrategy: {type: OnDelete}", "updateStrategy: {rollingUpdate: {partition: 2}}"
	for name, test := range map[string]struct {
		kind, before, status, after string
		want                        bool
	}{
		"a new template":                   {"Deployment", "template: a", "", "template: b", true},
		"scaling":                          {"Deployment", "replicas: 1", "", "replicas: 3", false},
		"no Pod runs":                      {"Deployment", "replicas: 0, template: a", "", "replicas: 2, template: b", false},
		"no Pod stays":                     {"Deployment", "replicas: 2, template: a", "", "replicas: 0, template: b", false},
		"paused":                           {"Deployment", "template: a", "", "template: b, paused: true", false},
		"unpaused with a rollout to do":    {"Deployment", "replicas: 2, paused: true", "updatedReplicas: 0", "replicas: 2", true},
		"unpaused without a Pod":           {"Deployment", "replicas: 2, paused: true", "observedGeneration: 1", "replicas: 2", false},
		"unpaused and up to date":          {"Deployment", "replicas: 2, paused: true", "updatedReplicas: 2", "replicas: 2", false},
		"a StatefulSet":                    {"StatefulSet", "template: a", "", "template: b", true},
		"OnDelete":                         {"StatefulSet", "template: a, " + onDelete, "", "template: b, " + onDelete, false},
		"all below the partition":          {"StatefulSet", "replicas: 2, template: a", "", "replicas: 2, template: b, " + partition, false},
		"one above the partition":          {"StatefulSet", "replicas: 3, template: a", "", "replicas: 3, template: b, " + partition, true},
		"the partition is lowered":         {"StatefulSet", "replicas: 3, " + partition, "updatedReplicas: 1", "replicas: 3", true},
		"a DaemonSet":                      {"DaemonSet", "template: a", "observedGeneration: 1, currentNumberScheduled: 3", "template: b", true},
		"a DaemonSet on no node":           {"DaemonSet", "template: a", "observedGeneration: 1", "template: b", false},
		"a ReplicaSet keeps its Pods":      {"ReplicaSet", "template: a", "", "template: b", false},
		"a CronJob waits for its next run": {"CronJob", "jobTemplate: a", "", "jobTemplate: b", false},
	} {
		live, after := object(t, test.kind, test.before, test.status), object(t, test.kind, test.after, test.status)
		if got := workload.RestartsOnUpdate(live, after, diff.Values(live.Object, after.Object)); got != test.want {
			t.Errorf("%s: restarts is %t", name, got)
		}
	}
}

func TestRestartsOnRecreate(t *testing.T) {
	for _, test := range []struct {
		kind, spec, status string
		want               bool
	}{
		{"Deployment", "paused: true", "", true},
		{"Deployment", "replicas: 0", "", false},
		{"Job", "", "active: 1", true},
		{"Job", "", "succeeded: 1", false},
	} {
		live := object(t, test.kind, test.spec, test.status)
		if got := workload.RestartsOnRecreate(live, live); got != test.want {
			t.Errorf("%+v: restarts is %t", test, got)
		}
	}
}
