// Package pages stores the last report of each pull request and merge group, and serves it as a web page.
package pages

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/preflux/preflux/bot/internal/queue"
	"github.com/preflux/preflux/checks"
)

// life is how long a page outlasts its pull request or merge group.
const life = 14 * 24 * time.Hour

// A page is a subject's last report. It is stored under a random token, which is all that guards it.
type page struct {
	Gzip []byte
	// Policy is its Content-Security-Policy header.
	Policy string
	// Subject and Run name the run that it is the report of.
	Subject, Run string `json:",omitzero"`
}

// A Notice returns what must be said above the page of a subject's run, which is nothing while that run counts.
type Notice func(ctx context.Context, subject, run string) (string, error)

// A Store holds one repository's pages. Without a public address, it takes no new ones.
type Store struct {
	publicURL, repository string
	notice                Notice
	// pages and expiries are by token. Only a closed subject's page has an expiry.
	pages    queue.Records[page]
	expiries queue.Records[time.Time]
	// former holds the token of each closed subject's page, by the subject.
	former queue.Records[string]
}

// New returns the store of a repository, whose lower-case name is also the scope of its records.
func New(q *queue.Queue, repository, publicURL string, notice Notice) *Store {
	return &Store{
		publicURL: publicURL, repository: repository, notice: notice,
		pages:    queue.NewRecords[page](q, repository, "page"),
		expiries: queue.NewRecords[time.Time](q, repository, "page-expiry"),
		former:   queue.NewRecords[string](q, repository, "former-page"),
	}
}

// Reserve finds a token for a subject that has none, and has keep store it.
// A pull request that is reopened gets its own back, so that the old links show its present state.
func (s *Store) Reserve(ctx context.Context, subject string, keep func(token string) error) error {
	if s.publicURL == "" {
		return nil
	}
	former, err := s.former.Get(ctx, subject)
	if err == nil && former != "" {
		err = s.expiries.Delete(ctx, former)
	}
	if err == nil {
		err = keep(cmp.Or(former, rand.Text()))
	}
	if err != nil {
		return err
	}
	return s.former.Delete(ctx, subject)
}

// URL returns a page's address, which is empty if the token is.
func (s *Store) URL(token string) string {
	if s.publicURL == "" || token == "" {
		return ""
	}
	return fmt.Sprintf("%s/reports/%s/%s", s.publicURL, s.repository, token)
}

// Put replaces a page with the report of a subject's run.
func (s *Store) Put(ctx context.Context, token, subject, run string, report *checks.Report) error {
	if s.URL(token) == "" {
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
	return s.pages.Put(ctx, token, page{packed.Bytes(), checks.PagePolicy(html.Bytes()), subject, run})
}

// read returns a page's HTML, with its notice.
func (s *Store) read(ctx context.Context, p page) ([]byte, error) {
	unpacker, err := gzip.NewReader(bytes.NewReader(p.Gzip))
	if err != nil {
		return nil, err
	}
	html, err := io.ReadAll(unpacker)
	if err != nil || p.Subject == "" {
		return html, err
	}
	notice, err := s.notice(ctx, p.Subject, p.Run)
	if notice != "" {
		html = checks.WithNotice(html, notice)
	}
	return html, err
}

// Expire starts the time for which a closed subject's page is kept. The token is empty if it has none.
func (s *Store) Expire(ctx context.Context, subject, token string) error {
	if token == "" {
		return nil
	}
	return errors.Join(s.expiries.Put(ctx, token, time.Now().Add(life)), s.former.Put(ctx, subject, token))
}

// DeleteExpired deletes the pages whose time is up.
func (s *Store) DeleteExpired(ctx context.Context) error {
	expiries, err := s.expiries.All(ctx)
	if err != nil {
		return err
	}
	for token, expiry := range expiries {
		if time.Now().Before(expiry) {
			continue
		}
		if err := s.delete(ctx, token); err != nil {
			return err
		}
	}
	return nil
}

// delete takes the expiry last, so that what a crash leaves is found again.
func (s *Store) delete(ctx context.Context, token string) error {
	stored, err := s.pages.Get(ctx, token)
	if err == nil {
		err = errors.Join(s.former.Delete(ctx, stored.Subject), s.pages.Delete(ctx, token))
	}
	if err != nil {
		return err
	}
	return s.expiries.Delete(ctx, token)
}
