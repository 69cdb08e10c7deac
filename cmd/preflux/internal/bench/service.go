package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/preflux/preflux/bot/githubtest"
)

// patience bounds the wait for a check.
const patience = 15 * time.Minute

// The sweep is put off, since it would make up for a lost delivery.
const configuration = `github: {url: %q, appID: %d, privateKeyFile: key.pem, webhookSecretFile: secret}
database: queue.db
listen: %q
metricsListen: %q
sweepInterval: 24h
clusters:
  fleet: {kubeconfig: %q}
repositories:
  %s: {clusters: [fleet], checkImages: true}
`

// A server is a running `preflux serve`, with an empty queue and no mirror to start with.
type server struct {
	*lab
	cmd *exec.Cmd
}

// serve starts a server, and warms it up with one pull request.
func (l *lab) serve(ctx context.Context) (*server, error) {
	dir, err := os.MkdirTemp(l.dir, "serve-")
	if err != nil {
		return nil, err
	}
	addresses, err := freeAddresses(2)
	if err != nil {
		return nil, err
	}
	config := fmt.Sprintf(configuration, l.hub.URL, githubtest.AppID, addresses[0], addresses[1], l.kubeconfig, repository)
	for name, content := range map[string][]byte{"config.yaml": []byte(config), "key.pem": l.hub.PrivateKey, "secret": l.hub.WebhookSecret} {
		if err := os.WriteFile(filepath.Join(dir, name), content, 0o600); err != nil {
			return nil, err
		}
	}
	logs, err := os.Create(filepath.Join(dir, "log"))
	if err != nil {
		return nil, err
	}
	defer logs.Close()

	s := &server{l, l.command(ctx, l.preflux, "serve", "--config", filepath.Join(dir, "config.yaml"))}
	s.cmd.Stdout, s.cmd.Stderr = logs, logs
	if err := s.cmd.Start(); err != nil {
		return nil, err
	}
	l.hub.SetWebhook("http://" + addresses[0] + "/webhook")
	if err = awaitReady(ctx, addresses[0]); err == nil {
		_, err = s.checkOneFile(ctx)
	}
	if err != nil {
		s.stop()
		text, readErr := os.ReadFile(logs.Name())
		return nil, errors.Join(fmt.Errorf("starting preflux serve: %w\n%.2000s", err, text), readErr)
	}
	return s, nil
}

func (s *server) stop() {
	if s.cmd.Process.Signal(syscall.SIGTERM) == nil {
		warn(s.cmd.Wait())
	}
}

func freeAddresses(n int) ([]string, error) {
	addresses := make([]string, n)
	for i := range addresses {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		defer listener.Close() // Only at the end, so that the ports differ.
		addresses[i] = listener.Addr().String()
	}
	return addresses, nil
}

func awaitReady(ctx context.Context, address string) error {
	return wait.PollUntilContextTimeout(ctx, 20*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) {
		response, err := http.Get("http://" + address + "/readyz")
		if err != nil {
			return false, nil
		}
		return response.StatusCode == http.StatusOK, response.Body.Close()
	})
}

// checkOneFile checks a change to a Kustomization that the last ones left alone.
func (s *server) checkOneFile(ctx context.Context) (time.Duration, error) {
	version := s.newVersion()
	return s.check(ctx, s.fleet.bumpImage(s.versions, version))
}

// checkChartBump checks the move of one release to a version that was published just now.
func (s *server) checkChartBump(ctx context.Context) (time.Duration, error) {
	version := s.newVersion()
	if err := s.charts.publish(version); err != nil {
		return 0, err
	}
	return s.check(ctx, s.fleet.bumpChart(s.versions, 1, version))
}

// check opens a pull request, and returns the time from its webhook to its finished check.
func (s *server) check(ctx context.Context, e edit) (time.Duration, error) {
	if _, err := s.remote.Push(e.version, s.filled(e.files)); err != nil {
		return 0, err
	}
	if err := s.hub.Deliver(ctx); err != nil {
		return 0, err
	}
	pull, err := s.remote.Open(e.version, "dev")
	if err != nil {
		return 0, err
	}
	start := time.Now()
	if err := s.hub.Deliver(ctx); err != nil {
		return 0, err
	}
	if err := s.awaitCheck(ctx, pull, e); err != nil {
		return 0, err
	}
	took := time.Since(start)
	pull.Close()
	return took, s.hub.Deliver(ctx)
}

// awaitCheck waits for the head's check, which must pass and count the edit's updates.
func (s *server) awaitCheck(ctx context.Context, pull *githubtest.Pull, e edit) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	run, err := s.remote.Await(ctx, pull.Head(), 0)
	if err != nil {
		return err
	}
	if run.Conclusion != "success" || !strings.Contains(strings.ReplaceAll(run.Summary, ",", ""), fmt.Sprintf("| fleet | 0 | %d | 0 | 0 | 0 |", e.updates)) {
		return fmt.Errorf("the check of %d updates ended in %s: %s\n%.2000s", e.updates, run.Conclusion, run.Title, run.Summary)
	}
	return nil
}
