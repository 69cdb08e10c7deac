package setup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/google/go-github/v66/github"

	"github.com/preflux/preflux/bot/internal/ghapp"
)

var (
	accountName    = regexp.MustCompile(`^\w[\w-]*$`)
	repositoryName = regexp.MustCompile(`^\w[\w-]*/[\w.*-]+$`)
	// hostPrefix is what precedes the path in an address of Git's or a browser's.
	hostPrefix = regexp.MustCompile(`^(?:\w+://)?(?:[^/@]+@)?([^/:]+\.[^/:]+|localhost)(?::\d+/|[:/])`)
)

// pathOn returns a name as it is, and the path of an address, which must be on the GitHub at webURL.
func pathOn(webURL *url.URL, text string) (string, error) {
	text = strings.TrimSpace(text)
	if match := hostPrefix.FindStringSubmatch(text); match != nil {
		host := strings.TrimPrefix(strings.ToLower(match[1]), "www.")
		if !strings.EqualFold(host, webURL.Hostname()) {
			return "", fmt.Errorf("the address is on %s, not on %s: name that GitHub with --github-url", host, webURL.Hostname())
		}
		text = text[len(match[0]):]
	}
	return strings.Trim(text, "/"), nil
}

// repositories returns each as owner/name, and drops repeats, which the configuration would refuse.
func repositories(webURL *url.URL, given []string) (unique []string, err error) {
	if len(given) == 0 {
		return nil, errors.New("name a repository to check, as owner/name")
	}
	for _, text := range given {
		name, err := pathOn(webURL, text)
		if err != nil {
			return nil, fmt.Errorf("--repo: %w", err)
		}
		if name = strings.TrimSuffix(name, ".git"); !repositoryName.MatchString(name) {
			return nil, fmt.Errorf("%q is not a repository name: write owner/name", name)
		}
		if !slices.ContainsFunc(unique, func(other string) bool { return strings.EqualFold(name, other) }) {
			unique = append(unique, name)
		}
	}
	return unique, nil
}

func organization(webURL *url.URL, text string) (string, error) {
	name, err := pathOn(webURL, text)
	if err != nil {
		return "", fmt.Errorf("--org: %w", err)
	}
	for _, prefix := range []string{"@", "orgs/", "organizations/"} {
		name = strings.TrimPrefix(name, prefix)
	}
	if !accountName.MatchString(name) {
		return "", fmt.Errorf("%q is not an organization's name: give the name alone, as in --org acme", name)
	}
	return name, nil
}

func ownerOf(repository string) string {
	owner, _, _ := strings.Cut(repository, "/")
	return owner
}

// outOfReach returns the repositories on which an App that is private to this account cannot be installed.
func (p *params) outOfReach(account string) []string {
	return slices.DeleteFunc(slices.Clone(p.Repositories), func(name string) bool { return strings.EqualFold(ownerOf(name), account) })
}

// checkAccount refuses to make an App that could not reach the repositories. If GitHub does not
// tell, it returns a warning.
func (p *params) checkAccount(ctx context.Context) (warning string, err error) {
	account := cmp.Or(p.Organization, ownerOf(p.Repositories[0]))
	if others := p.outOfReach(account); len(others) > 0 {
		return "", fmt.Errorf("an App that is private to %s cannot be installed on %s: run setup once for each account, with its own --org and --dir",
			account, strings.Join(others, ", "))
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	switch isOrganization, err := ghapp.IsOrganization(ctx, p.GitHubURL, account); {
	case err != nil && p.Organization == "":
		return fmt.Sprintf("GitHub does not say whether %s is an organization: %s. If it is one, stop, and start again with --org %[1]s.", account, cause(err)), nil
	case err != nil && ghapp.Status(err) == 0:
		return fmt.Sprintf("This machine may not be able to get the App's key: %s. Check --github-url, the network and HTTPS_PROXY first.", cause(err)), nil
	case isOrganization && p.Organization == "":
		return "", fmt.Errorf("%s is an organization, and an App of your own account cannot be installed on its repositories: add --org %[1]s", account)
	case err == nil && !isOrganization && p.Organization != "":
		return "", fmt.Errorf("%s is a personal account: leave out --org, and sign in to GitHub as %[1]s", account)
	}
	return "", nil
}

// cause says why a call to GitHub failed. It leaves out the request's address, which can hold a code that still works.
func cause(err error) string {
	if refusal, ok := errors.AsType[*github.ErrorResponse](err); ok {
		return fmt.Sprintf("it answered %s", refusal.Response.Status)
	}
	_, limited := errors.AsType[*github.RateLimitError](err)
	if _, throttled := errors.AsType[*github.AbuseRateLimitError](err); limited || throttled {
		return "this machine has used up its rate limit"
	}
	failure, ok := errors.AsType[*url.Error](err)
	switch {
	case errors.Is(err, context.DeadlineExceeded), ok && failure.Timeout():
		return "it did not answer in time"
	case ok:
		return fmt.Sprintf("the connection failed (%v)", failure.Err)
	}
	return err.Error()
}
