package bot_test

import (
	"strings"
	"testing"
	"time"

	"github.com/preflux/preflux/bot"
	"github.com/preflux/preflux/bot/githubtest"
	"github.com/preflux/preflux/kube"
)

func TestAPatternServesWhatTheAppIsInstalledOn(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	open := func(repo *githubtest.Repo) *githubtest.Pull {
		must(repo.Push("bump", map[string]string{scriptFile: "pass"}))
		return must(repo.Open("bump", "wes"))
	}
	early, quiet, outside := w.addRepo("acme/Team-early"), w.addRepo("acme/team-quiet"), w.addRepo("acme/web")
	production := []kube.Cluster{{Name: "production"}}
	entries := []bot.Repository{{Name: "acme/team-*", Clusters: production}, {Name: "acme/team-quiet", Clusters: production, Comments: "never"}}
	w.config.Repositories = entries
	w.config.GitHub.WebhookSecret, w.config.SweepInterval = nil, 200*time.Millisecond
	first, silent, ignored := open(early), open(quiet), open(outside)

	passed, _ := w.diagnose()
	contains(t, passed, "Repository acme/Team-early: git", "Plan of acme/Team-early", "Plan of acme/team-quiet")
	if strings.Contains(passed, "acme/web") || strings.Count(passed, "Plan of") != 2 {
		t.Errorf("doctor says:\n%s", passed)
	}

	stop := w.serve()
	must(early.Await(w.ctx, first.Head(), 0))
	late := w.addRepo("acme/team-late")
	w.config.Repositories = entries
	second := open(late)
	must(quiet.Await(w.ctx, silent.Head(), 0))
	must(late.Await(w.ctx, second.Head(), 0))
	w.comment(second)
	stop()

	// A restart keeps the records of a pattern's repositories.
	w.serve()
	must(late.Await(w.ctx, must(late.Push("bump", map[string]string{scriptFile: "pass again"})), 0))
	runs, others, comments := early.Runs(first.Head()), outside.Runs(ignored.Head()), silent.Comments(githubtest.BotLogin)
	if len(runs) != 1 || len(others)+len(comments) > 0 {
		t.Errorf("%d runs for one head, %d outside the pattern, and %d comments where none are wanted", len(runs), len(others), len(comments))
	}
}

func TestDoctorFailsAPatternThatMatchesNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.config.Repositories[0].Name = "acme/team-*"
	_, failed := w.diagnose()
	contains(t, failed, "acme/team-*: installation: the App is installed on no repository that matches")
}
