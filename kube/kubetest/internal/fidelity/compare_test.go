package main

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/preflux/preflux/kube/kubetest"
	"github.com/preflux/preflux/kube/kubetest/internal/recorder"
	"github.com/preflux/preflux/kube/kubetest/internal/state"
)

// cluster returns a state with a Kustomization that is ready or not, and a ConfigMap that has an owner.
func cluster(t *testing.T, ready, owner string) state.State {
	t.Helper()
	apps := kubetest.Object(t, fmt.Sprintf(`{"apiVersion": "kustomize.toolkit.fluxcd.io/v1", "kind": "Kustomization",
		"metadata": {"name": "apps", "namespace": "flux"}, "status": {"conditions": [{"type": "Ready", "status": %q, "message": "no"}]}}`, ready))
	settings := kubetest.Object(t, fmt.Sprintf(`{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a", "namespace": "web",
		"labels": {"kustomize.toolkit.fluxcd.io/name": %q, "kustomize.toolkit.fluxcd.io/namespace": "flux"}}}`, owner))
	return state.State{state.Key(apps): apps, state.Key(settings): settings}
}

func TestCompareSetsAsideOnlyOldFailuresAndRacesThatWereWarnedOf(t *testing.T) {
	const (
		empty  = `{"conclusion": "success"}`
		warned = `{"conclusion": "success", "findings": [{"rule": "ownership", "level": "warning"}]}`
		unsure = `{"conclusion": "success", "findings": [{"rule": "unverified", "level": "warning", "message": "it changes a default", "items": ["Widget/web/a"]}]}`
		racing = `{"conclusion": "success", "findings": [{"rule": "unverified", "level": "warning", "message": "before it gets the new one", "items": ["Kustomization/flux/apps"]}]}`
		rolls  = `{"conclusion": "success", "changes": [{"kind": "Deployment", "namespace": "web", "name": "shop", "action": "update", "restarts": true}],
			"findings": [{"rule": "pod-refused", "level": "warning", "object": "Deployment/web/shop", "message": "That is so on the base branch too."}]}`
	)
	healthy, failing, moved := cluster(t, "True", "apps"), cluster(t, "False", "apps"), cluster(t, "True", "other")
	failed := kubetest.Truth{Failed: []string{"Kustomization/flux/apps"}}
	recreated := kubetest.Truth{Changes: []kubetest.Change{{Object: "ConfigMap/web/a", Action: "recreate"}}}
	rollout := func(stuck ...string) kubetest.Truth {
		return kubetest.Truth{Changes: []kubetest.Change{{Object: "Deployment/web/shop", Action: "update"}}, Stuck: stuck, Restarted: []string{}}
	}
	recoloured := func(name string) kubetest.Truth {
		return kubetest.Truth{Changes: []kubetest.Change{{Object: "Widget/web/" + name, Action: "update", Fields: []string{"/spec/colour"}}}}
	}
	failedOnNewSpec := kubetest.Truth{Failed: failed.Failed, Changes: []kubetest.Change{{Object: "Kustomization/flux/apps", Action: "update"}}}
	missedFailure, missedChange := "predicted failures [], but Flux had [Kustomization/flux/apps]", "missing: recreate ConfigMap/web/a"
	for name, test := range map[string]struct {
		plan          string
		before, after state.State
		truth         kubetest.Truth
		faults        []string
		race          bool
	}{
		"a new failure":                            {empty, healthy, failing, failed, []string{missedFailure, "conclusion success, want failure"}, false},
		"an old failure, not reached":              {empty, failing, failing, failed, nil, false},
		"a race with a warning":                    {warned, healthy, moved, recreated, nil, true},
		"a race without a warning":                 {empty, healthy, moved, recreated, []string{missedChange}, false},
		"a warning where nothing moves":            {warned, healthy, healthy, recreated, []string{missedChange}, false},
		"a stuck rollout that a failure held back": {rolls, failing, healthy, rollout("Deployment/web/shop"), nil, false},
		"a default that was called unverified":     {unsure, healthy, healthy, recoloured("a"), nil, false},
		"a default of another object":              {unsure, healthy, healthy, recoloured("b"), []string{"missing: update Widget/web/b"}, false},
		"a failure on the spec that a race gave":   {racing, healthy, failing, failedOnNewSpec, nil, true},
		"a failure that the race did not cause":    {racing, healthy, failing, failed, []string{missedFailure, "conclusion success, want failure"}, true},
		"a restart that does not happen": {
			rolls, failing, healthy, rollout(), []string{"restarts for [Deployment/web/shop], but Pods were replaced in []"}, false,
		},
		"an old failure that is reached": {
			`{"conclusion": "success", "owners": [{"id": "Kustomization/flux/apps", "outcome": "applied"}]}`,
			failing, failing, failed, []string{missedFailure}, false,
		},
	} {
		t.Run(name, func(t *testing.T) {
			got, err := compare(kubetest.Output{JSON: test.plan}, &recorder.Outcome{Before: test.before, After: test.after, Truth: test.truth}, nil)
			if err != nil {
				t.Fatal(err)
			}
			if diff := cmp.Diff(test.faults, got.faults); diff != "" || got.race != test.race {
				t.Errorf("race: got %t, want %t; faults (-want +got):\n%s", got.race, test.race, diff)
			}
		})
	}
}
