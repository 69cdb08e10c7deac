package config

import (
	_ "embed"
	"path/filepath"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/preflux/preflux/bot"
	"github.com/preflux/preflux/checks"
	"github.com/preflux/preflux/kube"
)

//go:embed testdata/first-release.yaml
var firstRelease string

func TestConfigurationOfTheFirstReleaseStillLoads(t *testing.T) {
	file, dir := load(t, firstRelease, map[string]string{"key.pem": "PEM", "secret": "hook"})
	if diff := cmp.Diff(kube.Settings{
		Workers: 3, AllowedHosts: []string{"charts.internal"}, Offline: true,
		KeyFile: filepath.Join(dir, "age.key"), KeyAddresses: []string{"https://vault.internal:8200"},
		Limits: kube.Limits{
			TreeFiles: 10, TreeBytes: 3 << 29, BuildObjects: 20, BuildTime: 30 * time.Second,
			BuildMemory: 512 << 20, Nesting: 4, PlanTime: 5 * time.Minute,
		},
	}, file.Settings()); diff != "" {
		t.Errorf("settings (-want +got):\n%s", diff)
	}

	got, err := file.Bot()
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(bot.Config{
		GitHub:    bot.GitHub{URL: "https://git.example.com", AppID: 1234, PrivateKey: []byte("PEM"), WebhookSecret: []byte("hook")},
		CheckName: "flux-plan", Database: filepath.Join(dir, "state/queue.db"), DataDir: "/srv/preflux",
		Listen: ":8000", MetricsListen: "127.0.0.1:9000", Overriders: []string{"octocat"},
		Concurrency: 2, ReplanDelay: time.Minute, SweepInterval: 10 * time.Minute,
		Repositories: []bot.Repository{{
			Name: "acme/fleet", ShowLiveValues: true, CheckImages: true,
			Policy: checks.Policy{CountsOnly: true, Levels: map[string]checks.Level{"data-loss": checks.Error, "no-effect": checks.Off}},
			Clusters: []kube.Cluster{{Name: "production"}, {
				Name: "sandbox", Kubeconfig: filepath.Join(dir, "sandbox.yaml"), Context: "admin", Optional: true, Concurrency: 8,
				Provides: []string{"metrics.k8s.io"},
				Sources:  map[string]string{"OCIRepository/flux-system/fleet": "kubernetes", "GitRepository/flux-system/stable": "."},
			}},
		}},
	}, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("service (-want +got):\n%s", diff)
	}
}
