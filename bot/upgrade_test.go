package bot_test

import (
	"encoding/json"
	"path/filepath"
	"testing"

	"golang.org/x/tools/txtar"

	"github.com/preflux/preflux/bot"
	"github.com/preflux/preflux/bot/githubtest"
	"github.com/preflux/preflux/kube/kubetest"
)

// firstReleasePulls opens the pull requests that the databases in testdata know, at the same commits, by branch.
func (w *world) firstReleasePulls() map[string]*githubtest.Pull {
	local := must(kubetest.NewRepo(w.ctx, w.t.TempDir()))
	must(local.Commit(w.ctx, "Start", map[string]string{"README.md": "A fleet."}))
	pulls := map[string]*githubtest.Pull{}
	for _, p := range []struct {
		branch, order string
		open          func(branch, author string) (*githubtest.Pull, error)
	}{
		{"overridden", "fail", w.repo.Open},
		{"commanded", "fail", w.repo.Open},
		{"approved", "pass", w.repo.OpenFromFork},
		{"unapproved", "pass", w.repo.OpenFromFork},
		{"good", "pass", w.repo.Open},
		{"bad", "fail", w.repo.Open},
	} {
		must(local.Git(w.ctx, "switch", "--create", p.branch, "main"))
		must(local.Commit(w.ctx, p.branch, map[string]string{scriptFile: p.order}))
		check(w.repo.Import(local.Dir))
		pulls[p.branch] = must(p.open(p.branch, "wes"))
	}
	return pulls
}

// onGitHub is what a pull request had there when a database was dumped.
type onGitHub struct {
	Runs     []githubtest.CheckRun
	Comments []githubtest.Comment
}

func TestDatabaseOfTheFirstReleaseOpensWhole(t *testing.T) {
	t.Parallel()
	eachDatabase(t, func(t *testing.T, w *world, replicas []bot.Config) {
		files := must(txtar.ParseFile(filepath.Join("testdata", "first-release-"+w.driver()+".txtar"))).Files
		var saved map[string]onGitHub
		check(json.Unmarshal(files[0].Data, &saved))
		w.execSQL(string(files[1].Data))
		pulls := w.firstReleasePulls()
		for branch, pull := range pulls {
			pull.Restore(saved[branch].Runs, saved[branch].Comments)
		}
		w.hub.Take()

		w.serveAll(replicas)
		w.awaitNoJobs()
		for branch, want := range map[string]string{
			"overridden": "failure success",
			"commanded":  "failure success",
			"approved":   "action_required success",
			"unapproved": "action_required",
			"good":       "success",
			"bad":        "failure",
		} {
			w.wantConclusions(pulls[branch].Head(), want)
		}
		// The override that was still a job shows the report that the first release stored.
		contains(t, w.comment(pulls["commanded"]).Body, "still queued", "cannot be reached")
		contains(t, w.expect(enqueueBehind(pulls["overridden"], ""), 0, "success").Summary, "it is urgent")
	})
}
