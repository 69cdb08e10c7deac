package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/preflux/preflux/bot/githubtest"
)

// patience bounds the wait for a check.
const patience = 30 * time.Minute

// hourlyRequests is GitHub's rate limit.
const hourlyRequests = 5000

// The sweep is put off, since it would make up for a lost delivery.
const configuration = `github: {url: %q, appID: %d, privateKeyFile: key.pem, webhookSecretFile: secret}
database: queue.db
listen: %q
metricsListen: %q
sweepInterval: 24h
replanDelay: 1s
limits: {planTime: 30m}
refreshInterval: %s
clusters: {%s}
repositories:
  %s: {clusters: [%s]}
`

// serving says how a server differs from one that has the lab's cluster, and refreshes no plan.
type serving struct {
	// clusters is for how many the lab's API server stands. Each has its own connection.
	clusters   int
	kubeconfig string
	refresh    time.Duration
}

// A server is a running `preflux serve`, with an empty queue and no mirror to start with.
type server struct {
	*lab
	cmd *exec.Cmd
	// metrics is a URL.
	metrics string
	open    []*githubtest.Pull
}

// serve starts a server, and warms it up with one pull request.
func (l *lab) serve(ctx context.Context, how serving) (*server, error) {
	s, err := l.start(ctx, how)
	if err != nil {
		return nil, err
	}
	if _, err := s.checkOneFile(ctx); err != nil {
		s.stop()
		return nil, err
	}
	return s, nil
}

// serverFiles returns a server's configuration, with the files that it names.
func (l *lab) serverFiles(how serving, listen, metricsListen string) (map[string][]byte, error) {
	kubeconfig, err := os.ReadFile(cmp.Or(how.kubeconfig, l.kubeconfig))
	files := map[string][]byte{"key.pem": l.hub.PrivateKey, "secret": l.hub.WebhookSecret}
	var names, entries []string
	for i := range max(how.clusters, 1) {
		name := fmt.Sprint("cluster-", i)
		files[name] = kubeconfig
		names, entries = append(names, name), append(entries, fmt.Sprintf("%s: {kubeconfig: %[1]s}", name))
	}
	files["config.yaml"] = fmt.Appendf(nil, configuration, l.hub.URL, githubtest.AppID, listen, metricsListen,
		cmp.Or(how.refresh, 24*time.Hour), strings.Join(entries, ", "), repository, strings.Join(names, ", "))
	return files, err
}

func (l *lab) start(ctx context.Context, how serving) (*server, error) {
	dir, err := os.MkdirTemp(l.dir, "serve-")
	if err != nil {
		return nil, err
	}
	addresses, err := freeAddresses(2)
	if err != nil {
		return nil, err
	}
	files, err := l.serverFiles(how, addresses[0], addresses[1])
	if err != nil {
		return nil, err
	}
	for name, content := range files {
		if err := os.WriteFile(filepath.Join(dir, name), content, 0o600); err != nil {
			return nil, err
		}
	}
	logs, err := os.Create(filepath.Join(dir, "log"))
	if err != nil {
		return nil, err
	}
	defer logs.Close()

	s := &server{lab: l, cmd: l.command(ctx, l.preflux, "serve", "--config", filepath.Join(dir, "config.yaml")), metrics: "http://" + addresses[1] + "/metrics"}
	s.cmd.Stdout, s.cmd.Stderr = logs, logs
	if err := s.cmd.Start(); err != nil {
		return nil, err
	}
	l.hub.SetWebhook("http://" + addresses[0] + "/webhook")
	if err := awaitReady(ctx, addresses[0]); err != nil {
		s.stop()
		text, readErr := os.ReadFile(logs.Name())
		return nil, errors.Join(fmt.Errorf("starting preflux serve: %w\n%.2000s", err, text), readErr)
	}
	return s, nil
}

// stop closes the pull requests too, so that the next server finds none.
func (s *server) stop() {
	if s.cmd.Process.Signal(syscall.SIGTERM) == nil {
		warn(s.cmd.Wait())
	}
	s.closePulls()
	s.hub.Take()
}

func (s *server) closePulls() {
	for _, pull := range s.open {
		pull.Close()
	}
	s.open = nil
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
	if err := s.publish(version); err != nil {
		return 0, err
	}
	return s.check(ctx, s.fleet.bumpChart(s.versions, 1, version))
}

// check is checkAll for one edit, whose pull request it then closes.
func (s *server) check(ctx context.Context, e edit) (time.Duration, error) {
	took, err := s.checkAll(ctx, []edit{e})
	s.closePulls()
	return took, errors.Join(err, s.hub.Deliver(ctx))
}

// checkAll opens a pull request for each edit, and returns the time from the first webhook to the last finished check.
func (s *server) checkAll(ctx context.Context, edits []edit) (time.Duration, error) {
	s.hub.LeaveOfRateLimit(hourlyRequests) // A row may do hours of work in a minute.
	for _, e := range edits {
		if _, err := s.remote.Push(e.version, s.filled(e.files)); err != nil {
			return 0, err
		}
	}
	s.hub.Take() // No pull request rests on these branches.
	for _, e := range edits {
		pull, err := s.remote.Open(e.version, "dev")
		if err != nil {
			return 0, err
		}
		s.open = append(s.open, pull)
	}
	start := time.Now()
	if err := s.hub.Deliver(ctx); err != nil {
		return 0, err
	}
	for i, pull := range s.open[len(s.open)-len(edits):] {
		if err := s.awaitCheck(ctx, pull, edits[i]); err != nil {
			return 0, err
		}
	}
	return time.Since(start), nil
}

// countsRow matches a row of a report's first table. Clusters with the same counts share one.
var countsRow = regexp.MustCompile(`(?m)^\| .cluster-[^|]*\| (.*) \|.*\|$`)

// awaitCheck waits for the head's check, which must pass and count the edit's updates.
func (s *server) awaitCheck(ctx context.Context, pull *githubtest.Pull, e edit) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	run, err := s.remote.Await(ctx, pull.Head(), 0)
	if err != nil {
		return err
	}
	rows := countsRow.FindAllStringSubmatch(strings.ReplaceAll(run.Summary, ",", ""), -1)
	if run.Conclusion != "success" || len(rows) != 1 || rows[0][1] != fmt.Sprintf("0 | %d | 0 | 0 | 0", e.updates) {
		return fmt.Errorf("the check of %d updates ended in %s: %s\n%.2000s", e.updates, run.Conclusion, run.Title, run.Summary)
	}
	return nil
}
