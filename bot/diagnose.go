package bot

import (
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
	tell(subject, found)
	for _, repo := range config.Repositories {
		tell("Repository "+repo.Name, diagnoseRepo(ctx, app.Repo(repo.Name), grants.URL))
	}
}

func diagnoseRepo(ctx context.Context, repo *ghapp.Repo, appURL string) []kube.Diagnosis {
	grants, err := repo.Installation(ctx)
	fix := "Check the repository's name, and install the App on it at " + appURL + "/installations/new"
	if ghapp.Status(err) == http.StatusNotFound {
		err = errors.New("the App is not installed on it")
	} else if grants.Suspended != nil {
		err, fix = errors.New("the installation is suspended"), "Unsuspend it at "+grants.URL
	}
	if err != nil {
		return []kube.Diagnosis{diagnosis("installation", "", err, fix)}
	}
	_, gitErr := mirror.New(os.DevNull, repo.URL(), repo.WithGitToken).RemoteBranches(ctx)
	return []kube.Diagnosis{
		diagnosis("installation", "with all permissions", lacking(missingPermissions(grants)),
			"Once the App asks for them, have an owner accept them at "+grants.URL),
		diagnosis("git", "can be fetched", gitErr, "Check that git is installed and can reach "+repo.URL()),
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
