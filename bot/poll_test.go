package bot_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/preflux/preflux/bot"
	"github.com/preflux/preflux/bot/githubtest"
)

// withoutWebhook has the replicas poll, and drops every delivery.
func (w *world) withoutWebhook(replicas []bot.Config) {
	for i := range replicas {
		replicas[i].GitHub.WebhookSecret, replicas[i].SweepInterval = nil, 300*time.Millisecond
	}
	w.polling = true
}

// awaitSweeps returns once so many more sweeps have begun.
func (w *world) awaitSweeps(n int) {
	w.t.Helper()
	before := len(w.hub.Requests())
	w.eventually("sweeps", func() bool {
		var begun int
		for _, r := range w.hub.Requests()[before:] {
			if r.URL == "/api/v3/repos/"+w.repo.Name {
				begun++
			}
		}
		return begun >= n
	})
}

func TestPollingFindsWhatWebhooksWouldTell(t *testing.T) {
	t.Parallel()
	eachDatabase(t, func(t *testing.T, w *world, replicas []bot.Config) {
		w.withoutWebhook(replicas)
		w.serveAll(replicas)
		pull := w.open("bump", "fail")
		w.expect(pull.Head(), 0, "failure")
		run := w.expect(w.push("bump", "pass needs-base"), 0, "success")

		must(w.repo.Push("main", map[string]string{flagFile: "off"}))
		run = w.expect(pull.Head(), run.ID, "failure")
		pull.Close()
		w.awaitSweeps(3)
		must(w.repo.Push("main", map[string]string{flagFile: "on"}))
		check(pull.Reopen())
		w.expect(pull.Head(), run.ID, "success")

		w.expect(enqueueBehind(pull, ""), 0, "success")

		stuck := w.open("stuck", "hang")
		w.underWay(stuck.Head())
		stuck.Close()
		w.expect(stuck.Head(), 0, "cancelled")

		if err := w.hub.Send(w.ctx, githubtest.Delivery{GUID: "1", Event: "ping", Body: []byte("{}")}); err == nil || !strings.Contains(err.Error(), "403") {
			t.Errorf("without a secret, a delivery is answered with %v", err)
		}
	})
}

func TestPolledCommandsAreObeyedOnce(t *testing.T) {
	t.Parallel()
	eachDatabase(t, func(t *testing.T, w *world, replicas []bot.Config) {
		w.withoutWebhook(replicas)
		pull := w.open("fix", "fail")
		pull.Comment("wes", "/recheck") // from before the first start
		stop := w.serveAll(replicas)
		run := w.expect(pull.Head(), 0, "failure")
		pull.Comment("mallory", "/recheck")
		pull.Comment("wes", "/recheck")
		run = w.expect(pull.Head(), run.ID, "failure")
		w.awaitSweeps(3)

		stop()
		pull.EditComment(pull.Comment("ada", "Looks risky."), "/preflux override put in her mouth")
		for range 120 {
			pull.Comment("mallory", "More than a page.")
		}
		pull.Comment("ada", "/preflux override urgent")
		w.serveAll(replicas)
		contains(t, w.expect(pull.Head(), run.ID, "success").Summary, "urgent")
		w.awaitSweeps(3)
		w.wantConclusions(pull.Head(), "failure failure success")
		w.wantReactions(pull, "wes", "eyes")
		w.wantReactions(pull, "ada", "eyes")
		if got := pull.Comments("ada")[0].Reactions; len(got) != 1 || got[0] != "confused" {
			t.Errorf("the reactions to an edited comment are %q", got)
		}
	})
}

func TestCommandThatComesByWebhookAndBySweepIsObeyedOnce(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.config.SweepInterval = 200 * time.Millisecond
	w.serve()
	pull := w.open("bump", "pass")
	run := w.expect(pull.Head(), 0, "success")
	pull.Comment("wes", "/recheck")
	w.expect(pull.Head(), run.ID, "success")
	w.awaitSweeps(3)
	w.wantConclusions(pull.Head(), "success success")
}

func TestIdlePollingCostsNoneOfTheRateLimit(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	replicas := []bot.Config{w.config}
	w.withoutWebhook(replicas)
	w.serveAll(replicas)
	w.expect(w.open("bump", "pass").Head(), 0, "success")
	w.awaitSweeps(4)

	used, before := w.hub.RateLimitUsed(), len(w.hub.Requests())
	w.awaitSweeps(4)
	if spent := w.hub.RateLimitUsed() - used; spent > 0 {
		t.Errorf("idle sweeps cost %d requests: %v", spent, apiCalls(w, before, "/api/"))
	}
	for _, r := range w.hub.Requests()[before:] {
		if strings.HasPrefix(r.URL, "/api/") && (r.Method != http.MethodGet || r.Header.Get("If-None-Match") == "") {
			t.Errorf("%s %s is not conditional", r.Method, r.URL)
		}
	}
}
