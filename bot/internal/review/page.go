package review

import (
	"context"
	"fmt"
	"net/http"

	"github.com/preflux/preflux/bot/internal/pages"
	"github.com/preflux/preflux/checks"
)

// Pages returns the handler of the reports' pages.
func (s *Service) Pages() http.Handler {
	return pages.Handler(func(repository string) *pages.Store {
		if r := s.served()[repository]; r != nil {
			return r.pages
		}
		return nil
	}, s.Log)
}

// reservePage gives the subject's page its address, if there is a public one.
func (s *subject) reservePage(ctx context.Context) error {
	if s.Page != "" {
		return nil
	}
	return s.pages.Reserve(ctx, s.key, func(token string) error {
		s.Page = token
		return s.save(ctx)
	})
}

func (s *subject) storePage(ctx context.Context, report *checks.Report) error {
	origin := checks.Origin{Repository: s.Name, URL: s.github.URL(), Pull: s.Number, Head: s.Head}
	return s.pages.Put(ctx, s.Page, s.key, s.Run.Tag, report.WithOrigin(origin))
}

// pageNotice is the repository's [pages.Notice].
func (r *repo) pageNotice(ctx context.Context, key, run string) (string, error) {
	const outdated = "This is not the newest verdict. "
	switch s, err := r.states.Get(ctx, key); {
	case err != nil, s.Open && s.Run.Tag == run:
		return "", err
	case !s.Open:
		return "This change is no longer open. This is its last report, which is not kept up to date.", nil
	case s.Run.Mode == overriding:
		return fmt.Sprintf(outdated+"%s has overridden the check of the commit %.7s.", s.Override.Author, s.Head), nil
	case s.Run.Mode == waiting:
		return fmt.Sprintf(outdated+"The commit %.7s comes from a fork, and waits to be planned.", s.Head), nil
	default:
		return fmt.Sprintf(outdated+"preflux is checking %.7s. Load this page again in a moment.", s.Head), nil
	}
}
