// Package webhook verifies GitHub's deliveries and turns them into tasks.
package webhook

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"strings"

	"github.com/google/go-github/v66/github"
	"golang.org/x/sync/semaphore"

	"github.com/preflux/preflux/bot/internal/task"
)

const (
	// maxBody is the size above which GitHub sends no payload, and usualBody that which few reach.
	maxBody   = 25 << 20
	usualBody = 256 << 10
)

// largeBodies bounds the memory that strangers can fill, since a signature is checked only after its body is read.
var largeBodies = semaphore.NewWeighted(4)

// A Handler answers deliveries.
type Handler struct {
	// Secret verifies deliveries. Without one, all are refused.
	Secret []byte
	// Accept stores a task, and only then is its delivery answered.
	Accept func(context.Context, task.Task) error
	Log    *slog.Logger
}

func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	status, message := h.receive(w, r)
	level := slog.LevelDebug
	if status >= http.StatusBadRequest {
		level = slog.LevelWarn
	}
	h.Log.Log(r.Context(), level, "answered a webhook",
		"delivery", brief(github.DeliveryID(r)), "event", brief(github.WebHookType(r)), "status", status, "answer", message)
	http.Error(w, message, status)
}

// brief bounds a header that anyone can send.
func brief(header string) string { return header[:min(len(header), 64)] }

func (h *Handler) receive(w http.ResponseWriter, r *http.Request) (status int, message string) {
	const tooLarge = "the body is larger than 25 MB"
	if len(h.Secret) == 0 {
		return http.StatusForbidden, "preflux has no webhook secret, so it takes no deliveries: set github.webhookSecretFile"
	}
	signature := r.Header.Get(github.SHA256SignatureHeader)
	if r.ContentLength > maxBody {
		return http.StatusRequestEntityTooLarge, tooLarge
	}
	if !strings.HasPrefix(signature, "sha256=") {
		return http.StatusUnauthorized, "no SHA-256 signature: give the App a webhook secret"
	}
	if r.ContentLength < 0 || r.ContentLength > usualBody {
		if largeBodies.Acquire(r.Context(), 1) != nil {
			return http.StatusServiceUnavailable, "too many large bodies at once"
		}
		defer largeBodies.Release(1)
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBody))
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return http.StatusRequestEntityTooLarge, tooLarge
	} else if err != nil {
		return http.StatusBadRequest, "the body is cut short"
	}
	if github.ValidateSignature(signature, body, h.Secret) != nil {
		return http.StatusUnauthorized, "wrong signature: the App's webhook secret is not the one that preflux has"
	}

	if strings.HasPrefix(r.Header.Get("Content-Type"), "application/x-www-form-urlencoded") {
		form, _ := url.ParseQuery(string(body)) // What is left of a bad form is no JSON.
		body = []byte(form.Get("payload"))
	}
	t, err := read(github.WebHookType(r), body)
	if err != nil {
		return http.StatusBadRequest, "the payload is malformed: " + err.Error()
	}
	if t.Kind == "" {
		return http.StatusOK, "ignored"
	}
	t.Delivery = cmp.Or(brief(github.DeliveryID(r)), rand.Text())
	if err := h.Accept(r.Context(), t); err != nil {
		h.Log.ErrorContext(r.Context(), "cannot store a webhook", "delivery", t.Delivery, "error", err)
		return http.StatusServiceUnavailable, "the queue is unavailable"
	}
	return http.StatusAccepted, "accepted"
}
