package bot_test

import (
	"strings"
	"testing"
	"time"

	"github.com/preflux/preflux/bot"
	"github.com/preflux/preflux/bot/githubtest"
)

// eachWayOfHearing runs a test on each database, with a webhook and without.
func eachWayOfHearing(t *testing.T, test func(*testing.T, *world, []bot.Config)) {
	t.Run("webhook", func(t *testing.T) { t.Parallel(); eachDatabase(t, test) })
	t.Run("polling", func(t *testing.T) {
		t.Parallel()
		eachDatabase(t, func(t *testing.T, w *world, replicas []bot.Config) {
			w.withoutWebhook(replicas)
			test(t, w, replicas)
		})
	})
}

// refusal returns the App's reply to a command.
func (w *world) refusal(pull *githubtest.Pull, author, command string) string {
	w.t.Helper()
	before := len(replies(pull))
	pull.Comment(author, command)
	w.deliver()
	w.eventually("a reply", func() bool { return len(replies(pull)) > before })
	return replies(pull)[before]
}

func TestAcceptingEndsTheWaitOfOneHead(t *testing.T) {
	t.Parallel()
	eachWayOfHearing(t, func(t *testing.T, w *world, replicas []bot.Config) {
		stop := w.serveAll(replicas)
		pull := w.open("drop", "lose")
		run := w.expect(pull.Head(), 0, "action_required")
		contains(t, run.Title, "data-loss")
		contains(t, w.comment(pull).Body, "/preflux accept")
		w.idle()
		stop()

		stop = w.serveAll(replicas)
		pull.Comment("mallory", "/preflux accept")
		pull.Comment("wes", "/preflux accept")
		run = w.expect(pull.Head(), run.ID, "success")
		contains(t, run.Summary, "Accepted", "wes")
		contains(t, w.comment(pull).Body, "Accepted", "wes")
		contains(t, w.log.String(), `"msg":"findings were accepted"`, `"author":"wes","rules":["data-loss"]`)
		w.idle()
		stop()

		w.serveAll(replicas)
		pull.Comment("wes", "/recheck")
		w.expect(pull.Head(), run.ID, "success")
		w.wantConclusions(pull.Head(), "action_required success success")
		w.expect(w.push("drop", "lose again"), 0, "action_required")
	})
}

func TestApprovingReviewEndsTheWait(t *testing.T) {
	t.Parallel()
	eachWayOfHearing(t, func(t *testing.T, w *world, replicas []bot.Config) {
		w.repo.Grant("approver[bot]", "write")
		w.serveAll(replicas)
		pull := w.open("drop", "hang lose")
		w.underWay(pull.Head())
		pull.Review("ada", "APPROVED") // before there is a finding
		w.script.release()
		run := w.expect(pull.Head(), 0, "action_required")
		pull.Review("approver[bot]", "APPROVED")
		pull.Review("ada", "COMMENTED")
		pull.Review("mallory", "APPROVED")
		w.deliver()
		w.eventually("the reviews to be read", func() bool { return strings.Contains(w.log.String(), "an approving review ends no wait") })
		w.wantConclusions(pull.Head(), "action_required")

		pull.Review("ada", "APPROVED")
		contains(t, w.expect(pull.Head(), run.ID, "success").Summary, "Accepted", "ada")
	})
}

func TestReviewIsFoundThoughTheAppDoesNotSubscribe(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.hub.Withhold("pull_request_review")
	w.serve()
	pull := w.open("drop", "lose")
	run := w.expect(pull.Head(), 0, "action_required")
	pull.Review("ada", "APPROVED")
	w.expect(pull.Head(), run.ID, "success")
	w.idle()
	contains(t, w.metrics(), `preflux_checks_total{conclusion="action_required",repository="acme/Fleet"} 1`)
}

func TestAcceptingPassesOnlyWhatWasShown(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.config.RefreshInterval = time.Second
	w.serve()
	broken := w.open("broken", "fail")
	w.expect(broken.Head(), 0, "failure")
	contains(t, w.refusal(broken, "ada", "/preflux accept"), "An error cannot be accepted")

	both := w.open("both", "lose fail")
	run := w.expect(both.Head(), 0, "failure")
	both.Comment("ada", "/preflux accept")
	w.expect(both.Head(), run.ID, "failure")

	// A further finding comes between the comment and its delivery.
	pull := w.open("drop", "lose lose-if-tightened")
	run = w.expect(pull.Head(), 0, "action_required")
	pull.Comment("wes", "/preflux accept")
	held := w.hub.Take()
	w.script.set(func(s *script) { s.tightened = true })
	run = w.expect(pull.Head(), run.ID, "action_required")
	check(w.hub.Send(w.ctx, held[len(held)-1]))
	run = w.expect(pull.Head(), run.ID, "action_required")
	w.eventually("a reply", func() bool { return len(replies(pull)) > 0 })
	contains(t, replies(pull)[0], "@wes The check has a finding that is newer")

	pull.Comment("ada", "/preflux accept")
	contains(t, w.expect(pull.Head(), run.ID, "success").Summary, "ada", "wes")
}

func TestMergeGroupPassesIfEachEntrysFindingsWereAccepted(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.serve()
	pulls := map[string]*githubtest.Pull{}
	for name, order := range map[string]string{"good": "pass", "accepted": "lose", "waiting": "lose-other"} {
		must(w.repo.Push(name, map[string]string{scriptFile + "-" + name: order}))
		pulls[name] = must(w.repo.Open(name, "wes"))
	}
	w.idle()
	pulls["accepted"].Comment("wes", "/preflux accept")
	w.idle()
	for queue, want := range map[string]string{
		"accepted good":    "success",
		"good accepted":    "success",
		"waiting accepted": "action_required",
		"accepted waiting": "action_required",
	} {
		var head string
		for name := range strings.FieldsSeq(queue) {
			head = enqueueBehind(pulls[name], head)
			w.idle()
		}
		contains(t, w.expect(head, 0, want).Summary, "A merge group takes no comments")
	}
}
