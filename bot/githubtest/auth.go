package githubtest

import (
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v4"
)

const (
	tokenPrefix = "ghs_"
	rateLimit   = 5000
)

// A grant is what an installation token may do.
type grant struct {
	Repositories   []string          `json:"repositories"`
	Permissions    map[string]string `json:"permissions"`
	valid, expires time.Time
}

func permits(permissions map[string]string, name, level string) bool {
	return permissions[name] == "write" || permissions[name] == level
}

// ExpireTokens makes every installation token so far invalid.
func (s *Server) ExpireTokens() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for token := range s.tokens {
		s.tokens[token] = grant{}
	}
}

// DelayTokens has each new installation token refused for a while, by the API and by Git.
func (s *Server) DelayTokens(delay time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tokenDelay = delay
}

// RateLimitUsed returns how many requests have counted against the installation's rate limit.
func (s *Server) RateLimitUsed() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.used
}

// LeaveOfRateLimit has so many requests left of the installation's rate limit.
func (s *Server) LeaveOfRateLimit(requests int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.used = rateLimit - requests
}

// count charges an answer to the rate limit, unless it is a 304. The limit runs down, but only a Fault exhausts it.
func (s *Server) count(header http.Header, needs string, status int) {
	if needs == anyone || needs == appJWT {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if status != http.StatusNotModified {
		s.used++
	}
	header.Set("X-RateLimit-Limit", strconv.Itoa(rateLimit))
	header.Set("X-RateLimit-Remaining", strconv.Itoa(rateLimit-s.used%rateLimit))
	header.Set("X-RateLimit-Reset", strconv.FormatInt(time.Now().Add(time.Hour).Unix(), 10))
}

// Tokens returns every installation token that was issued.
func (s *Server) Tokens() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.tokens))
}

// Withhold takes a permission or a subscription to an event from the installation.
func (s *Server) Withhold(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.permissions, name)
	s.events = slices.DeleteFunc(s.events, func(event string) bool { return event == name })
}

func (s *Server) authorize(c call, needs string) (status int, message string) {
	scheme, credential, _ := strings.Cut(c.Header.Get("Authorization"), " ")
	switch needs {
	case anyone:
		return http.StatusOK, ""
	case appJWT:
		if err := s.verifyJWT(credential); err != nil || scheme != "Bearer" {
			return http.StatusUnauthorized, "A JSON web token could not be decoded"
		}
		return http.StatusOK, ""
	}
	return s.authorizeToken(credential, c.repo, needs)
}

func (s *Server) authorizeToken(token string, repo *Repo, needs string) (status int, message string) {
	granted := s.tokens[token]
	name, level, _ := strings.Cut(needs, ":")
	switch {
	case time.Now().After(granted.expires), time.Now().Before(granted.valid):
		return http.StatusUnauthorized, "Bad credentials"
	case needs == anyToken:
	case repo == nil, len(granted.Repositories) > 0 && !slices.ContainsFunc(granted.Repositories, repo.isNamed):
		return http.StatusNotFound, "Not Found"
	case name != "metadata" && !permits(granted.Permissions, name, level):
		return http.StatusForbidden, "Resource not accessible by integration"
	}
	return http.StatusOK, ""
}

func (r *Repo) isNamed(name string) bool { return strings.EqualFold(name, path.Base(r.Name)) }

func (s *Server) verifyJWT(token string) error {
	var claims jwt.RegisteredClaims
	key := func(*jwt.Token) (any, error) { return s.key, nil }
	if _, err := jwt.ParseWithClaims(token, &claims, key, jwt.WithValidMethods([]string{"RS256"})); err != nil {
		return err
	}
	if claims.Issuer != strconv.Itoa(AppID) || claims.IssuedAt == nil || claims.ExpiresAt == nil ||
		time.Until(claims.ExpiresAt.Time) > 10*time.Minute {
		return errors.New("wrong claims")
	}
	return nil
}

func (s *Server) mintToken(c call) (int, any) {
	if c.number("installation_id") != installationID {
		return notFound()
	}
	var asked grant
	if err := c.decode(&asked); err != nil {
		return s.invalid(c.Request, "%v", err)
	}
	for name, level := range asked.Permissions {
		if !permits(s.permissions, name, level) {
			return http.StatusUnprocessableEntity, "The permissions requested are not granted to this installation."
		}
	}
	if asked.Permissions == nil {
		asked.Permissions = maps.Clone(s.permissions)
	}
	asked.valid, asked.expires = time.Now().Add(s.tokenDelay), time.Now().Add(time.Hour)
	token := fmt.Sprintf("%s%d_%s.%s.%s", tokenPrefix, AppID, rand.Text(), strings.Repeat(rand.Text(), 17), rand.Text())
	s.tokens[token] = asked
	return http.StatusCreated, map[string]any{"token": token, "expires_at": asked.expires}
}

func (s *Server) getApp(call) (int, any) { return http.StatusOK, s.app() }

func (s *Server) app() map[string]any {
	return map[string]any{
		"id": AppID, "slug": slug, "name": slug, "html_url": s.URL + "/github-apps/" + slug,
		"permissions": maps.Clone(s.permissions), "events": slices.Clone(s.events),
	}
}

func (s *Server) getInstallation(c call) (int, any) {
	if c.repo == nil {
		return notFound()
	}
	return s.installation()
}

// getAccountInstallation knows the accounts that have a repository, each at the route for its type.
func (s *Server) getAccountInstallation(c call) (int, any) {
	login := c.PathValue("org") + c.PathValue("username")
	for name := range s.repos {
		if strings.EqualFold(path.Dir(name), login) && (login == Person) == (c.PathValue("org") == "") {
			return s.installation()
		}
	}
	return notFound()
}

func (s *Server) listInstalled(c call) (int, any) {
	var all []any
	for _, name := range slices.Sorted(maps.Keys(s.repos)) {
		all = append(all, s.repos[name].json())
	}
	return http.StatusOK, map[string]any{"total_count": len(all), "repositories": page(c, "page", all)}
}

func (s *Server) installation() (int, any) {
	installation := s.app()
	installation["id"], installation["app_id"] = installationID, AppID
	installation["html_url"] = fmt.Sprintf("%s/settings/installations/%d", s.URL, installationID)
	return http.StatusOK, installation
}
