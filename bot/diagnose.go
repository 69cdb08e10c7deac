package bot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"

	"github.com/preflux/preflux/bot/internal/ghapp"
	"github.com/preflux/preflux/bot/internal/mirror"
	"github.com/preflux/preflux/kube"
)

// A Diagnoser examines a cluster, as [kube.Planner] does.
type Diagnoser interface {
	Diagnose(ctx context.Context, cluster kube.Cluster, repositoryURLs ...string) []kube.Diagnosis
}

// Diagnose examines the configuration, the App, each repository and each
// cluster, and tells what it finds under the name of what it examined. It changes nothing.
// A diagnosis with a Fix and no Err is a warning: the service works, and could serve better.
func Diagnose(ctx context.Context, config Config, clusters Diagnoser, tell func(subject string, found []kube.Diagnosis)) {
	config = config.withDefaults()
	app, err := config.app(nil)
	if invalid := config.validate(); invalid != nil {
		err = invalid
	}
	if err != nil {
		tell("Configuration", []kube.Diagnosis{{Check: "settings", Err: err.Error()}})
	} else {
		diagnoseGitHub(ctx, config, app, tell)
	}

	urls, byName := map[string][]string{}, map[string]kube.Cluster{}
	for _, repo := range config.Repositories {
		for _, cluster := range repo.Clusters {
			byName[cluster.Name] = cluster
			urls[cluster.Name] = append(urls[cluster.Name], strings.TrimSuffix(config.GitHub.URL, "/")+"/"+repo.Name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		tell("Cluster "+name, clusters.Diagnose(ctx, byName[name], urls[name]...))
	}
}

func diagnoseGitHub(ctx context.Context, config Config, app *ghapp.App, tell func(string, []kube.Diagnosis)) {
	subject := fmt.Sprint("GitHub App ", config.GitHub.AppID)
	grants, err := app.Describe(ctx)
	if err != nil {
		fix := "Check github.url, and that this machine can reach it."
		if status := ghapp.Status(err); status == http.StatusUnauthorized || status == http.StatusNotFound {
			fix = "Check that github.appID and the private key are the same App's, and that this machine's clock is right."
		}
		tell(subject, []kube.Diagnosis{diagnosis("credentials", "", err, fix)})
		return
	}
	const where = "under \"Permissions & events\" in the App's settings."
	found := []kube.Diagnosis{
		diagnosis("credentials", "signed in as "+grants.Slug, nil, ""),
		diagnosis("permissions", "all that preflux needs", lacking(missingPermissions(grants)), "Add them "+where),
	}
	if config.hasWebhook() {
		found = append(found, diagnosis("events", strings.Join(ghapp.Events, ", "), lacking(missingEvents(grants)), "Subscribe to them "+where))
	}
	tell(subject, append(found, diagnoseWebhook(ctx, config, app)))
	for _, repo := range config.Repositories {
		tell("Repository "+repo.Name, diagnoseRepo(ctx, app.Repo(repo.Name), grants.URL, config.CheckName))
	}
}

// diagnoseWebhook goes by GitHub's own record of its deliveries.
func diagnoseWebhook(ctx context.Context, config Config, app *ghapp.App) kube.Diagnosis {
	const check = "webhook"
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
		return kube.Diagnosis{Check: check, Detail: "GitHub has sent nothing lately, and " + polls, Fix: "Push a commit, and run this again. If there is still nothing, turn the webhook on in the App's settings."}
	case err != nil:
		return diagnosis(check, "", err, "Check that this machine can reach GitHub, and run this again.")
	}
	last := deliveries[0]
	when := last.At.UTC().Format("2006-01-02 15:04 MST")
	fix := "Check the webhook's address in the App's settings, and that GitHub can reach it. To do without a webhook, remove github.webhookSecretFile."
	switch {
	case last.Status == "OK":
		return diagnosis(check, "GitHub reached it at "+when, nil, "")
	case last.Code == http.StatusUnauthorized:
		fix = "Give the App, in its settings, the secret that is in github.webhookSecretFile."
	}
	return diagnosis(check, "", fmt.Errorf("GitHub's last delivery, at %s, failed: %s", when, last.Status), fix)
}

func diagnoseRepo(ctx context.Context, repo *ghapp.Repo, appURL, checkName string) []kube.Diagnosis {
	grants, err := repo.Installation(ctx)
	fix := "Check the repository's name, and install the App on it at " + appURL + "/installations/new"
	if ghapp.Status(err) == http.StatusNotFound {
		err = errors.New("the App is not installed on it")
	} else if grants.Suspended != nil {
		err, fix = errors.New("the installation is suspended"), "Unsuspend it at "+grants.URL
	}
	var branch string
	var branchErr error
	if err == nil {
		branch, branchErr = repo.DefaultBranch(ctx)
	}
	if cause := ghapp.Unservable(cmp.Or(err, branchErr)); cause != nil {
		return []kube.Diagnosis{diagnosis("repository", "", cause, ghapp.Remedy(cause))}
	}
	if err != nil {
		return []kube.Diagnosis{diagnosis("installation", "", err, fix)}
	}
	_, gitErr := mirror.New(os.DevNull, repo.URL(), repo.WithGitToken).RemoteBranches(ctx)
	var required bool
	if branchErr == nil {
		required, branchErr = repo.Requires(ctx, branch)
	}

	rule := kube.Diagnosis{Check: "required check", Detail: fmt.Sprintf("%s is required on %s", checkName, branch)}
	if branchErr != nil {
		rule.Detail, rule.Fix = "the branch's rules cannot be read: "+branchErr.Error(), "Look at them at "+repo.URL()+"/settings/rules"
	} else if !required {
		rule.Detail = fmt.Sprintf("%s is not required on %s, so a pull request can be merged although it fails", checkName, branch)
		rule.Fix = "Once it has passed on a pull request, require it at " + repo.URL() + "/settings/rules"
		if grants.Permissions["statuses"] != "write" {
			rule.Fix += "\nA ruleset offers the App as the check's source only if it has the permission \"Commit statuses: Read and write\"."
		}
	}
	return []kube.Diagnosis{
		diagnosis("installation", "with all permissions", lacking(missingPermissions(grants)),
			"Once the App asks for them, have an owner accept them at "+grants.URL),
		diagnosis("git", "can be fetched", gitErr, "Check that git is installed and can reach "+repo.URL()),
		rule,
	}
}

func missingPermissions(grants ghapp.Grants) (missing []string) {
	for _, name := range slices.Sorted(maps.Keys(ghapp.Permissions)) {
		if needed, has := ghapp.Permissions[name], grants.Permissions[name]; has != needed && has != "write" {
			missing = append(missing, name+": "+needed)
		}
	}
	return missing
}

func missingEvents(grants ghapp.Grants) []string {
	return slices.DeleteFunc(slices.Clone(ghapp.Events), func(event string) bool { return slices.Contains(grants.Events, event) })
}

func lacking(missing []string) error {
	if len(missing) == 0 {
		return nil
	}
	return errors.New("lacks " + strings.Join(missing, ", "))
}

func diagnosis(check, detail string, err error, fix string) kube.Diagnosis {
	if err != nil {
		return kube.Diagnosis{Check: check, Err: err.Error(), Fix: fix}
	}
	return kube.Diagnosis{Check: check, Detail: detail}
}
