package pages

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/klauspost/compress/gzhttp"
)

// Routes returns the patterns at which a [Handler] must be mounted. They take in a link that was cut off.
// A proxy may pass the public address's own path on, or strip it.
func Routes(publicURL string) []string {
	routes := []string{"GET /reports/{page...}"}
	if public, err := url.Parse(publicURL); err == nil && public.Path != "" {
		routes = append(routes, "GET "+path.Clean(public.EscapedPath())+"/reports/{page...}")
	}
	return slices.Compact(routes)
}

// Handler answers with a report's page, compressed. storeOf returns nil for a repository that is not served.
func Handler(storeOf func(repository string) *Store, log *slog.Logger) http.Handler {
	return gzhttp.GzipHandler(handler{storeOf, log})
}

type handler struct {
	storeOf func(repository string) *Store
	log     *slog.Logger
}

// ServeHTTP treats an unknown repository as it does an unknown token.
func (h handler) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	header := w.Header()
	header.Set("Cache-Control", "no-store")
	header.Set("Referrer-Policy", "no-referrer")
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("X-Robots-Tag", "noindex")

	var stored page
	var err error
	repository, token := path.Split(req.PathValue("page"))
	s := h.storeOf(strings.TrimSuffix(repository, "/"))
	if s != nil && strings.Trim(token, tokenAlphabet) == "" {
		stored, err = s.pages.Get(req.Context(), token)
	}
	if err == nil && stored.Gzip == nil {
		http.Error(w, fmt.Sprintf("There is no report at this address. Check that the link is complete. A report is deleted %.0f days after its pull request is closed.", life.Hours()/24), http.StatusNotFound)
		return
	}
	var html []byte
	if err == nil {
		html, err = s.read(req.Context(), stored)
	}
	if err != nil {
		h.log.WarnContext(req.Context(), "cannot read a report's page", "error", err)
		http.Error(w, "The report cannot be read just now. Try again in a minute.", http.StatusServiceUnavailable)
		return
	}
	header.Set("Content-Type", "text/html; charset=utf-8")
	header.Set("Content-Security-Policy", stored.Policy)
	_, _ = w.Write(html) // The reader may have left.
}

// tokenAlphabet is that of [rand.Text].
const tokenAlphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567"
