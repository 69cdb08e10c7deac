package bot_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/preflux/preflux/bot"
	"github.com/preflux/preflux/bot/githubtest"
	"github.com/preflux/preflux/kube"
)

var (
	unhealthy = kube.Confirmation{Failed: []kube.OwnerStatus{{ID: "Kustomization/flux-system/apps", Reason: "HealthCheckFailed"}}}
	different = kube.Confirmation{Differing: []kube.Object{{Kind: "ConfigMap", Namespace: "web", Name: "settings"}}}
)

// merged opens a pull request that passes, and merges it.
func (w *world) merged(branch, method string, at time.Time) (pull *githubtest.Pull, commit string) {
	w.t.Helper()
	pull = w.open(branch, "pass "+branch)
	w.expect(pull.Head(), 0, "success")
	commit = must(pull.Merge(method, at))
	w.deliver()
	return pull, commit
}

// told returns the line of the comment that starts with these words, once there is one.
func (w *world) told(pull *githubtest.Pull, start string) (line string) {
	w.t.Helper()
	w.eventually("the line "+start, func() bool {
		for line = range strings.Lines(w.comment(pull).Body) {
			if strings.HasPrefix(line, start) {
				return true
			}
		}
		return false
	})
	return line
}

func (w *world) awaitLooks(n int) {
	w.t.Helper()
	before := w.script.looked()
	w.eventually("a look at the cluster", func() bool { return w.script.looked() >= before+n })
}

// awaitOutcome returns once the replicas together have counted so many merges with that outcome.
func (w *world) awaitOutcome(replicas []bot.Config, outcome string, want int) {
	w.t.Helper()
	w.eventually("the outcome "+outcome+" to be counted", func() bool {
		var sum int
		for _, replica := range replicas {
			_, text := get("http://" + replica.MetricsListen + "/metrics")
			_, rest, _ := strings.Cut(text, `preflux_merges_total{cluster="production",outcome="`+outcome+`",repository="acme/Fleet"} `)
			var count int
			_, _ = fmt.Sscan(rest, &count)
			sum += count
		}
		return sum == want
	})
}

func TestMergeIsConfirmedWhateverItsMethod(t *testing.T) {
	t.Parallel()
	eachDatabase(t, func(t *testing.T, w *world, replicas []bot.Config) {
		w.serveAll(withoutReplanDelay(replicas...))
		for _, method := range []string{"merge", "squash", "rebase"} {
			pull, commit := w.merged(method, method, time.Now())
			before := w.comment(pull).Body
			w.awaitLooks(1)
			if body := w.comment(pull).Body; strings.Contains(body, " on production as") {
				t.Fatalf("the comment speaks before Flux has the commit:\n%s", body)
			}
			w.script.fluxAt(commit, kube.Confirmation{}, nil)
			contains(t, w.told(pull, "Applied on production"), "as planned")
			contains(t, w.comment(pull).Body, strings.TrimSpace(before))
		}
		w.awaitOutcome(replicas, "as_planned", 3)
		w.awaitNoJobs()
	})
}

func TestConfirmationOutlastsARestartAndASkippedCommit(t *testing.T) {
	t.Parallel()
	eachDatabase(t, func(t *testing.T, w *world, replicas []bot.Config) {
		w.withoutWebhook(replicas)
		stop := w.serveAll(replicas)
		watched, _ := w.merged("watched", "squash", time.Now())
		w.awaitLooks(1)
		missed := w.open("missed", "pass")
		w.expect(missed.Head(), 0, "success")
		stop()

		must(missed.Merge("merge", time.Now()))
		w.script.fluxAt(must(w.repo.Push("main", map[string]string{"README.md": "Later."})), kube.Confirmation{}, nil)
		w.serveAll(replicas)
		contains(t, w.told(watched, "Applied on production")+w.told(missed, "Applied on production"), "as planned")
		w.awaitOutcome(replicas, "as_planned", 2)
	})
}

