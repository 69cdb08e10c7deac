package webhook

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/preflux/preflux/bot/internal/task"
)

func TestAnswers(t *testing.T) {
	const secret = "It's a Secret to Everybody"
	const opened = `{"action": "opened", "repository": {"full_name": "Acme/Fleet"}, "pull_request": {"number": 7}}`
	header := func(name, value string) func(*http.Request) {
		return func(r *http.Request) { r.Header.Set(name, value) }
	}
	signature := func(value string) func(*http.Request) { return header("X-Hub-Signature-256", value) }
	for _, c := range []struct {
		name, event, body string
		alter             func(*http.Request)
		storeErr          error
		status            int
	}{
		{name: "a pull request", event: "pull_request", body: opened, status: 202},
		{
			name: "a form", event: "pull_request", body: "payload=" + url.QueryEscape(opened),
			alter: header("Content-Type", "application/x-www-form-urlencoded"), status: 202,
		},
		{name: "an unknown event", event: "star", body: `{}`, status: 200},
		{name: "an action of no interest", event: "pull_request", body: `{"action": "labeled"}`, status: 200},
		{name: "an edit of the title", event: "pull_request", body: `{"action": "edited", "changes": {"title": {}}}`, status: 200},
		{name: "a comment on an issue", event: "issue_comment", body: `{"action": "created", "comment": {"body": "/recheck", "user": {"type": "User"}}}`, status: 200},
		{name: "a tag", event: "push", body: `{"ref": "refs/tags/v1"}`, status: 200},
		{name: "null", event: "check_run", body: `null`, status: 200},
		{name: "no signature", event: "pull_request", body: opened, alter: signature(""), status: 401},
		{name: "a wrong signature", event: "pull_request", body: opened, alter: signature("sha256=" + strings.Repeat("0", 64)), status: 401},
		{name: "SHA-1", event: "pull_request", body: opened, alter: signature("sha1=" + strings.Repeat("0", 40)), status: 401},
		{
			name: "GitHub's test vector, which is signed but no JSON", event: "ping", body: "Hello, World!",
			alter: signature("sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"), status: 400,
		},
		{name: "a wrong type", event: "pull_request", body: `{"action": 1}`, status: 400},
		{name: "a merge group without commits", event: "merge_group", body: `{"action": "checks_requested"}`, status: 400},
		{name: "too large", event: "push", body: strings.Repeat(" ", maxBody+1), status: 413},
		{name: "too large, unannounced", event: "push", body: strings.Repeat(" ", maxBody+1), alter: func(r *http.Request) { r.ContentLength = -1 }, status: 413},
		{name: "the queue is down", event: "pull_request", body: opened, storeErr: errors.New("disk full"), status: 503},
	} {
		t.Run(c.name, func(t *testing.T) {
			var stored task.Task
			handler := Handler{Secret: []byte(secret), Log: slog.New(slog.DiscardHandler), Accept: func(_ context.Context, t task.Task) error {
				if c.storeErr == nil {
					stored = t
				}
				return c.storeErr
			}}
			mac := hmac.New(sha256.New, []byte(secret))
			mac.Write([]byte(c.body))
			req := httptest.NewRequest(http.MethodPost, "/webhook", strings.NewReader(c.body))
			req.Header.Set("X-Hub-Signature-256", fmt.Sprintf("sha256=%x", mac.Sum(nil)))
			req.Header.Set("X-GitHub-Event", c.event)
			req.Header.Set("X-GitHub-Delivery", "guid")
			if c.alter != nil {
				c.alter(req)
			}
			answer := httptest.NewRecorder()
			handler.ServeHTTP(answer, req)

			var want task.Task
			if c.status == http.StatusAccepted {
				want = task.Task{Kind: task.Follow, Delivery: "guid", Repo: "acme/fleet", Pull: 7}
			}
			if answer.Code != c.status || stored != want {
				t.Errorf("answered %d %q and stored %+v, want %d and %+v", answer.Code, answer.Body, stored, c.status, want)
			}
		})
	}
}
