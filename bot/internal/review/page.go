package review

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/preflux/preflux/checks"
)

// PageRoute is the pattern at which [Service.ServePage] must be mounted.
const PageRoute = "GET /reports/{owner}/{name}/{token}"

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

// reservePage gives the subject's page its address, if there is a public one.
func (s *subject) reservePage(ctx context.Context) error {
	if s.service.PublicURL == "" || s.Page != "" {
		return nil
	}
	s.Page = rand.Text()
	return s.save(ctx)
}

// storePage replaces the subject's page with a report's. Without a public address, it does nothing.
func (s *subject) storePage(ctx context.Context, report *checks.Report) error {
	if s.pageURL() == "" {
		return nil
	}
	var html, packed bytes.Buffer
	if err := report.WriteHTML(&html); err != nil {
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
	return s.pageExpiries.Put(ctx, s.Page, time.Now().Add(pageLife))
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
		if err := r.pages.Delete(ctx, token); err != nil {
			return err
		}
		if err := r.pageExpiries.Delete(ctx, token); err != nil {
			return err
		}
	}
	return nil
}

// ServePage answers with a report's page. It treats an unknown repository as it does an unknown token.
func (s *Service) ServePage(w http.ResponseWriter, req *http.Request) {
	header := w.Header()
	header.Set("Cache-Control", "no-store")
	header.Set("Referrer-Policy", "no-referrer")
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("X-Robots-Tag", "noindex")

	var stored page
	var err error
	token := req.PathValue("token")
	r := s.served()[req.PathValue("owner")+"/"+req.PathValue("name")]
	if r != nil && strings.Trim(token, tokenAlphabet) == "" {
		stored, err = r.pages.Get(req.Context(), token)
	}
	if err == nil && stored.Gzip == nil {
		http.Error(w, fmt.Sprintf("There is no report at this address. A report is deleted %.0f days after its pull request is closed.", pageLife.Hours()/24), http.StatusNotFound)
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
		html = checks.WithNotice(html, outdated+s.Override.Author+" has overridden the check.")
	case s.Run.Mode == waiting:
		html = checks.WithNotice(html, fmt.Sprintf(outdated+"The commit %.7s comes from a fork, and waits to be planned.", s.Head))
	default:
		html = checks.WithNotice(html, fmt.Sprintf(outdated+"preflux is checking %.7s. Load this page again in a moment.", s.Head))
	}
	return html, err
}

// tokenAlphabet is that of [rand.Text].
const tokenAlphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567"