func TestDifferenceIsLaidAtALaterCommitOnlyIfThatTouchesThePlan(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.serve()
	for file, outcome := range map[string]string{"README.md": "differs", "apps/settings.yaml": "superseded"} {
		pull, _ := w.merged(outcome, "squash", time.Now())
		w.script.fluxAt(must(w.repo.Push("main", map[string]string{file: "Later."})), different, nil)
		line := w.told(pull, "Applied on production")
		contains(t, line, "differs from the plan", "`ConfigMap web/settings`")
		if strings.Contains(line, "later commit") != (outcome == "superseded") {
			t.Errorf("after a commit to %s, the line is %s", file, line)
		}
		w.awaitOutcome([]bot.Config{w.config}, outcome, 1)
	}
}

func TestFailureAfterTheMergeIsToldAndSoIsItsEnd(t *testing.T) {
	t.Parallel()
	eachDatabase(t, func(t *testing.T, w *world, replicas []bot.Config) {
		w.serveAll(replicas)
		pull, commit := w.merged("bump", "squash", time.Now())
		w.script.fluxAt(commit, unhealthy, nil)
		contains(t, w.told(pull, "Failed on production"), "`Kustomization flux-system/apps`", "HealthCheckFailed")
		w.awaitOutcome(replicas, "failed", 1)

		w.script.fluxAt(commit, kube.Confirmation{}, nil)
		contains(t, w.told(pull, "Applied on production"), "as planned", "failed at first", "HealthCheckFailed")
		if body := w.comment(pull).Body; strings.Contains(body, "Failed on") {
			t.Errorf("the cluster has two lines:\n%s", body)
		}
	})
}

func TestMergeIsGivenUpOnAfterAnHour(t *testing.T) {
	t.Parallel()
	eachDatabase(t, func(t *testing.T, w *world, replicas []bot.Config) {
		w.serveAll(withoutReplanDelay(replicas...))
		longAgo := time.Now().Add(-61 * time.Minute)
		pull, _ := w.merged("ignored", "squash", longAgo)
		contains(t, w.told(pull, "Not applied on production"), "`Kustomization flux-system/apps`")
		w.awaitOutcome(replicas, "not_applied", 1)

		pull = w.open("unseen", "pass")
		w.expect(pull.Head(), 0, "success")
		w.script.fluxAt(must(pull.Merge("squash", longAgo)), kube.Confirmation{}, errors.New("production does not answer"))
		w.deliver()
		contains(t, w.told(pull, "Not applied on production"), "as far as preflux can tell")
		w.awaitOutcome(replicas, "unknown", 1)
		w.awaitNoJobs()
	})
}

func TestPullRequestIsNotPlannedAgainForItsOwnMerge(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.serveAll(withoutReplanDelay(w.config))
	pull := w.open("bump", "pass")
	w.expect(pull.Head(), 0, "success")
	w.script.fluxAt(must(pull.Merge("squash", time.Now())), kube.Confirmation{}, nil)
	for _, d := range w.hub.Take() {
		if d.Event == "push" {
			check(w.hub.Send(w.ctx, d))
		}
	}
	w.told(pull, "Applied on production")
	w.wantConclusions(pull.Head(), "success")
}

func TestOnlyAMergedHeadWithAPlanIsConfirmed(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.serve()
	closed, empty := w.open("closed", "pass"), w.open("empty", "nothing")
	w.idle()
	closed.Close()
	must(empty.Merge("squash", time.Now()))
	hasty := w.open("hasty", "pass")
	w.expect(hasty.Head(), 0, "success")
	w.underWay(w.push("hasty", "hang"))
	must(hasty.Merge("squash", time.Now()))
	w.deliver()
	w.expect(hasty.Head(), 0, "cancelled")
	w.idle()
	if looks := w.script.looked(); looks > 0 {
		t.Errorf("the cluster was looked at %d times", looks)
	}
}
