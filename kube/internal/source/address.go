package source

import (
	"cmp"
	"strings"

	"github.com/preflux/preflux/kube/internal/memo"
	"github.com/preflux/preflux/kube/internal/source/git"
)

// webHosts are the forges that take SSH at another name.
var webHosts = map[string]string{
	"ssh.github.com":       "github.com",
	"www.github.com":       "github.com",
	"altssh.gitlab.com":    "gitlab.com",
	"altssh.bitbucket.org": "bitbucket.org",
	"ssh.dev.azure.com":    "dev.azure.com",
}

// SameRepository reports whether two Git URLs name one repository. They may
// differ in protocol, user, port, case, a last slash and .git; but two stated
// ports of one protocol are two servers.
func SameRepository(a, b string) bool {
	x, y := git.ParseAddress(a), git.ParseAddress(b)
	if x.Scheme == y.Scheme && x.Port != "" && y.Port != "" && x.Port != y.Port {
		return false
	}
	return x.Path != "" && y.Path != "" && identity(x) == identity(y)
}

// RepositoryOf returns a digest that is equal for two URLs if they are [SameRepository].
func RepositoryOf(url string) memo.Digest { return memo.DigestOf(identity(git.ParseAddress(url))) }

func identity(a git.Address) string {
	host := cmp.Or(webHosts[a.Host], a.Host)
	path := strings.TrimSuffix(strings.ToLower(a.Path), ".git")
	switch {
	case host == "dev.azure.com":
		path = strings.Replace(strings.TrimPrefix(path, "v3/"), "/_git/", "/", 1)
	case strings.HasPrefix(path, "scm/") && strings.Count(path, "/") == 2 && a.Scheme != "ssh":
		path = strings.TrimPrefix(path, "scm/") // Bitbucket Data Center
	}
	return host + "/" + path
}

// Host returns the host of a source's URL, with its port if it states one, or "".
func Host(url string) string { return git.ParseAddress(url).HostPort() }
