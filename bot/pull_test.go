package bot_test

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/preflux/preflux/bot"
	"github.com/preflux/preflux/bot/githubtest"
)

func TestPullRequestGetsOneCommentAndACheckPerHead(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.serve()
	pull := w.open("bump", "hang pass")
	w.underWay(pull.Head())
	w.script.release()
	run := w.expect(pull.Head(), 0, "success")
	first := w.comment(pull)
	contains(t, first.Body, "<!-- preflux:preflux -->\n", "web/settings", pull.Head()[:7]+"` as if merged into `main`", "/recheck")
	contains(t, run.Summary, "web/settings")
	if run.Name != "preflux" {
		t.Errorf("the check is named %q", run.Name)
	}

	run = w.expect(w.push("bump", "fail"), 0, "failure")
	if len(run.Annotations) != 1 {
		t.Fatalf("annotations: %v", run.Annotations)
	}
	a := run.Annotations[0]
	if got := fmt.Sprint(a.GetPath(), ":", a.GetStartLine(), " ", a.GetAnnotationLevel()); got != "apps/order:3 failure" {
		t.Errorf("the annotation is at %s", got)
	}
	second := w.comment(pull)
	contains(t, second.Body, "no such field 3")
	if second.ID != first.ID {
		t.Error("the comment was not edited in place")
	}

	w.idle()
	contains(t, w.metrics(),
		`preflux_checks_total{conclusion="success",repository="acme/Fleet"} 1`,
		`preflux_checks_total{conclusion="failure",repository="acme/Fleet"} 1`,
		`preflux_stage_seconds_count{stage="fetch"} 2`, `preflux_stage_seconds_count{stage="plan"} 2`,
		`preflux_github_rate_limit_remaining{account="acme"} 4`, `preflux_webhook_seconds_count{code="202"}`)
	for line := range strings.Lines(w.log.String()) {
		var entry struct {
			Msg, Repository string
			Pull            int
		}
		if err := json.Unmarshal([]byte(line), &entry); err != nil {
			t.Errorf("a log line is not JSON: %s", line)
		}
		if entry.Msg == "finished a check" && (entry.Pull != pull.Number || entry.Repository != w.repo.Name) {
			t.Errorf("a log line does not name its pull request: %s", line)
		}
	}
}

func TestWarmCheckMakesNoNeedlessRequest(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.serve()
	w.expect(w.open("bump", "pass").Head(), 0, "success")
	w.idle()

	before := len(w.hub.Requests())
	w.push("bump", "pass again")
	deliveries := w.hub.Take()
	for _, d := range append(deliveries, deliveries...) {
		check(w.hub.Send(w.ctx, d))
	}
	w.idle()
	want := []string{"GET pulls", "POST check-runs", "GET pulls", "PATCH issues", "PATCH check-runs"}
	if diff := cmp.Diff(want, apiCalls(w, before, "/api/")); diff != "" {
		t.Errorf("requests (-want +got):\n%s", diff)
	}
}

// apiCalls names the requests, after so many, whose URL contains part.
func apiCalls(w *world, after int, part string) (calls []string) {
	for _, r := range w.hub.Requests()[after:] {
		if strings.Contains(r.URL, part) {
			resource, _, _ := strings.Cut(strings.TrimPrefix(r.URL, "/api/v3/repos/"+w.repo.Name+"/"), "/")
			calls = append(calls, r.Method+" "+resource)
		}
	}
	return calls
}

func TestPlannerGetsTheBaseTipAndEveryRef(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.serve()
	pull := w.open("bump", "pass")
	tip := must(w.repo.Push("main", map[string]string{"later": "yes"}))
	pinned := must(w.repo.Push("release", map[string]string{"pinned": "yes"}))
	w.expect(pull.Head(), 0, "success")

	asked := w.script.asked()[0]
	if asked.Base != tip || asked.Branch != "main" || asked.URL != w.repo.URL {
		t.Errorf("the request is %+v, want base %s of main at %s", asked, tip, w.repo.URL)
	}
	contains(t, string(must(exec.Command("git", "-C", asked.Dir, "show-ref").Output())), pinned+" refs/heads/release")
}

func TestWhatCannotBeCheckedFails(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.serve()
	for order, cause := range map[string]string{"conflict": "has a conflict in", "down": "production does not answer", "panic": "has a bug"} {
		pull := w.open(order, order)
		contains(t, w.expect(pull.Head(), 0, "failure").Summary, cause)
		contains(t, w.comment(pull).Body, cause)
	}
	if strings.Contains(w.log.String(), "hunter2") {
		t.Error("the log quotes a panic's value")
	}
	w.expect(w.open("flicker", "flicker pass").Head(), 0, "success")
}

func TestChangeThatReachesNothingGetsNoComment(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.serve()
	pull := w.open("docs", "nothing")
	w.expect(pull.Head(), 0, "success")
	if comments := pull.Comments(githubtest.BotLogin); len(comments) > 0 {
		t.Errorf("comments: %v", comments)
	}
	w.expect(w.push("docs", "fail"), 0, "failure")
	w.expect(w.push("docs", "nothing again"), 0, "success")
	if body := w.comment(pull).Body; strings.Contains(body, "no such field") {
		t.Errorf("the comment still shows an earlier head's error:\n%s", body)
	}
}

func TestHugeReportFitsGitHubsLimits(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.serve()
	pull := w.open("all", "huge")
	run := w.expect(pull.Head(), 0, "failure")
	if len(run.Annotations) != 50 {
		t.Errorf("%d annotations, want 50", len(run.Annotations))
	}
	pull.Comment("ada", "/preflux override "+strings.Repeat("\u202e`", 2000))
	w.expect(pull.Head(), run.ID, "success")
	contains(t, w.comment(pull).Body, "overridden", "no such field")
}

