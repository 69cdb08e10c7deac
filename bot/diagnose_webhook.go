package bot

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/preflux/preflux/bot/internal/ghapp"
	"github.com/preflux/preflux/kube"
)

// firstEvents are sent while the App is made and installed, which is before the service exists.
var firstEvents = []string{"ping", "installation", "installation_repositories"}

// diagnoseWebhook goes by GitHub's own record of its deliveries.
func diagnoseWebhook(ctx context.Context, config Config, app *ghapp.App) kube.Diagnosis {
	const check, provoke = "webhook", "Push a commit, and run this again."
	polls := fmt.Sprintf("preflux polls GitHub every %s", config.SweepInterval)
	deliveries, err := app.LastDeliveries(ctx)
	if !config.hasWebhook() {
		d := kube.Diagnosis{Check: check, Detail: "there is no webhook secret, so " + polls}
		if len(deliveries) > 0 && deliveries[0].Status != "OK" {
			d.Fix = "GitHub sends deliveries all the same. Turn the webhook off in the App's settings, or set github.webhookSecretFile."
		}
		return d
	}
	switch {
	case ghapp.Status(err) == http.StatusNotFound, err == nil && len(deliveries) == 0:
		return kube.Diagnosis{Check: check, Detail: "GitHub has sent nothing lately, and " + polls, Fix: provoke + " If there is still nothing, turn the webhook on in the App's settings."}
	case err != nil:
		return diagnosis(check, "", err, "Check that this machine can reach GitHub, and run this again.")
	}
	last := deliveries[0]
	when := last.At.UTC().Format("2006-01-02 15:04 MST")
	started, running := serviceStart(ctx, config.MetricsListen)
	fix := "Check the webhook's address in the App's settings, and that GitHub can reach it. To do without a webhook, remove github.webhookSecretFile."
	switch {
	case last.Status == "OK":
		return diagnosis(check, "GitHub reached it at "+when, nil, "")
	case running && last.At.Add(time.Second).Before(started), !running && slices.Contains(firstEvents, last.Event):
		return kube.Diagnosis{Check: check, Detail: "not tried yet: GitHub's last delivery, at " + when + ", came before preflux ran", Fix: provoke}
	case last.Code == http.StatusUnauthorized:
		fix = "Give the App, in its settings, the secret that is in github.webhookSecretFile."
	}
	return diagnosis(check, "", fmt.Errorf("GitHub's last delivery, at %s, failed: %s", when, last.Status), fix)
}

var startMetric = regexp.MustCompile(`(?m)^process_start_time_seconds (\S+)$`)

// serviceStart asks the service on this machine, if there is one, since when it runs.
func serviceStart(ctx context.Context, metricsListen string) (started time.Time, running bool) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+metricsListen+"/metrics", nil)
	if err != nil {
		return started, false
	}
	direct := http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: 10 * time.Second}
	response, err := direct.Do(request)
	if err != nil {
		return started, false
	}
	defer func() { _ = response.Body.Close() }()
	metrics, _ := io.ReadAll(response.Body)
	match := startMetric.FindSubmatch(metrics)
	if match == nil {
		return started, false
	}
	seconds, err := strconv.ParseFloat(string(match[1]), 64)
	return time.Unix(int64(seconds), 0), err == nil
}
