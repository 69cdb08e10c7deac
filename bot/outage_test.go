package bot_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/preflux/preflux/bot"
	"github.com/preflux/preflux/bot/githubtest"
)

func gitIsDown(r *http.Request) githubtest.Fault {
	if strings.HasPrefix(r.URL.Path, "/api/") {
		return nil
	}
	return githubtest.Unavailable
}

// waiting sends the webhooks that wait, and returns the commit's newest run once that says what it waits for.
func (w *world) waiting(commit string) (run githubtest.CheckRun) {
	w.t.Helper()
	w.deliver()
	w.eventually("a run that waits", func() bool {
		if runs := w.repo.Runs(commit); len(runs) > 0 {
			run = runs[len(runs)-1]
		}
		return strings.Contains(run.Title, "will try again")
	})
	return run
}

func TestCheckHealsAfterAClusterOutageAndARestart(t *testing.T) {
	t.Parallel()
	eachDatabase(t, func(t *testing.T, w *world, replicas []bot.Config) {
		stop := w.serveAll(replicas)
		pull := w.open("bump", "down pass")
		run := w.expect(pull.Head(), 0, "failure")
		contains(t, run.Title, "Waiting for production", "will try again")
		contains(t, w.comment(pull).Body, "will try again", "production does not answer")

		stop()
		w.serveAll(replicas)
		tries := len(w.script.asked())
		w.eventually("another try", func() bool { return len(w.script.asked()) > tries })
		w.script.release()
		w.expect(pull.Head(), run.ID, "success")
		w.wantConclusions(pull.Head(), "failure success")
		if body := w.comment(pull).Body; strings.Contains(body, "try again") {
			t.Errorf("the comment still waits:\n%s", body)
		}
	})
}

func TestCheckHealsAfterAGitOutage(t *testing.T) {
	t.Parallel()
	eachDatabase(t, func(t *testing.T, w *world, replicas []bot.Config) {
		w.serveAll(replicas)
		w.hub.Inject(gitIsDown)
		pull := w.open("bump", "pass")
		run := w.expect(pull.Head(), 0, "failure")
		contains(t, run.Summary, "Waiting for GitHub's Git server", "503")
		w.hub.Inject(nil)
		w.expect(pull.Head(), run.ID, "success")
		if tokens := len(w.hub.Tokens()); tokens > 2*len(replicas) {
			t.Errorf("the outage cost %d tokens", tokens)
		}
	})
}

func TestWaitingChecksTakeTurns(t *testing.T) {
	t.Parallel()
	eachDatabase(t, func(t *testing.T, w *world, replicas []bot.Config) {
		w.serveAll(replicas)
		var pulls []*githubtest.Pull
		for i := range 12 {
			pulls = append(pulls, w.open(fmt.Sprint("bump-", i), "down pass"))
		}
		for _, pull := range pulls {
			w.expect(pull.Head(), 0, "failure")
		}
		// No two probes are less than three seconds apart, however many checks wait.
		start, before := time.Now(), len(w.script.asked())
		w.eventually("two probes", func() bool { return len(w.script.asked()) >= before+2 })
		if probes, most := len(w.script.asked())-before, 2+int(time.Since(start)/(3*time.Second)); probes > most || time.Since(start) < 3*time.Second {
			t.Errorf("%d plans were made in %v of the outage", probes, time.Since(start))
		}

		w.script.release()
		before = len(w.script.asked())
		for _, pull := range pulls {
			w.eventually("a check to heal", func() bool { return w.conclusions(pull.Head()) == "failure success" })
		}
		if plans := len(w.script.asked()) - before; plans > len(pulls) {
			t.Errorf("%d checks took %d plans to heal", len(pulls), plans)
		}
	})
}

func TestOnlyATemporaryErrorOfACurrentHeadIsRetried(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.serveAll(withoutReplanDelay(w.config))
	pushed, closed := w.open("pushed", "down"), w.open("closed", "down")
	w.expect(pushed.Head(), 0, "failure")
	w.expect(closed.Head(), 0, "failure")
	w.expect(w.push("pushed", "misconfigured"), 0, "failure")
	closed.Close()
	w.deliver()
	w.awaitNoJobs()
	if tries := w.script.tries(pushed.Head()); tries != 1 {
		t.Errorf("a permanent error was tried %d times", tries)
	}
}

func TestMergeGroupStaysInTheQueueDuringAnOutage(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.serve()
	pull := w.open("bump", "down pass")
	w.hub.Take()
	group := enqueueBehind(pull, "")
	contains(t, w.waiting(group).Summary, "production does not answer")
	w.eventually("more than the quick tries", func() bool { return w.script.tries(group) > 3 })
	w.script.release()
	w.expect(group, 0, "success")
	w.wantConclusions(group, "success")
}

func TestYoungTokenIsTriedAgain(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.hub.DelayTokens(2 * time.Second)
	w.serve()
	w.expect(w.open("bump", "pass").Head(), 0, "success")
	if tokens := len(w.hub.Tokens()); tokens != 2 {
		t.Errorf("%d tokens were issued, want one for the API and one for Git", tokens)
	}
}

func TestHeadThatTrailsItsWebhookIsWaitedFor(t *testing.T) {
	t.Parallel()
	eachDatabase(t, func(_ *testing.T, w *world, replicas []bot.Config) {
		w.serveAll(replicas)
		pull := w.open("bump", "pass")
		w.expect(pull.Head(), 0, "success")
		catchUp := pull.Lag()
		head, before := w.push("bump", "pass again"), len(w.hub.Requests())
		w.deliver()
		w.eventually("a second look", func() bool { return len(apiCalls(w, before, "/pulls/")) > 1 })
		check(catchUp())
		w.expect(head, 0, "success")
	})
}

func TestLateWebhooksDoNotUseUpTheRateLimit(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.serveAll(withoutReplanDelay(w.config))
	pull := w.open("bump", "pass")
	w.expect(pull.Head(), 0, "success")
	const pushes = 5
	for i := range pushes {
		w.push("bump", fmt.Sprint("pass ", i))
	}
	before := len(w.hub.Requests())
	w.expect(pull.Head(), 0, "success")
	w.awaitNoJobs()
	// An event looks again only until the next one is dealt with. Without that, each would look about nine times.
	if looks := len(apiCalls(w, before, "/pulls/")); looks > 3*pushes {
		t.Errorf("%d pushes had the pull request read %d times", pushes, looks)
	}
}

func TestMissingRefHoldsUpOnlyItsOwnCheck(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.serve()
	late := w.open("late", "pass")
	restore := must(late.HideCommit())
	contains(t, w.waiting(late.Head()).Title, "serve the commit")
	w.expect(w.open("other", "pass").Head(), 0, "success")
	check(restore())
	w.eventually("the check to pass", func() bool { return strings.HasSuffix(w.conclusions(late.Head()), "success") })
}

func TestMovedOrArchivedRepositoryIsToldOnce(t *testing.T) {
	t.Parallel()
	for says, change := range map[string]func(*githubtest.Repo){
		"was renamed or transferred": (*githubtest.Repo).Rename,
		"is archived":                (*githubtest.Repo).Archive,
	} {
		t.Run(says, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			w.config.SweepInterval = 200 * time.Millisecond
			w.serve()
			change(w.repo)
			w.open("bump", "pass")
			w.deliver()
			w.awaitSweeps(5)
			if log := w.log.String(); strings.Count(log, says) != 1 {
				t.Errorf("the log should say once that the repository %s", says)
			}
			_, failed := w.diagnose()
			contains(t, failed, "acme/Fleet: repository: the repository "+says, "in the configuration")
		})
	}
}
