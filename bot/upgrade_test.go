package bot_test

import (
	"encoding/json"
	"path/filepath"
	"testing"

	"golang.org/x/tools/txtar"

	"github.com/preflux/preflux/bot"
	"github.com/preflux/preflux/bot/githubtest"
	"github.com/preflux/preflux/kube"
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

// restorePulls opens the pull requests of a dump, with what they had on GitHub.
func (w *world) restorePulls(dump []byte) map[string]*githubtest.Pull {
	var saved map[string]onGitHub
	check(json.Unmarshal(dump, &saved))
	pulls := w.firstReleasePulls()
	for branch, pull := range pulls {
		pull.Restore(saved[branch].Runs, saved[branch].Comments)
	}
	w.hub.Take()
	return pulls
}

func TestDatabaseOfTheFirstReleaseOpensWhole(t *testing.T) {
	t.Parallel()
	eachDatabase(t, func(t *testing.T, w *world, replicas []bot.Config) {
		files := must(txtar.ParseFile(filepath.Join("testdata", "first-release-"+w.driver()+".txtar"))).Files
		w.execSQL(string(files[1].Data))
		pulls := w.restorePulls(files[0].Data)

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

func TestDatabaseOfTheSecondReleaseOpensWhole(t *testing.T) {
	t.Parallel()
	eachDatabase(t, func(t *testing.T, w *world, replicas []bot.Config) {
		tables := must(txtar.ParseFile(filepath.Join("testdata", "first-release-"+w.driver()+".txtar"))).Files[1]
		files := must(txtar.ParseFile(filepath.Join("testdata", "second-release.txtar"))).Files
		w.execSQL(string(tables.Data))
		w.execSQL("DELETE FROM river_job; DELETE FROM preflux_record;" + string(files[1].Data))
		pulls := w.restorePulls(files[0].Data)
		pulls["good"].Close() // Its merge would put the others in conflict.
		w.hub.Take()
		w.script.flux = func(kube.Merge) (kube.Confirmation, error) { return kube.Confirmation{}, nil }
		links := map[string]string{}
		for _, branch := range []string{"good", "bad"} {
			links[branch] = w.repo.Runs(pulls[branch].Head())[0].Details
		}
		for i := range replicas {
			replicas[i].PublicURL = publicURL
		}

		w.serveAll(replicas)
		contains(t, w.told(pulls["good"], "Applied on production"), "as planned")
		w.awaitNoJobs()
		// What that release planned is planned again, since its green was no proof.
		for branch, want := range map[string]string{
			"overridden": "failure success",
			"approved":   "action_required success success",
			"unapproved": "action_required",
			"bad":        "failure failure",
		} {
			w.wantConclusions(pulls[branch].Head(), want)
		}
		for branch, shows := range map[string]string{"good": "web/settings", "bad": "no such field"} {
			_, page := get(pageAt(replicas[0], links[branch]))
			contains(t, page, shows)
		}
		contains(t, w.expect(enqueueBehind(pulls["overridden"], ""), 0, "success").Summary, "it is urgent")
	})
}
