package bot_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/preflux/preflux/bot"
	"github.com/preflux/preflux/bot/githubtest"
)

// awaitVerdict waits until a commit's newest run has a conclusion.
func (w *world) awaitVerdict(commit, want string) {
	w.t.Helper()
	w.deliver()
	w.eventually(fmt.Sprintf("%s on %.7s", want, commit), func() bool { return strings.HasSuffix(w.conclusions(commit), want) })
}

func TestCheckFollowsTheClusterQuietly(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.config.RefreshInterval = 400 * time.Millisecond
	w.serve()
	pull := w.open("bump", "pass needs-cluster")
	run := w.expect(pull.Head(), 0, "success")
	before := len(w.hub.Requests())
	w.eventually("more plans", func() bool { return w.script.tries(pull.Head()) > 3 })
	if calls := apiCalls(w, before, "/api/"); len(calls) > 0 {
		t.Errorf("plans that say the same made requests: %v", calls)
	}

	w.script.set(func(s *script) { s.tightened = true })
	contains(t, w.expect(pull.Head(), run.ID, "failure").Summary, "because something in the cluster")
	w.wantConclusions(pull.Head(), "success failure")
	contains(t, w.metrics(), `preflux_replans_total{repository="acme/Fleet",result="changed"} 1`)
}

func TestCheckFollowsWhatFluxApplies(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.config.SweepInterval = 200 * time.Millisecond
	w.serve()
	pull, other := w.open("bump", "pass needs-flux"), w.open("other", "pass")
	run := w.expect(pull.Head(), 0, "success")
	w.expect(other.Head(), 0, "success")
	w.script.set(func(s *script) { s.applied = "off" })
	contains(t, w.expect(pull.Head(), run.ID, "failure").Summary, "because the state of Flux's objects")
	if plans := w.script.tries(other.Head()); plans != 1 {
		t.Errorf("a plan that rests on nothing of that was made %d times", plans)
	}
}

func TestSharedHeadGetsTheWorstVerdict(t *testing.T) {
	t.Parallel()
	eachDatabase(t, func(t *testing.T, w *world, replicas []bot.Config) {
		must(w.repo.Push("develop", map[string]string{flagFile: "on"}))
		must(w.repo.Push("main", map[string]string{flagFile: "off"}))
		w.serveAll(replicas)
		head := w.push("bump", "pass needs-base")
		open := func(base string) *githubtest.Pull {
			pull := must(w.repo.Open("bump", "wes"))
			pull.Retarget(base)
			return pull
		}
		red, green := open("main"), open("develop")
		w.idle()
		w.awaitVerdict(head, "failure")
		green.Comment("wes", "/recheck")
		w.idle()
		runs := w.repo.Runs(head)
		contains(t, runs[len(runs)-1].Title, "The check of #1, which has this commit, fails")
		green.Close()
		w.idle()
		if all := w.conclusions(head); strings.Contains(all, "success") || strings.Contains(all, "in_progress") {
			t.Errorf("the runs are %s", all)
		}

		check(green.Reopen())
		w.idle()
		red.Close()
		w.awaitVerdict(head, "success")
	})
}

func TestPullRequestInAStackIsPlannedAgainstItsBase(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	must(w.repo.Push("lower", map[string]string{flagFile: "on"}))
	must(w.repo.Push("main", map[string]string{flagFile: "off"}))
	w.serve()
	pull := w.open("upper", "pass needs-base")
	pull.Retarget("lower")
	run := w.expect(pull.Head(), 0, "success")
	pull.Stack("main")
	contains(t, w.expect(pull.Head(), run.ID, "failure").Summary, "merged into `main`")
}

func TestLastOfTheRateLimitIsKeptForUrgentWork(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.config.ReplanDelay = time.Millisecond
	w.serve()
	green, red, queued := w.open("green", "pass needs-base"), w.open("red", "fail"), w.open("queued", "pass")
	w.idle()
	w.hub.LeaveOfRateLimit(100)
	red.Comment("ada", "/preflux override urgent")
	w.awaitVerdict(red.Head(), "success")

	fresh := w.open("fresh", "pass")
	w.expect(enqueueBehind(queued, ""), 0, "success")
	must(w.repo.Push("main", map[string]string{flagFile: "off"}))
	w.awaitVerdict(green.Head(), "failure")
	w.idle()
	w.wantConclusions(fresh.Head(), "")

	plans := w.script.tries(green.Head())
	must(w.repo.Push("main", map[string]string{flagFile: "on"}))
	w.deliver()
	w.eventually("another plan", func() bool { return w.script.tries(green.Head()) > plans })
	w.idle()
	w.wantConclusions(green.Head(), "success failure")
}

// The stand-in counts a comment past GitHub's limit as a violation.
func TestFirstStartWithManyPullRequestsPacesItsComments(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	var pulls []*githubtest.Pull
	for i := range 120 {
		pulls = append(pulls, w.open(fmt.Sprint("bump-", i), "pass"))
	}
	w.hub.Take()
	w.serve()
	for _, pull := range pulls {
		w.expect(pull.Head(), 0, "success")
	}
	for _, pull := range pulls {
		w.eventually("a comment", func() bool { return len(pull.Comments(githubtest.BotLogin)) > 0 })
		contains(t, w.comment(pull).Body, pull.Head()[:7])
	}
}

func TestCommentsCanBeSpared(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	quiet := w.addRepo("acme/quiet")
	w.config.Repositories[0].Comments, w.config.Repositories[1].Comments = "ready", "never"
	replicas := []bot.Config{w.config}
	w.withoutWebhook(replicas)
	draft := w.open("draft", "pass")
	draft.MarkDraft()
	must(quiet.Push("bump", map[string]string{scriptFile: "fail"}))
	unspoken := must(quiet.Open("bump", "wes"))
	w.serveAll(replicas)
	w.expect(draft.Head(), 0, "success")
	contains(t, must(quiet.Await(w.ctx, unspoken.Head(), 0)).Summary, "no such field")
	w.awaitSweeps(3)
	if n := len(draft.Comments(githubtest.BotLogin)) + len(unspoken.Comments(githubtest.BotLogin)); n > 0 {
		t.Errorf("%d comments", n)
	}
	draft.MarkReady()
	w.eventually("the comment", func() bool { return len(draft.Comments(githubtest.BotLogin)) > 0 })
}
