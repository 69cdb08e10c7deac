package setup

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
)

// differences says which of this run's flags the App and the folder's files do not follow. It must be
// called before missing files are written. A flag that is left out asks for nothing.
func (p *params) differences(a *app) (found []string) {
	differs := func(format string, args ...any) { found = append(found, fmt.Sprintf(format, args...)) }
	if host := cmp.Or(a.GitHub.URL, publicGitHub); p.GitHubURL != publicGitHub && p.GitHubURL != strings.TrimSuffix(host, "/") {
		differs("--github-url: the App is on %s. For an App on another GitHub, name another --dir.", host)
	}
	if p.AppID != 0 && p.AppID != a.GitHub.AppID {
		differs("--app-id: the folder holds the App %d. For another App, name another --dir.", a.GitHub.AppID)
	}
	if slug := path.Base(a.url); p.Name != "" && !strings.EqualFold(strings.ReplaceAll(p.Name, " ", "-"), slug) {
		differs("--name: the App is called %s. Rename it in its settings.", slug)
	}
	if others := p.outOfReach(a.owner); a.owner != "" && len(others) > 0 {
		differs("--repo: the App is private to %s, and cannot be installed on %s. Transfer it, under Advanced in its settings.", a.owner, strings.Join(others, ", "))
	} else if a.owner != "" && p.Organization != "" && !strings.EqualFold(p.Organization, a.owner) {
		differs("--org: the App belongs to %s. Transfer it, under Advanced in its settings.", a.owner)
	}
	for _, name := range p.Repositories {
		if !slices.ContainsFunc(slices.Collect(maps.Keys(a.Repositories)), func(listed string) bool { return strings.EqualFold(listed, name) }) {
			differs("--repo: %s does not list %s. Add it under repositories there, and in %s and %s.", configFile, name, valuesFile, fluxFile)
		}
	}
	if p.webhook != nil && !a.hasWebhook() {
		differs("--webhook-url: the App has no webhook. Add one as docs/install.md describes.")
	}

	if written, err := p.dir.loadValues(); err == nil {
		rewrite := fmt.Sprintf("Edit %s and %s, or delete them and run this again.", valuesFile, fluxFile)
		if p.image != nil && (written.Image == nil || *written.Image != *p.image) {
			differs("--image: %s does not name %s. %s", valuesFile, p.Image, rewrite)
		}
		if p.PullSecret != "" && !slices.Contains(written.PullSecrets, reference{p.PullSecret}) {
			differs("--pull-secret: %s does not name %s. %s", valuesFile, p.PullSecret, rewrite)
		}
		if in := p.ingress(); in != nil && a.hasWebhook() && (written.Ingress == nil || written.Ingress.Host != in.Host) {
			differs("--webhook-url: %s has no Ingress for %s. Change the address in the App's settings. %s", valuesFile, in.Host, rewrite)
		}
	}
	if p.chart != nil && p.dir.has(fluxFile) && (!p.dir.mentions(fluxFile, p.chart.URL) || !p.dir.mentions(fluxFile, p.chart.Version)) {
		differs("--chart: %s does not name %s. Edit it, or delete it and run this again.", fluxFile, p.Chart)
	}
	return found
}
