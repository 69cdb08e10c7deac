package helmrelease

import (
	"cmp"
	"context"
	"slices"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/preflux/preflux/kube/internal/cluster/dryrun"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/apply"
	"github.com/preflux/preflux/kube/internal/plan/build"
	"github.com/preflux/preflux/kube/internal/plan/effect"
	"github.com/preflux/preflux/kube/internal/plan/result"
	"github.com/preflux/preflux/kube/internal/render/job"
	"github.com/preflux/preflux/kube/internal/secrecy/redact"
)

// A phase is an event of a release at which hooks run.
type phase struct {
	event string
	name  redact.Text
}

var (
	test            = phase{"test", redact.Const("test")}
	installPhases   = []phase{{"pre-install", redact.Const("pre-install")}, {"post-install", redact.Const("post-install")}, test}
	upgradePhases   = []phase{{"pre-upgrade", redact.Const("pre-upgrade")}, {"post-upgrade", redact.Const("post-upgrade")}, test}
	uninstallPhases = []phase{{"pre-delete", redact.Const("pre-delete")}, {"post-delete", redact.Const("post-delete")}}
)

// deletedAt reports whether Helm deletes a hook at the given moment.
func deletedAt(hook *build.Manifest, moment string) bool {
	policies, set := hook.Real.GetAnnotations()["helm.sh/hook-delete-policy"]
	if !set {
		policies = "before-hook-creation"
	}
	return hook.Real.GetKind() != flux.CRDKind.Kind && strings.Contains(policies, moment)
}

func events(hook *build.Manifest) string { return hook.Real.GetAnnotations()["helm.sh/hook"] }

// runsAfterwards reports whether a manifest is a hook that runs only once the release's objects are there.
func runsAfterwards(m *build.Manifest) bool {
	return events(m) != "" && !strings.Contains(events(m), "pre-install") && !strings.Contains(events(m), "pre-upgrade")
}

// listUninstallHooks lists the hooks that uninstalling a stored release runs.
func listUninstallHooks(a *apply.Applier, stored *flux.Release) {
	name := redact.Foreign
	if a.View.Env.MayNameSecrets(a.Owner()) {
		name = redact.PublicWords
	}
	for _, phase := range uninstallPhases {
		for _, hook := range stored.HooksOf(phase.event) {
			a.Verdict.Hooks = append(a.Verdict.Hooks, redact.Sprintf("%s %s/%s", phase.name, redact.Kind(schema.GroupKind{Kind: hook.Kind}), name(hook.Name)))
		}
	}
}

// runFirstTests follows the stored test hooks of a release that is not upgraded, and has not been tested yet.
func runFirstTests(ctx context.Context, a *apply.Applier, r *release) error {
	if !r.Object.GetTest().Enable || r.current.Status.History.Latest().HasBeenTested() {
		return nil
	}
	tests, err := r.stored.Latest.Tests()
	if err != nil {
		return err
	}
	var manifests []*build.Manifest
	for _, object := range tests {
		if job.RunsTest(r.Object.Spec, object.GetName()) {
			object.SetNamespace(cmp.Or(object.GetNamespace(), r.key.Namespace))
			manifests = append(manifests, storedManifest(ctx, a, flux.IDOf(object), object))
		}
	}
	before, after, err := judgeHooks(ctx, a, r, manifests, []phase{test}, nil)
	a.Commit(slices.Concat(before, after)...)
	return err
}

// hookMethod applies hooks. previous holds the objects of the release that is upgraded or replaced.
func hookMethod(r *release, previous installed) apply.Method {
	helm, action := dryrun.Helm{ServerSide: r.serverSide()}, helmv2.ReleaseActionUpgrade
	if r.installs() {
		action = helmv2.ReleaseActionInstall
	}
	// pruned reports whether a hook was an ordinary object, which is gone by the time it runs.
	pruned := func(m *build.Manifest, current *unstructured.Unstructured) bool {
		return previous[flux.IDOf(current)] != nil && (r.replaces || runsAfterwards(m) && !flux.Kept(current))
	}
	return apply.Method{
		Incidental: true, ResolvesKindFirst: resolvesKindFirst,
		Apply: func(ctx context.Context, t dryrun.Target, m *build.Manifest, current *unstructured.Unstructured) (answer dryrun.Result, err error) {
			switch {
			case current != nil && (deletedAt(m, "before-hook-creation") || pruned(m, current)):
				answer, err = helm.Recreate(ctx, t, m.Real, current)
			case helm.ServerSide:
				answer, err = helm.Apply(ctx, t, m.Real, current)
			default: // Helm only ever creates a hook, and fails on a name that is taken.
				answer, err = helm.Apply(ctx, t, m.Real, nil)
			}
			if deletedAt(m, "before-hook-creation") || deletedAt(m, "hook-succeeded") {
				answer.Verbs = append(answer.Verbs, "delete")
			}
			if answer.Refusal != nil && strings.HasPrefix(events(m), test.event) && flux.IgnoresTestFailures(r.Object, action) {
				answer = dryrun.Result{After: current}
			}
			return answer, err
		},
	}
}

// judgeHooks judges the hooks of some phases, and lists them in the order in which
// they run. It returns the effects that last, from before and after the release's objects.
func judgeHooks(ctx context.Context, a *apply.Applier, r *release, manifests []*build.Manifest, phases []phase, previous installed) (before, after []*effect.Effect, err error) {
	hooks, err := a.Stage(ctx, flux.LastStage, manifests, hookMethod(r, previous))
	for _, phase := range phases {
		for _, e := range hooks {
			if strings.Contains(events(e.Manifest), phase.event) {
				a.Verdict.Hooks = append(a.Verdict.Hooks, redact.Sprintf("%s %s", phase.name, redact.Object(e.ID)))
			}
		}
	}
	for _, e := range hooks {
		e.Drift = e.Drift && a.View.Env.Mode.Audit // It is the upgrade that runs a hook, whether or not the hook changes.
		switch lasts := !deletedAt(e.Manifest, "hook-succeeded") || e.Status == effect.Refused; {
		case lasts && runsAfterwards(e.Manifest):
			after = append(after, e)
		case lasts:
			before = append(before, e)
		case e.Action == result.Recreate: // One that failed earlier was left.
			deletion := &effect.Effect{Key: e.Key, Owner: e.Owner, Resource: e.Resource, At: e.At, Verified: e.Verified, Incidental: true}
			deletion.Delete(e.Live)
			after = append(after, deletion)
		}
	}
	return before, after, err
}
