package bot_test

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/preflux/preflux/bot"
)

func TestPushToTheBasePlansAgainWhatItTouches(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.config.ReplanDelay = time.Millisecond
	w.serve()
	pull, conflicted, overridden := w.open("bump", "pass needs-base"), w.open("conflict", "conflict"), w.open("urgent", "fail")
	w.idle()
	overridden.Comment("ada", "/preflux override urgent")
	w.idle()
	rebased := func() {
		w.deliver()
		w.eventually("the pause to end", func() bool { return strings.Contains(w.metrics(), `{state="scheduled"} 0`) })
		w.idle()
	}

	must(w.repo.Push("main", map[string]string{"apps.md": "Not an input."}))
	rebased()
	w.wantConclusions(pull.Head(), "success")
	if plans := []int{w.script.tries(pull.Head()), w.script.tries(conflicted.Head())}; !slices.Equal(plans, []int{1, 2}) {
		t.Errorf("the plans are %v, want another only of the one that was not finished", plans)
	}

	before := len(w.hub.Requests())
	must(w.repo.Push("main", map[string]string{"apps/web/a.yaml": "a"}))
	tip := must(w.repo.Push("main", map[string]string{"cluster/apps.yaml": "b"}))
	rebased()
	w.wantConclusions(pull.Head(), "success")
	w.wantConclusions(conflicted.Head(), "failure")
	w.wantConclusions(overridden.Head(), "failure success")
	if asked := w.script.asked(); asked[len(asked)-1].Base != tip {
		t.Errorf("the last plan is on %s, want %s", asked[len(asked)-1].Base, tip)
	}
	if calls := apiCalls(w, before, "/api/"); len(calls) > 0 {
		t.Errorf("plans that say the same made requests: %v", calls)
	}

	run := w.repo.Runs(pull.Head())[0]
	tip = must(w.repo.Push("main", map[string]string{flagFile: "off"}))
	run = w.expect(pull.Head(), run.ID, "failure")
	contains(t, w.comment(pull).Body, "This check passed before. It now fails without a new commit, because `main` has moved", "` at `"+tip[:7]+"`", " UTC")
	must(w.repo.Push("main", map[string]string{flagFile: "on"}))
	w.expect(pull.Head(), run.ID, "success")
	w.wantConclusions(pull.Head(), "success failure success")
}

func TestPeopleGoAheadOfBots(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.config.Concurrency = 1
	w.serve()
	first := w.open("first", "hang pass")
	w.underWay(first.Head())
	w.push("bump", "pass")
	bots := must(w.repo.Open("bump", "renovate[bot]"))
	w.deliver()
	w.eventually("the bot's run", func() bool { return w.conclusions(bots.Head()) != "" })
	persons := w.open("fix", "pass")
	w.deliver()
	w.eventually("the person's run", func() bool { return w.conclusions(persons.Head()) != "" })
	w.script.release()
	w.idle()

	var order []string
	for _, request := range w.script.asked() {
		order = append(order, request.Head)
	}
	if diff := cmp.Diff([]string{first.Head(), persons.Head(), bots.Head()}, order); diff != "" {
		t.Errorf("the order of plans (-want +got):\n%s", diff)
	}
}

func TestSlowRepositoryDoesNotStarveAnother(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.config.Concurrency = 1
	other := w.addRepo("acme/other")
	w.serve()
	w.underWay(w.open("stuck", "hang").Head())
	w.open("behind", "hang")
	w.repo = other
	w.expect(w.open("bump", "pass").Head(), 0, "success")
}

func TestStartFindsWhatWebhooksMissed(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	stop := w.serve()
	finished, moved, commanded := w.open("finished", "pass"), w.open("moved", "pass"), w.open("commanded", "fail")
	w.idle()
	stop()
	w.hub.Take()

	w.push("moved", "fail")
	opened := w.open("opened", "pass")
	commanded.Comment("ada", "/preflux override urgent")
	group, _, err := finished.Enqueue()
	check(err)
	if w.hub.Deliver(w.ctx) == nil {
		t.Fatal("a stopped server took webhooks")
	}
	w.serve()
	w.eventually("redeliveries", func() bool { return strings.Contains(w.log.String(), "deliveries that had failed") })
	w.expect(group, 0, "success")
	w.idle()
	w.wantConclusions(finished.Head(), "success")
	w.wantConclusions(moved.Head(), "failure")
	w.wantConclusions(opened.Head(), "success")
	w.wantConclusions(commanded.Head(), "failure success")
}

