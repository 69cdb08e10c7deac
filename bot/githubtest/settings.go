package githubtest

import (
	"fmt"
	"net/http"
)

// MakePublic lets anyone fetch the repository, without a token.
func (r *Repo) MakePublic() {
	r.server.mu.Lock()
	defer r.server.mu.Unlock()
	r.public = true
}

// Rename gives the repository another name or owner, so that the old one answers with a redirect.
func (r *Repo) Rename() {
	r.server.mu.Lock()
	defer r.server.mu.Unlock()
	r.renamed = true
}

// Archive makes the repository read-only.
func (r *Repo) Archive() {
	r.server.mu.Lock()
	defer r.server.mu.Unlock()
	r.archived = true
}

// UseFreePlan takes the rules from a private repository.
func (r *Repo) UseFreePlan() {
	r.server.mu.Lock()
	defer r.server.mu.Unlock()
	r.free = true
}

// RequireByRuleset has a ruleset require the App's check of that name on main.
func (r *Repo) RequireByRuleset(check string) {
	r.server.mu.Lock()
	defer r.server.mu.Unlock()
	r.ruleset = append(r.ruleset, check)
}

// RequireByProtection has main's branch protection require a check of that name, from any source.
func (r *Repo) RequireByProtection(check string) {
	r.server.mu.Lock()
	defer r.server.mu.Unlock()
	r.protection = append(r.protection, check)
}

// admit refuses what a renamed or archived repository does. The repository may be nil.
func (r *Repo) admit(header http.Header, req *http.Request) (status int, message string) {
	switch {
	case r != nil && r.renamed:
		header.Set("Location", fmt.Sprintf("%s%s/repositories/%d", r.server.URL, apiPrefix, r.id))
		if req.Method != http.MethodGet {
			return http.StatusTemporaryRedirect, "Moved Permanently"
		}
		return http.StatusMovedPermanently, "Moved Permanently"
	case r != nil && r.archived && req.Method != http.MethodGet:
		return http.StatusForbidden, "Repository was archived so is read-only."
	}
	return http.StatusOK, ""
}

func (s *Server) getRepo(c call) (int, any) { return http.StatusOK, c.repo.json() }

func (s *Server) getRules(c call) (int, any) {
	if c.repo.free && !c.repo.public {
		return http.StatusForbidden, "Upgrade to GitHub Pro or make this repository public to enable this feature."
	}
	rules := []map[string]any{{"type": "deletion"}}
	for _, name := range c.repo.ruleset {
		checks := []map[string]any{{"context": name, "integration_id": AppID}}
		rules = append(rules, map[string]any{"type": "required_status_checks", "parameters": map[string]any{"required_status_checks": checks}})
	}
	return http.StatusOK, rules
}

func (s *Server) getBranch(c call) (int, any) {
	checks := []map[string]any{}
	for _, name := range c.repo.protection {
		checks = append(checks, map[string]any{"context": name, "app_id": nil})
	}
	protection := map[string]any{"required_status_checks": map[string]any{"checks": checks}}
	return http.StatusOK, map[string]any{"name": c.PathValue("branch"), "protected": len(checks) > 0, "protection": protection}
}
