package bot_test

import (
	"slices"
	"testing"
	"time"

	"github.com/preflux/preflux/bot"
	"github.com/preflux/preflux/bot/githubtest"
	"github.com/preflux/preflux/checks"
	"github.com/preflux/preflux/kube"
)

// openAs opens a pull request to which one person has pushed an order, in a file of its own.
func (w *world) openAs(login, branch, order string) *githubtest.Pull {
	must(w.repo.PushAs(login, branch, map[string]string{scriptFile + "-" + branch: order}))
	return must(w.repo.Open(branch, login))
}

// wantRealValues checks whether a commit was ever planned with the secrets themselves.
func (w *world) wantRealValues(commit string, want bool) {
	w.t.Helper()
	if got := slices.ContainsFunc(w.script.asked(), func(r kube.Request) bool { return r.Head == commit && !r.WithholdNewSecretUses }); got != want {
		w.t.Errorf("%.7s was planned with the real values: %t, want %t", commit, got, want)
	}
}

func TestNewUseOfASecretWaitsForASecondPerson(t *testing.T) {
	t.Parallel()
	eachWayOfHearing(t, func(t *testing.T, w *world, replicas []bot.Config) {
		w.repo.Grant("pia", "write")
		w.repo.Grant("sam", "write")
		w.serveAll(replicas)
		pull := w.openAs("wes", "chart", "use-secret lose")
		must(w.repo.PushAs("pia", "chart", map[string]string{"README.md": "More."}))
		for range 110 { // More pushes than one page holds.
			must(w.repo.PushAs("ada", "chart", nil))
		}
		w.hub.Take()
		head := must(w.repo.PushAs("ada", "chart", nil))
		run := w.expect(head, 0, "action_required")
		contains(t, run.Summary, "second person")

		// The author's word counts for the loss of data alone.
		contains(t, w.refusal(pull, "wes", "/preflux accept"), "@wes You opened this pull request")
		run = w.expect(head, run.ID, "action_required")
		contains(t, w.refusal(pull, "pia", "/preflux accept"), "@pia You pushed to this pull request")
		pull.Review("pia", "APPROVED")
		pull.Comment("wes", "/recheck")
		run = w.expect(head, run.ID, "action_required")
		w.wantRealValues(head, false)

		pull.Review("sam", "APPROVED")
		contains(t, w.expect(head, run.ID, "success").Summary, "real-values", "use of a secret was accepted by `sam`")
		next := must(w.repo.PushAs("wes", "chart", nil))
		w.expect(next, 0, "action_required")
		w.wantRealValues(next, false)
	})
}

func TestAdminsNeedNoSecondPerson(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.serve()
	pull := w.openAs("ada", "chart", "use-secret")
	contains(t, w.expect(pull.Head(), 0, "success").Summary, "real-values", "only admins pushed")
	contains(t, w.expect(enqueueBehind(pull, ""), 0, "success").Summary, "real-values")

	must(w.repo.PushAs("wes", "chart", nil))
	head := must(w.repo.PushAs("ada", "chart", nil))
	run := w.expect(head, 0, "action_required")
	w.wantRealValues(head, false)
	pull.Comment("ada", "/preflux accept")
	contains(t, w.expect(head, run.ID, "success").Summary, "real-values")
}

func TestOnlyAnAdminAcceptsWhereGitHubDoesNotTellWhoPushed(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.serve()
	must(w.repo.PushAs("ada", "theirs", map[string]string{scriptFile: "use-secret"}))
	pull := must(w.repo.OpenFromFork("theirs", "mallory"))
	run := w.expect(pull.Head(), 0, "action_required")
	contains(t, w.refusal(pull, "ada", "/preflux accept"), "comment `/recheck`")
	pull.Comment("wes", "/recheck")
	run = w.expect(pull.Head(), run.ID, "action_required")
	contains(t, w.refusal(pull, "wes", "/preflux accept"), "only an admin can accept")
	w.wantRealValues(pull.Head(), false)
	pull.Comment("ada", "/preflux accept")
	w.expect(pull.Head(), run.ID, "success")
}

func TestWaitForASecondPersonCostsNoRequestWhenItIsPlannedAgain(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.config.RefreshInterval = 400 * time.Millisecond
	w.serve()
	head := w.openAs("wes", "chart", "use-secret").Head()
	w.expect(head, 0, "action_required")
	plans := func(n int) {
		before := w.script.tries(head)
		w.eventually("more plans", func() bool { return w.script.tries(head) >= before+n })
	}
	plans(3)
	used := w.hub.RateLimitUsed()
	if plans(3); w.hub.RateLimitUsed() > used {
		t.Errorf("they cost %d requests", w.hub.RateLimitUsed()-used)
	}
}

func TestMergeGroupGetsRealValuesOnlyIfEachEntryMay(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.serve()
	accepted, waiting, plain := w.openAs("wes", "accepted", "use-secret"), w.openAs("wes", "waiting", "use-other-secret"), w.openAs("wes", "plain", "pass")
	w.idle()
	accepted.Comment("ada", "/preflux accept")
	w.idle()

	first := enqueueBehind(accepted, "")
	w.expect(first, 0, "success")
	w.wantRealValues(first, true)
	for pull, want := range map[*githubtest.Pull]string{plain: "success", waiting: "action_required"} {
		second := enqueueBehind(pull, first)
		w.expect(second, 0, want)
		w.wantRealValues(second, false)
	}
}

func TestOverrideInTheQueueClearsNoUseOfASecretUnlessByAnAdmin(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		order, overrider, conclusion string
		becomesBase                  bool
	}{
		"a use that an overrider passes":    {"use-secret", "wes", "action_required", false},
		"a use that an admin passes":        {"use-secret", "ada", "success", true},
		"an error that an overrider passes": {"fail", "wes", "success", true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			w.config.Overriders = []string{"wes"}
			w.serve()
			urgent, plain := w.openAs("wes", "urgent", c.order), w.openAs("wes", "plain", "pass")
			w.idle()
			urgent.Comment(c.overrider, "/preflux override the shop is down")
			w.idle()

			first := enqueueBehind(urgent, "")
			w.expect(first, 0, "success")
			w.expect(enqueueBehind(plain, first), 0, c.conclusion)
			if got := slices.ContainsFunc(w.script.asked(), func(r kube.Request) bool { return r.Base == first }); got != c.becomesBase {
				t.Errorf("the overridden entry was a plan's base: %t, want %t", got, c.becomesBase)
			}
		})
	}
}

func TestSecretsAreWithheldUnlessTheRuleIsOff(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		policy     checks.Policy
		conclusion string
		withheld   bool
	}{
		"no review": {checks.Policy{Review: []string{}}, "success", true},
		"an error":  {checks.Policy{Levels: map[string]checks.Level{checks.SecretUse: checks.Error}}, "failure", true},
		"off":       {checks.Policy{Levels: map[string]checks.Level{checks.SecretUse: checks.Off}}, "success", false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			w.config.Repositories[0].Policy = c.policy
			w.serve()
			pull := w.openAs("wes", "chart", "use-secret")
			run := w.expect(pull.Head(), 0, c.conclusion)
			if w.wantRealValues(pull.Head(), !c.withheld); c.withheld {
				pull.Comment("ada", "/preflux accept")
				contains(t, w.expect(pull.Head(), run.ID, "success").Summary, "real-values")
			}
		})
	}
}