func TestSweepRunsNowAndThenAndBoundsTheMirror(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.config.SweepInterval = 200 * time.Millisecond
	gone := filepath.Join(w.config.DataDir, "mirrors", "acme", "gone.git")
	check(os.MkdirAll(gone, 0o700))
	w.serve()
	if exists(gone) {
		t.Error("the mirror of a repository that is not configured is kept")
	}
	pull := w.open("bump", "pass")
	w.hub.Take()
	w.expect(pull.Head(), 0, "success")

	pull.Close()
	w.hub.Take()
	w.eventually("the mirror to forget the head", func() bool {
		return !strings.Contains(string(must(exec.Command("git", "-C", w.script.asked()[0].Dir, "show-ref").Output())), "refs/pull/")
	})
	w.wantConclusions(pull.Head(), "success")
}

func TestLostDatabaseHasVerdictsPlannedAgainAndEndsStrayRuns(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	replica := w.spawn(w.config, nil)
	finished, stray := w.open("finished", "pass needs-base"), w.open("stray", "hang pass")
	w.expect(finished.Head(), 0, "success")
	w.eventually("a run in progress", func() bool { return w.conclusions(stray.Head()) == "in_progress" })
	replica.kill()

	w.config.Database = filepath.Join(t.TempDir(), "new.db")
	w.script.release()
	must(w.repo.Push("main", map[string]string{flagFile: "off"}))
	w.hub.Take()
	w.serve()
	w.eventually("a new run", func() bool { return w.conclusions(stray.Head()) == "cancelled success" })
	w.idle()
	w.wantConclusions(finished.Head(), "success failure")
	contains(t, w.comment(finished).Body, "no such field", "had no record")
}

func TestStopDrains(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	stop := w.serve()
	pull := w.open("bump", "hang pass")
	w.underWay(pull.Head())
	go stop()
	w.eventually("the drain", func() bool {
		status, _ := get("http://" + w.config.Listen + "/readyz")
		return status == http.StatusServiceUnavailable
	})
	if status, _ := get("http://" + w.config.Listen + "/healthz"); status != http.StatusOK {
		t.Errorf("/healthz is %d during the drain", status)
	}
	late, _, err := pull.Enqueue()
	check(err)
	w.deliver()
	w.script.release()
	stop()
	w.wantConclusions(pull.Head(), "success")

	w.serve()
	w.expect(late, 0, "success")
}

func TestCheckThatOutlastsTheDrainIsLeftToTheNextStart(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	stop := w.serve()
	pull := w.open("bump", "hang pass")
	w.underWay(pull.Head())
	stop()
	w.wantConclusions(pull.Head(), "in_progress")

	w.script.release()
	w.serve()
	w.wantConclusions(pull.Head(), "success")
}

func TestServeRefusesToStart(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.serve()
	for want, spoil := range map[string]func(*bot.Config){
		"not an RSA key":       func(c *bot.Config) { c.GitHub.PrivateKey = []byte("nonsense") },
		"another preflux uses": func(c *bot.Config) { c.Database = w.config.Database },
		"cannot use mysql://":  func(c *bot.Config) { c.Database = "mysql://db" },
		"may hold a password":  func(c *bot.Config) { c.Database = "postgres://me:hunter2@db:port/" },
		"metricsListen":        func(c *bot.Config) { c.MetricsListen = w.config.MetricsListen },
	} {
		config := w.anotherReplica()
		config.Database = ""
		spoil(&config)
		if err := bot.Serve(w.ctx, config, &w.script, debugLog(&w.log)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("the error is %v, want one with %q", err, want)
		}
	}
}
