package bot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/preflux/preflux/bot/internal/ghapp"
	"github.com/preflux/preflux/bot/internal/mirror"
	"github.com/preflux/preflux/bot/internal/pattern"
	"github.com/preflux/preflux/kube"
)

const inSettings = `under "Permissions & events" in the App's settings.`

// A Diagnoser examines a cluster and plans on it, as [kube.Planner] does.
type Diagnoser interface {
	Planner
	Diagnose(ctx context.Context, cluster kube.Cluster, repositoryURLs ...string) []kube.Diagnosis
}

// Diagnose examines the configuration, the App, each repository and each cluster, and then plans each
// repository's default branch. It tells what it finds under the name of what it examined, and changes nothing.
// A diagnosis with a Fix and no Err is a warning: the service works, and could serve better.
func Diagnose(ctx context.Context, config Config, planner Diagnoser, tell func(subject string, found []kube.Diagnosis)) {
	config = config.withDefaults()
	app, err := config.app(nil)
	if invalid := config.validate(); invalid != nil {
		err = invalid
	}
	var fetchable []Repository
	if err != nil {
		tell("Configuration", []kube.Diagnosis{{Check: "settings", Err: err.Error()}})
	} else {
		fetchable = diagnoseGitHub(ctx, config, app, tell)
	}
	// A repository that a pattern matches is known only by now.
	known := slices.Concat(slices.DeleteFunc(slices.Clone(config.Repositories), func(r Repository) bool { return pattern.Is(r.Name) }), fetchable)

	unplannable := map[string]bool{}
	for _, cluster := range config.clusters() {
		var urls []string
		for _, repo := range known {
			url := strings.TrimSuffix(config.GitHub.URL, "/") + "/" + repo.Name
			if slices.ContainsFunc(repo.Clusters, func(c kube.Cluster) bool { return c.Name == cluster.Name }) && !slices.Contains(urls, url) {
				urls = append(urls, url)
			}
		}
		found := planner.Diagnose(ctx, cluster, urls...)
		unplannable[cluster.Name] = failed(found, "access")
		tell("Cluster "+cluster.Name, found)
	}
	for _, repo := range fetchable {
		repo.Clusters = slices.DeleteFunc(slices.Clone(repo.Clusters), func(c kube.Cluster) bool { return unplannable[c.Name] })
		if len(repo.Clusters) > 0 {
			diagnosePlan(ctx, planner, app.Repo(repo.Name), repo, tell)
		}
	}
}

// failed reports whether one of the named checks did.
func failed(found []kube.Diagnosis, checks ...string) bool {
	return slices.ContainsFunc(found, func(d kube.Diagnosis) bool { return d.Err != "" && slices.Contains(checks, d.Check) })
}

// diagnoseGitHub returns the repositories that can be fetched.
func diagnoseGitHub(ctx context.Context, config Config, app *ghapp.App, tell func(string, []kube.Diagnosis)) (fetchable []Repository) {
	subject := fmt.Sprint("GitHub App ", config.GitHub.AppID)
	grants, err := app.Describe(ctx)
	if err != nil {
		fix := "Check github.url, and that this machine can reach it."
		if status := ghapp.Status(err); status == http.StatusUnauthorized || status == http.StatusNotFound {
			fix = "Check that github.appID and the private key are the same App's, and that this machine's clock is right."
		}
		tell(subject, []kube.Diagnosis{diagnosis("credentials", "", err, fix)})
		return nil
	}
	found := []kube.Diagnosis{
		diagnosis("credentials", "signed in as "+grants.Slug, nil, ""),
		diagnosis("permissions", "all that preflux needs", lacking(missingPermissions(grants)), "Add them "+inSettings),
	}
	if config.hasWebhook() {
		found = append(found, diagnoseEvents(grants))
	}
	tell(subject, append(found, diagnoseWebhook(ctx, config, app)))
	for _, entry := range config.Repositories {
		repos, err := expand(ctx, app, entry, config.Repositories)
		if err != nil {
			tell("Repository "+entry.Name, []kube.Diagnosis{diagnosis("installation", "", err, "Install the App at "+grants.URL+"/installations/new")})
		}
		for _, repo := range repos {
			found := diagnoseRepo(ctx, app.Repo(repo.Name), grants.URL, config.CheckName)
			if tell("Repository "+repo.Name, found); !failed(found, "repository", "installation", "git") {
				fetchable = append(fetchable, repo)
			}
		}
	}
	return fetchable
}

// expand returns the repositories that one of the entries applies to.
func expand(ctx context.Context, app *ghapp.App, entry Repository, entries []Repository) (repos []Repository, err error) {
	if !pattern.Is(entry.Name) {
		return []Repository{entry}, nil
	}
	names, err := app.Account(path.Dir(entry.Name)).Repositories(ctx)
	if err != nil && ghapp.Status(err) != http.StatusNotFound {
		return nil, err
	}
	matched := false
	for _, name := range names {
		_, matches := RepositoryFor([]Repository{entry}, name)
		matched = matched || matches
		if repo, _ := RepositoryFor(entries, name); repo.Name == entry.Name {
			repo.Name = name
			repos = append(repos, repo)
		}
	}
	if !matched {
		return nil, errors.New("the App is installed on no repository that matches")
	}
	return repos, nil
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
	switch {
	case ghapp.NeedsPaidPlan(branchErr):
		rule.Detail = "GitHub's free plan has no required checks in a private repository, so a pull request can be merged although " + checkName + " fails"
		rule.Fix = "preflux works all the same. To require its check, move to a paid plan, or make the repository public."
	case branchErr != nil:
		rule.Detail, rule.Fix = "the branch's rules cannot be read: "+branchErr.Error(), "Look at them at "+repo.URL()+"/settings/rules"
	case !required:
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

func diagnoseEvents(grants ghapp.Grants) kube.Diagnosis {
	const reviews = "pull_request_review" // Older Apps lack it.
	missing := slices.DeleteFunc(slices.Clone(ghapp.Events), func(event string) bool { return slices.Contains(grants.Events, event) })
	if slices.Equal(missing, []string{reviews}) {
		return kube.Diagnosis{Check: "events", Detail: "lacks " + reviews + ", so an approval ends a wait only at the next poll", Fix: "Subscribe to it " + inSettings}
	}
	return diagnosis("events", strings.Join(ghapp.Events, ", "), lacking(missing), "Subscribe to them "+inSettings)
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
