package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/preflux/preflux/kube/kubetest"
)

// A cost is what a service has used. Its requests are those to the API server and to GitHub, Git's included.
type cost struct {
	cpu      time.Duration
	requests int
}

func (c cost) String() string { return fmt.Sprintf("%s of CPU, %d requests", round(c.cpu), c.requests) }

// tenthOf holds a cost against that of the first plans.
func (c cost) tenthOf(first cost, work string) line {
	cpu, requests := c.cpu.Seconds()/first.cpu.Seconds(), float64(c.requests)/float64(first.requests)
	return line{
		work:     work,
		measured: fmt.Sprintf("%s (%.0f%% and %.0f%%)", c, 100*cpu, 100*requests),
		beside:   "their first plans: " + first.String(),
		target:   "at most 10% of each",
		met:      max(cpu, requests) <= 0.1,
	}
}

// quietPlans measures what open pull requests cost while nothing that they rest on changes:
// when their base moves, and when their refresh is due.
func (b *bench) quietPlans(ctx context.Context, l *lab) ([]line, error) {
	kubeconfig := filepath.Join(l.dir, "counted")
	asked, stop, err := countRequests(l.cluster.Config, kubeconfig)
	if err != nil {
		return nil, err
	}
	defer stop()
	s, err := l.serve(ctx, serving{kubeconfig: kubeconfig, refresh: b.refresh})
	if err != nil {
		return nil, err
	}
	defer s.stop()

	pulls := max(b.apps/2, 1)
	edits := make([]edit, pulls)
	for i := range edits {
		edits[i] = l.fleet.bumpImage(i, l.newVersion())
	}
	first, err := s.costOf(asked, func() error { _, err := s.checkAll(ctx, edits); return err })
	if err != nil {
		return nil, err
	}
	pushed, err := s.costOf(asked, func() error { return s.moveBase(ctx, l.fleet.bumpImage(pulls, l.newVersion())) })
	if err != nil {
		return nil, err
	}
	if early, err := s.metric(sameResults); err != nil || early > 0 {
		return nil, cmp.Or(err, fmt.Errorf("%d plans were made again before their time: raise -refresh", early))
	}
	refreshed, err := s.costOf(asked, func() error { return s.awaitMetric(ctx, sameResults, func(n int) bool { return n >= pulls }) })
	if err != nil {
		return nil, err
	}
	return []line{
		pushed.tenthOf(first, fmt.Sprintf("%d open pull requests, after a push that bears on none", pulls)),
		refreshed.tenthOf(first, fmt.Sprintf("%d open pull requests, planned again after `refreshInterval`", pulls)),
	}, nil
}

// costOf returns what the service uses during some work. asked counts its requests to the API server.
func (s *server) costOf(asked *atomic.Int64, work func() error) (cost, error) {
	soFar := func() (cost, error) {
		used, err := usageOf(s.cmd.Process.Pid)
		return cost{used.cpu, int(asked.Load()) + len(s.hub.Requests())}, err
	}
	before, err := soFar()
	if err = errors.Join(err, work()); err != nil {
		return cost{}, err
	}
	after, err := soFar()
	return cost{after.cpu - before.cpu, after.requests - before.requests}, err
}

const (
	sameResults = `preflux_replans_total{repository="` + repository + `",result="same"}`
	queuedJobs  = "preflux_queue_jobs"
)

// moveBase pushes an edit to the base branch, and waits until the service has dealt with that.
func (s *server) moveBase(ctx context.Context, e edit) error {
	if _, err := s.remote.Push(kubetest.BaseBranch, s.filled(e.files)); err != nil {
		return err
	}
	if err := s.hub.Deliver(ctx); err != nil {
		return err
	}
	return s.awaitMetric(ctx, queuedJobs, func(n int) bool { return n == 0 })
}

func (s *server) awaitMetric(ctx context.Context, prefix string, done func(int) bool) error {
	return wait.PollUntilContextTimeout(ctx, time.Second, patience, true, func(context.Context) (bool, error) {
		n, err := s.metric(prefix)
		return done(n), err
	})
}

// metric sums the service's counts whose name and labels start with the prefix.
func (s *server) metric(prefix string) (sum int, _ error) {
	response, err := http.Get(s.metrics)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	for line := range strings.Lines(string(text)) {
		if strings.HasPrefix(line, prefix) {
			n, parseErr := strconv.Atoi(strings.TrimSpace(line[strings.LastIndex(line, " "):]))
			sum, err = sum+n, errors.Join(err, parseErr)
		}
	}
	return sum, err
}

// countRequests writes the kubeconfig of a proxy that counts the requests to an API server. stop ends the proxy.
func countRequests(config *rest.Config, kubeconfig string) (count *atomic.Int64, stop func(), err error) {
	target, err := url.Parse(config.Host)
	if err != nil {
		return nil, nil, err
	}
	transport, err := rest.TransportFor(config)
	if err != nil {
		return nil, nil, err
	}
	count = new(atomic.Int64)
	proxy := httptest.NewUnstartedServer(&httputil.ReverseProxy{
		Transport: transport, ErrorLog: log.New(io.Discard, "", 0), // Every watch ends in an error.
		Rewrite: func(r *httputil.ProxyRequest) {
			count.Add(1)
			r.SetURL(target)
		},
	})
	proxy.EnableHTTP2 = true
	proxy.StartTLS()
	return count, proxy.Close, clientcmd.WriteToFile(clientcmdapi.Config{
		CurrentContext: "counted",
		Contexts:       map[string]*clientcmdapi.Context{"counted": {Cluster: "counted"}},
		Clusters:       map[string]*clientcmdapi.Cluster{"counted": {Server: proxy.URL, InsecureSkipTLSVerify: true}},
	}, kubeconfig)
}
