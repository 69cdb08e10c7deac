package githubtest

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/google/go-github/v66/github"
)

// A Delivery is a webhook. Sending one again repeats its GUID, as a redelivery does.
type Delivery struct {
	GUID, Event, Action string
	Body                []byte
}

type attempt struct {
	Delivery
	at time.Time
	// status is the answer's, or 0 if none came.
	status int
}

// SetWebhook says where deliveries go. Several addresses take turns, as behind a load balancer.
func (s *Server) SetWebhook(urls ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.webhooks = urls
}

// Take returns the deliveries that wait, in order, for the caller to send or to lose.
func (s *Server) Take() []Delivery {
	s.mu.Lock()
	defer s.mu.Unlock()
	waiting := s.outbox
	s.outbox = nil
	return waiting
}

// Deliver sends the deliveries that wait, in order.
func (s *Server) Deliver(ctx context.Context) error {
	var errs []error
	for _, d := range s.Take() {
		errs = append(errs, s.Send(ctx, d))
	}
	return errors.Join(errs...)
}

// Send signs and sends a delivery, once. Any answer but 2xx is an error.
func (s *Server) Send(ctx context.Context, d Delivery) error {
	s.mu.Lock()
	urls, turn := s.webhooks, len(s.attempts)
	s.mu.Unlock()
	if len(urls) == 0 {
		return errors.New("no address for deliveries: call SetWebhook")
	}
	status, err := s.post(ctx, urls[turn%len(urls)], d)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.attempts = append(s.attempts, attempt{d, time.Now(), status})
	return err
}

func (s *Server) post(ctx context.Context, url string, d Delivery) (status int, err error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(d.Body))
	if err != nil {
		return 0, err
	}
	mac := hmac.New(sha256.New, s.WebhookSecret)
	mac.Write(d.Body)
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set(github.SHA256SignatureHeader, "sha256="+hex.EncodeToString(mac.Sum(nil)))
	req.Header.Set(github.EventTypeHeader, d.Event)
	req.Header.Set(github.DeliveryIDHeader, d.GUID)
	resp, err := s.client.Do(req)
	if err != nil {
		return 0, err
	}
	answer, err := io.ReadAll(resp.Body)
	if resp.StatusCode/100 != 2 {
		err = fmt.Errorf("the %s webhook was answered %s: %s", d.Event, resp.Status, bytes.TrimSpace(answer))
	}
	return resp.StatusCode, errors.Join(err, resp.Body.Close())
}

func (r *Repo) emit(event, action, sender string, payload map[string]any) {
	if action != "" {
		payload["action"] = action
	}
	payload["repository"], payload["sender"] = r.json(), user(sender)
	payload["installation"] = github.Installation{ID: new(int64(installationID))}
	body, err := json.Marshal(payload)
	if err != nil {
		panic(err) // Payloads are this package's own.
	}
	r.server.outbox = append(r.server.outbox, Delivery{rand.Text(), event, action, body})
}

func (s *Server) listDeliveries(c call) (int, any) {
	var listed []github.HookDelivery
	for i, a := range slices.Backward(s.attempts) {
		status := "failed to connect to host"
		if a.status/100 == 2 {
			status = "OK"
		} else if a.status != 0 {
			status = fmt.Sprint("Invalid HTTP Response: ", a.status)
		}
		listed = append(listed, github.HookDelivery{
			ID: new(int64(i + 1)), GUID: &a.GUID, Event: &a.Event, Action: &a.Action,
			Status: &status, StatusCode: &a.status, DeliveredAt: &github.Timestamp{Time: a.at},
		})
	}
	return http.StatusOK, page(c, "cursor", listed)
}

// redeliver puts a delivery among those that wait.
func (s *Server) redeliver(c call) (int, any) {
	id := c.number("delivery_id")
	if id < 1 || id > int64(len(s.attempts)) {
		return notFound()
	}
	s.outbox = append(s.outbox, s.attempts[id-1].Delivery)
	return http.StatusAccepted, struct{}{}
}
