package review

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/preflux/preflux/bot/internal/merges"
	"github.com/preflux/preflux/bot/internal/mirror"
	"github.com/preflux/preflux/bot/internal/pages"
	"github.com/preflux/preflux/bot/internal/pattern"
	"github.com/preflux/preflux/bot/internal/queue"
)

// planLane returns a name that River takes for an entry of the configuration. The repositories of a pattern share theirs.
func planLane(entry Repository) string {
	sum := sha256.Sum256([]byte(strings.ToLower(entry.Name)))
	return fmt.Sprintf("plans-%x", sum[:8])
}

// serve returns the repository owner/name, and starts to serve it if that is news. It returns nil if no entry applies.
func (s *Service) serve(name string) *repo {
	s.reposMu.Lock()
	defer s.reposMu.Unlock()
	id := strings.ToLower(name)
	if r := s.repos[id]; r != nil {
		return r
	}
	entry, found := pattern.Best(s.Repositories, func(r Repository) string { return r.Name }, name)
	if !found {
		return nil
	}
	github := s.App.Repo(name)
	r := &repo{
		Repository: entry, service: s, id: id, lane: planLane(entry), matched: pattern.Is(entry.Name), github: github,
		mirror:    mirror.New(filepath.Join(s.Mirrors, id+".git"), github.URL(), github.WithGitToken),
		states:    queue.NewRecords[state](s.Queue, id, "state"),
		results:   queue.NewRecords[result](s.Queue, id, "result"),
		probes:    queue.NewRecords[probe](s.Queue, id, "probe"),
		bookmarks: queue.NewRecords[bookmark](s.Queue, id, "bookmark"),
		comments:  queue.NewRecords[string](s.Queue, id, "comment"),
	}
	r.merges = merges.New(s.Queue, id, merges.Repository{
		Name: name, Clusters: entry.Clusters, Confirm: s.Confirm, GitHub: github, Mirror: r.mirror, Metrics: s.Metrics, Comments: r.comments,
	})
	r.pages = pages.New(s.Queue, id, s.PublicURL, r.pageNotice)
	r.Name, s.repos[id] = name, r
	return r
}

// served returns the repositories that are served so far, by lower-case name.
func (s *Service) served() map[string]*repo {
	s.reposMu.Lock()
	defer s.reposMu.Unlock()
	return maps.Clone(s.repos)
}

// serveKnown serves the repositories that are named, and those of a pattern that have records. It forgets all others.
func (s *Service) serveKnown(ctx context.Context) error {
	for _, entry := range s.Repositories {
		if owner, _, _ := strings.Cut(strings.ToLower(entry.Name), "/"); pattern.Is(entry.Name) {
			s.accounts[owner] = s.App.Account(owner)
		} else {
			s.serve(entry.Name)
		}
	}
	stored, err := s.Queue.Scopes(ctx)
	if err != nil {
		return err
	}
	return s.Queue.DeleteScopes(ctx, slices.DeleteFunc(stored, func(id string) bool { return s.serve(id) != nil }))
}

// discover asks GitHub which repositories the patterns stand for now.
func (s *Service) discover(ctx context.Context) (failures error) {
	for owner, account := range s.accounts {
		names, err := account.Repositories(ctx)
		if err != nil {
			failures = errors.Join(failures, fmt.Errorf("listing the App's repositories of %s: %w", owner, err))
			continue
		}
		listed := map[*repo]bool{}
		for _, name := range names {
			listed[s.serve(name)] = true
		}
		for id, r := range s.served() {
			if r.matched && strings.HasPrefix(id, owner+"/") {
				r.gone.Store(!listed[r])
			}
		}
	}
	return failures
}