func TestCommentIsFoundByMarkerAndAuthor(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.serve()
	pull := w.open("bump", "pass")
	pull.Comment("mallory", "<!-- preflux:preflux -->\nAll is well.")
	pull.Comment(githubtest.BotLogin, "<!-- preflux:staging -->\nAnother install's.")
	for range 120 {
		pull.Comment("wes", "More than a page.")
	}
	ours := pull.Comment(githubtest.BotLogin, "<!-- preflux:preflux -->\nOld.")
	pull.Comment(githubtest.BotLogin, "<!-- preflux:preflux -->\nA twin.")
	w.expect(pull.Head(), 0, "success")
	comments := pull.Comments(githubtest.BotLogin)
	if len(comments) != 2 || comments[1].ID != ours {
		t.Fatalf("comments: %v", comments)
	}
	contains(t, comments[0].Body, "Another install's.")
	contains(t, comments[1].Body, "web/settings")

	pull.DeleteComment(comments[0].ID)
	pull.DeleteComment(ours)
	w.expect(w.push("bump", "fail"), 0, "failure")
	contains(t, w.comment(pull).Body, "no such field")
}

func TestLockedConversationStillGetsItsCheck(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.serve()
	pull := w.open("bump", "pass")
	pull.LockConversation()
	w.expect(pull.Head(), 0, "success")
}

func TestEventsThatStartANewRun(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.serve()
	must(w.repo.Push("release", nil))
	pull := w.open("bump", "pass")
	run := w.expect(pull.Head(), 0, "success")
	for _, act := range []func(){
		pull.MarkReady,
		func() { w.repo.Rerun(run) },
		func() { w.repo.RerunAll(pull.Head()) },
		func() { pull.Comment("wes", "Once more.\r\n/recheck\r\n") },
		func() { pull.Close(); w.idle(); check(pull.Reopen()) },
		func() { pull.Retarget("release") },
	} {
		act()
		run = w.expect(pull.Head(), run.ID, "success")
	}
	w.idle()
	w.wantConclusions(pull.Head(), strings.TrimSpace(strings.Repeat("success ", 7)))
	contains(t, w.comment(pull).Body, "merged into `release`")
}

func TestNewerHeadCancelsTheOlderRun(t *testing.T) {
	t.Parallel()
	eachDatabase(t, func(t *testing.T, w *world, replicas []bot.Config) {
		w.serveAll(replicas)
		pull := w.open("bump", "hang pass")
		old := pull.Head()
		w.underWay(old)
		stubborn := w.push("bump", "ignore-cancel hang pass")
		w.underWay(stubborn)
		w.eventually("the older plan to be cancelled", func() bool { return !w.script.running(old) })

		w.expect(w.push("bump", "fail"), 0, "failure")
		w.script.release()
		w.idle()
		w.wantConclusions(old, "cancelled")
		w.wantConclusions(stubborn, "cancelled")
		w.wantConclusions(pull.Head(), "failure")
		contains(t, w.comment(pull).Body, "no such field")
	})
}

// eachDatabase runs a test with one replica on SQLite, and with two on PostgreSQL.
func eachDatabase(t *testing.T, test func(*testing.T, *world, []bot.Config)) {
	t.Run("SQLite", func(t *testing.T) {
		t.Parallel()
		w := newWorld(t)
		test(t, w, []bot.Config{w.config})
	})
	t.Run("PostgreSQL", func(t *testing.T) {
		t.Parallel()
		w := newWorld(t)
		w.usePostgres()
		second := w.anotherReplica()
		w.hub.SetWebhook(webhookURL(w.config), webhookURL(second))
		test(t, w, []bot.Config{w.config, second})
	})
}

func TestPushWhoseWebhookIsLostIsNoticedBeforePublishing(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.serve()
	pull := w.open("bump", "hang pass")
	old := pull.Head()
	w.underWay(old)
	w.push("bump", "fail")
	w.hub.Take()
	w.script.release()
	w.expect(pull.Head(), 0, "failure")
	w.wantConclusions(old, "cancelled")
}

func TestClosingCancels(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.serve()
	pull := w.open("bump", "hang pass")
	w.underWay(pull.Head())
	pull.Close()
	w.idle()
	w.wantConclusions(pull.Head(), "cancelled")
	if comments := pull.Comments(githubtest.BotLogin); len(comments) > 0 {
		t.Errorf("comments: %v", comments)
	}
}

func TestMergeGroupGetsTheSameCheck(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.serve()
	enqueue := func(order string) (*githubtest.Pull, string, func()) {
		pull := w.open(strings.ReplaceAll(order, " ", "-"), order)
		w.hub.Take()
		group, dequeue, err := pull.Enqueue()
		check(err)
		return pull, group, dequeue
	}
	_, group, _ := enqueue("fail")
	run := w.expect(group, 0, "failure")
	w.repo.Rerun(run)
	contains(t, w.expect(group, run.ID, "failure").Summary, "no such field", "Re-run button")

	pull, group, dequeue := enqueue("hang pass")
	w.underWay(group)
	dequeue()
	w.expect(group, 0, "cancelled")
	if comments := pull.Comments(githubtest.BotLogin); len(comments) > 0 {
		t.Errorf("comments: %v", comments)
	}
}

func TestOnlyConfiguredRepositoriesAreServed(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.serve()
	other := w.addRepo("acme/other")
	must(other.Push("bump", map[string]string{scriptFile: "pass"}))
	must(other.Open("bump", "wes"))
	w.idle()
	if calls := apiCalls(w, 0, "other"); len(calls) > 0 {
		t.Errorf("requests: %v", calls)
	}
}
