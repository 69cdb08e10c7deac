package bot_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/preflux/preflux/bot/githubtest"
)

func (w *world) wantReactions(pull *githubtest.Pull, author string, want ...string) {
	w.t.Helper()
	comments := pull.Comments(author)
	if got := comments[len(comments)-1].Reactions; !slices.Equal(got, want) {
		w.t.Errorf("the reactions to %s are %q, want %q", author, got, want)
	}
}

func TestRecheckNeedsWriteAccess(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.repo.Grant("renovate[bot]", "write")
	w.serve()
	pull := w.open("bump", "pass")
	w.expect(pull.Head(), 0, "success")
	pull.Comment("mallory", "/recheck")
	pull.Comment("renovate[bot]", "/recheck")
	pull.Comment("ada", "Try /recheck later.")
	w.idle()
	w.wantConclusions(pull.Head(), "success")
	w.wantReactions(pull, "mallory")

	pull.Comment("wes", "/recheck")
	delivery := w.hub.Take()[0]
	check(w.hub.Send(w.ctx, delivery))
	w.idle()
	// A repeat does nothing, even when its GUID is forgotten.
	delivery.GUID = "another"
	check(w.hub.Send(w.ctx, delivery))
	w.idle()
	w.wantConclusions(pull.Head(), "success success")
	w.wantReactions(pull, "wes", "eyes")
}

func TestForkWaitsForRecheck(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.serve()
	w.push("theirs", "pass")
	pull := must(w.repo.OpenFromFork("theirs", "mallory"))
	run := w.expect(pull.Head(), 0, "action_required")
	contains(t, run.Summary, "fork", "/recheck")

	pull.Comment("mallory", "/recheck")
	pull.MarkReady()
	w.repo.Rerun(run)
	w.idle()
	w.wantConclusions(pull.Head(), "action_required action_required action_required")

	// The author pushes between an approval and its webhook.
	pull.Comment("wes", "/recheck")
	swapped := w.push("theirs", "pass swapped")
	w.idle()
	w.wantConclusions(swapped, "action_required")
	w.wantReactions(pull, "wes", "confused")
	if asked := w.script.asked(); len(asked) > 0 {
		t.Fatalf("a fork's commit was planned unapproved: %+v", asked)
	}

	pull.Comment("wes", "/recheck")
	w.idle()
	w.wantConclusions(swapped, "action_required success")
	w.expect(w.push("theirs", "pass later"), 0, "action_required")
}

func TestOverridePassesOneHead(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.config.Overriders = []string{"Olga"}
	w.serve()
	pull := w.open("fix", "fail")
	run := w.expect(pull.Head(), 0, "failure")
	pull.Comment("wes", "/preflux override trust me")
	pull.Comment("ada", "/preflux override")
	w.idle()
	w.wantConclusions(pull.Head(), "failure")
	w.wantReactions(pull, "ada", "confused")
	contains(t, strings.Join(replies(pull), "\n"), "@wes Only an admin", "@ada An override needs a reason")

	pull.Comment("olga", "/preflux override the shop is down, ask @everyone")
	run = w.expect(pull.Head(), run.ID, "success")
	contains(t, run.Title+run.Summary, "Overridden by olga", "`the shop is down, ask @everyone`")
	contains(t, w.comment(pull).Body, "`olga`", "the shop is down", "no such field")
	contains(t, w.log.String(), `"author":"olga","reason":"the shop is down, ask @everyone"`)

	group, _, err := pull.Enqueue()
	check(err)
	contains(t, w.expect(group, 0, "success").Title, "Overridden by olga")

	pull.MarkReady()
	run = w.expect(pull.Head(), run.ID, "success")
	pull.Comment("wes", "/recheck")
	w.expect(pull.Head(), run.ID, "failure")

	// An override does not pass a head that was pushed after it.
	pull.Comment("ada", "/preflux override urgent")
	w.push("fix", "fail more")
	w.idle()
	w.wantConclusions(pull.Head(), "failure")
}

func TestOverrideNeedsNoClusterAndNoFreeWorker(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.config.Concurrency = 1
	w.serve()
	w.underWay(w.open("stuck", "hang").Head())
	pull := w.open("fix", "hang")
	w.deliver()
	w.eventually("a run in progress", func() bool { return w.conclusions(pull.Head()) == "in_progress" })
	pull.Comment("ada", "/preflux override outage")
	w.deliver()
	w.eventually("the override", func() bool { return w.conclusions(pull.Head()) == "cancelled success" })
}

func TestHelpAndRefusalsAreAnsweredOnce(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.config.SweepInterval = 200 * time.Millisecond
	w.serve()
	pull := w.open("bump", "pass")
	w.expect(pull.Head(), 0, "success")
	pull.Comment("mallory", "/preflux help")
	for _, command := range []string{"/preflux help", "/preflux acept", "/preflux accept"} {
		pull.Comment("wes", command)
	}
	w.deliver()
	w.awaitSweeps(4)
	w.idle()
	if got := replies(pull); len(got) != 3 {
		t.Errorf("the replies are %q, want three", got)
	}
	contains(t, strings.Join(replies(pull), "\n"), "@wes Write one of these", "@wes `/preflux acept` is not a command", "@wes The check of this commit has nothing")
	w.wantConclusions(pull.Head(), "success")
}
