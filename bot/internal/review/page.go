package review

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/klauspost/compress/gzhttp"

	"github.com/preflux/preflux/bot/internal/queue"
	"github.com/preflux/preflux/checks"
)

// PageRoutes returns the patterns at which [Service.Pages] must be mounted. They take in a link that was cut off.
// A proxy may pass the public address's own path on, or strip it.
func PageRoutes(publicURL string) []string {
	routes := []string{"GET /reports/{page...}"}
	if public, err := url.Parse(publicURL); err == nil && public.Path != "" {
		routes = append(routes, "GET "+path.Clean(public.EscapedPath())+"/reports/{page...}")
	}
	return slices.Compact(routes)
}

// pageLife is how long a page outlasts its pull request or merge group.
const pageLife = 14 * 24 * time.Hour

// A page is a subject's last report. It is stored under a random token, which is all that guards it.
type page struct {
	Gzip []byte
	// Policy is its Content-Security-Policy header.
	Policy string
	// Subject and Run name the run that it is the report of.
	Subject, Run string `json:",omitzero"`
}

// formerPages holds the token of each closed subject's page, by the subject's key.
func (r *repo) formerPages() queue.Records[string] {
	return queue.NewRecords[string](r.service.Queue, r.id, "former-page")
}

// reservePage gives the subject's page its address, if there is a public one.
func (s *subject) reservePage(ctx context.Context) error {
	if s.service.PublicURL == "" || s.Page != "" {
		return nil
	}
	// A pull request that is reopened gets its address back, so that the old links show its present state.
	former, err := s.formerPages().Get(ctx, s.key)
	if err == nil && former != "" {
		err = s.pageExpiries.Delete(ctx, former)
	}
	if err != nil {
		return err
	}
	s.Page = cmp.Or(former, rand.Text())
	if err := s.save(ctx); err != nil {
		return err
	}
	return s.formerPages().Delete(ctx, s.key)
}

// storePage replaces the subject's page with a report's. Without a public address, it does nothing.
func (s *subject) storePage(ctx context.Context, report *checks.Report) error {
	if s.pageURL() == "" {
		return nil
	}
	var html, packed bytes.Buffer
	origin := checks.Origin{Repository: s.Name, URL: s.github.URL(), Pull: s.Number, Head: s.Head}
	if err := report.WithOrigin(origin).WriteHTML(&html); err != nil {
		return err
	}
	packer := gzip.NewWriter(&packed)
	_, err := packer.Write(html.Bytes())
	if err := errors.Join(err, packer.Close()); err != nil {
		return err
	}
	return s.pages.Put(ctx, s.Page, page{packed.Bytes(), checks.PagePolicy(html.Bytes()), s.key, s.Run.Tag})
}

// pageURL is empty if the subject has no page.
func (s *subject) pageURL() string {
	if s.service.PublicURL == "" || s.Page == "" {
		return ""
	}
	return fmt.Sprintf("%s/reports/%s/%s", s.service.PublicURL, s.id, s.Page)
}

// expirePage starts the time for which a closed subject's page is kept.
func (s *subject) expirePage(ctx context.Context) error {
	if s.Page == "" {
		return nil
	}
	return errors.Join(s.pageExpiries.Put(ctx, s.Page, time.Now().Add(pageLife)), s.formerPages().Put(ctx, s.key, s.Page))
}

func (r *repo) deleteExpiredPages(ctx context.Context) error {
	expiries, err := r.pageExpiries.All(ctx)
	if err != nil {
		return err
	}
	for token, expiry := range expiries {
		if time.Now().Before(expiry) {
			continue
		}
		if err := r.deletePage(ctx, token); err != nil {
			return err
		}
		if err := r.pageExpiries.Delete(ctx, token); err != nil {
			return err
		}
	}
	return nil
}

func (r *repo) deletePage(ctx context.Context, token string) error {
	stored, err := r.pages.Get(ctx, token)
	if err != nil {
		return err
	}
	return errors.Join(r.formerPages().Delete(ctx, stored.Subject), r.pages.Delete(ctx, token))
}

// Pages returns the handler that answers with a report's page, compressed.
func (s *Service) Pages() http.Handler { return gzhttp.GzipHandler(http.HandlerFunc(s.servePage)) }

// servePage treats an unknown repository as it does an unknown token.
func (s *Service) servePage(w http.ResponseWriter, req *http.Request) {
	header := w.Header()
	header.Set("Cache-Control", "no-store")
	header.Set("Referrer-Policy", "no-referrer")
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("X-Robots-Tag", "noindex")

	var stored page
	var err error
	repository, token := path.Split(req.PathValue("page"))
	r := s.served()[strings.TrimSuffix(repository, "/")]
	if r != nil && strings.Trim(token, tokenAlphabet) == "" {
		stored, err = r.pages.Get(req.Context(), token)
	}
	if err == nil && stored.Gzip == nil {
		http.Error(w, fmt.Sprintf("There is no report at this address. Check that the link is complete. A report is deleted %.0f days after its pull request is closed.", pageLife.Hours()/24), http.StatusNotFound)
		return
	}
	var html []byte
	if err == nil {
		html, err = r.readPage(req.Context(), stored)
	}
	if err != nil {
		s.Log.WarnContext(req.Context(), "cannot read a report's page", "error", err)
		http.Error(w, "The report cannot be read just now. Try again in a minute.", http.StatusServiceUnavailable)
		return
	}
	header.Set("Content-Type", "text/html; charset=utf-8")
	header.Set("Content-Security-Policy", stored.Policy)
	_, _ = w.Write(html) // The reader may have left.
}

// readPage returns a page's HTML, which says so if its verdict is not the newest.
func (r *repo) readPage(ctx context.Context, p page) ([]byte, error) {
	unpacker, err := gzip.NewReader(bytes.NewReader(p.Gzip))
	if err != nil {
		return nil, err
	}
	html, err := io.ReadAll(unpacker)
	if err != nil || p.Subject == "" {
		return html, err
	}
	s, err := r.states.Get(ctx, p.Subject)
	const outdated = "This is not the newest verdict. "
	switch {
	case !s.Open:
		html = checks.WithNotice(html, "This change is no longer open. This is its last report, which is not kept up to date.")
	case s.Run.Tag == p.Run:
	case s.Run.Mode == overriding:
		html = checks.WithNotice(html, fmt.Sprintf(outdated+"%s has overridden the check of the commit %.7s.", s.Override.Author, s.Head))
	case s.Run.Mode == waiting:
		html = checks.WithNotice(html, fmt.Sprintf(outdated+"The commit %.7s comes from a fork, and waits to be planned.", s.Head))
	default:
		html = checks.WithNotice(html, fmt.Sprintf(outdated+"preflux is checking %.7s. Load this page again in a moment.", s.Head))
	}
	return html, err
}

// tokenAlphabet is that of [rand.Text].
const tokenAlphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567"
