package admission

import (
	"fmt"
	"regexp"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/pod-security-admission/api"
	"k8s.io/pod-security-admission/policy"

	"github.com/preflux/preflux/kube/internal/flux"
)

// A Level is the Pod Security Standard that a namespace enforces.
type Level = api.LevelVersion

// LevelOf returns the level that a namespace's labels set, and whether they set one.
// If they do not, the cluster's default holds, which the API does not show.
func LevelOf(labels map[string]string) (Level, bool) {
	levels, _ := api.PolicyToEvaluate(labels, api.Policy{Enforce: Level{Level: api.LevelPrivileged, Version: api.LatestVersion()}})
	return levels.Enforce, labels[api.EnforceLevelLabel] != ""
}

var violation = regexp.MustCompile(`^violates PodSecurity "(\w+):([^"]+)"`)

// Level returns the level that a refusal by Pod Security names.
func (r *Refusal) Level() Level {
	labels := map[string]string{}
	if match := violation.FindStringSubmatch(r.Message); match != nil {
		labels[api.EnforceLevelLabel], labels[api.EnforceVersionLabel] = match[1], match[2]
	}
	level, _ := LevelOf(labels)
	return level
}

var standards = sync.OnceValue(func() policy.Evaluator {
	evaluator, err := policy.NewEvaluator(policy.DefaultChecks(), nil)
	if err != nil {
		panic(err) // The checks are the library's own.
	}
	return evaluator
})

// JudgeSecurity returns why a level refuses a Pod, or nil.
func JudgeSecurity(level Level, pod *corev1.Pod) *Refusal {
	verdict := policy.AggregateCheckResults(standards().EvaluatePod(level, &pod.ObjectMeta, &pod.Spec))
	if verdict.Allowed {
		return nil
	}
	violates := fmt.Sprintf("violates PodSecurity %q: ", level.String())
	return &Refusal{
		Cause: PodSecurity, By: flux.NewID(flux.NamespaceKind, "", pod.Namespace),
		Message: violates + verdict.ForbiddenDetail(), Rule: violates + verdict.ForbiddenReason(),
	}
}
