package bot_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"strings"
	"testing"

	"github.com/preflux/preflux/bot"
	"github.com/preflux/preflux/bot/githubtest"
	"github.com/preflux/preflux/kube"
)

// echoClusters passes every cluster, and tells what it was asked.
type echoClusters struct{}

func (echoClusters) Diagnose(_ context.Context, _ kube.Cluster, urls ...string) []kube.Diagnosis {
	return []kube.Diagnosis{{Check: "follows", Detail: strings.Join(urls, " ")}}
}

func (echoClusters) Plan(_ context.Context, r kube.Request) (*kube.Plan, error) {
	return &kube.Plan{Branch: r.Branch, Clusters: []kube.ClusterPlan{{Name: r.Clusters[0].Name}}}, nil
}

func (w *world) diagnose() (passed, failed string) {
	bot.Diagnose(w.ctx, w.config, echoClusters{}, func(subject string, found []kube.Diagnosis) {
		for _, d := range found {
			if d.Err == "" {
				passed += fmt.Sprintf("%s: %s: %s. %s\n", subject, d.Check, d.Detail, d.Fix)
			} else {
				failed += fmt.Sprintf("%s: %s: %s. %s\n", subject, d.Check, d.Err, d.Fix)
			}
		}
	})
	return passed, failed
}

func TestDiagnose(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	other := w.addRepo("acme/other")
	passed, failed := w.diagnose()
	contains(t, passed, "signed in as preflux", "acme/other: git: can be fetched", "Cluster production: follows: "+w.repo.URL+" "+other.URL,
		"Plan of acme/other, branch main, on production: verified: 0 of 0 releases, 0 of 0 Kustomizations. Nothing here is applied from main")
	if failed != "" {
		t.Errorf("a sound installation fails:\n%s", failed)
	}

	w.hub.Withhold("contents")
	w.hub.Withhold("merge_group")
	w.config.Repositories[1].Name = "acme/typo"
	_, failed = w.diagnose()
	contains(t, failed,
		"permissions: lacks contents: read. Add them", "events: lacks merge_group",
		"acme/Fleet: installation: lacks contents: read", "acme/Fleet: git: ", "acme/typo: installation: the App is not installed", "/installations/new")

	w.config.GitHub.AppID++
	_, failed = w.diagnose()
	contains(t, failed, "credentials: ", "the same App's")

	w.config.GitHub.PrivateKey = nil
	passed, failed = w.diagnose()
	contains(t, failed, "github.privateKeyFile")
	contains(t, passed, "Cluster production")
}

func TestDiagnoseTellsWhetherGitHubReachesTheWebhook(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	passed, _ := w.diagnose()
	contains(t, passed, "webhook: GitHub has sent nothing lately")

	send := func(event string) {
		_ = w.hub.Send(w.ctx, githubtest.Delivery{GUID: rand.Text(), Event: event, Body: []byte("{}")})
	}
	ping := func() { send("ping") }
	ping()
	send("installation")
	passed, failed := w.diagnose()
	if contains(t, passed, "webhook: not tried yet"); failed != "" {
		t.Errorf("GitHub's first deliveries fail a new install:\n%s", failed)
	}
	send("push")
	_, failed = w.diagnose()
	contains(t, failed, "webhook: GitHub's last delivery", "failed to connect to host", "Check the webhook's address")

	wrong := w.config
	wrong.GitHub.WebhookSecret = []byte("another")
	stop := w.serveAs(wrong)
	ping()
	_, failed = w.diagnose()
	stop()
	contains(t, failed, "Invalid HTTP Response: 401", "the secret that is in")

	w.serve()
	ping()
	passed, _ = w.diagnose()
	contains(t, passed, "webhook: GitHub reached it")

	w.config.GitHub.WebhookSecret, w.config.SweepInterval = nil, 0
	w.hub.Withhold("push")
	if passed, failed = w.diagnose(); failed != "" {
		t.Errorf("an App without a webhook fails:\n%s", failed)
	}
	contains(t, passed, "polls GitHub every 30s")
}

func TestDiagnoseTellsWhetherTheCheckIsRequired(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.repo.RequireByRuleset("another check")
	w.addRepo("acme/ruled").RequireByRuleset("preflux")
	w.addRepo("acme/protected").RequireByProtection("preflux")
	w.addRepo("acme/free").UseFreePlan()
	passed, _ := w.diagnose()
	contains(t, passed, "acme/free: required check: GitHub's free plan has no required checks",
		"acme/Fleet: required check: preflux is not required on main", "/acme/Fleet/settings/rules", "Commit statuses",
		"acme/ruled: required check: preflux is required on main", "acme/protected: required check: preflux is required on main")
}
