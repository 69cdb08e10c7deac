// Package metrics defines what the service tells Prometheus.
package metrics

import (
	"context"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// Metrics are one service's. No label takes its value from a pull request or a cluster.
type Metrics struct {
	registry  *prometheus.Registry
	webhooks  *prometheus.HistogramVec
	stages    *prometheus.HistogramVec
	checks    *prometheus.CounterVec
	replans   *prometheus.CounterVec
	merges    *prometheus.CounterVec
	failures  *prometheus.CounterVec
	remaining *prometheus.GaugeVec
	depth     *prometheus.GaugeVec
}

// New returns metrics that start from zero, for a program of that version and commit.
func New(version, commit string) *Metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	with := promauto.With(registry)
	with.NewGauge(prometheus.GaugeOpts{
		Name: "preflux_build_info", Help: "Always 1. Its labels name the program's version and commit.",
		ConstLabels: prometheus.Labels{"version": version, "commit": commit},
	}).Set(1)
	return &Metrics{
		registry: registry,
		webhooks: with.NewHistogramVec(prometheus.HistogramOpts{
			Name: "preflux_webhook_seconds", Help: "Time to answer a webhook, by status code.",
		}, []string{"code"}),
		stages: with.NewHistogramVec(prometheus.HistogramOpts{
			Name: "preflux_stage_seconds", Help: "Time that a check spends in a stage: queue, fetch, plan or publish.",
			Buckets: prometheus.ExponentialBucketsRange(0.005, 600, 14),
		}, []string{"stage"}),
		checks: with.NewCounterVec(prometheus.CounterOpts{
			Name: "preflux_checks_total",
			Help: "Finished check runs, by conclusion: success, failure, unchecked, overridden, action_required or cancelled.",
		}, []string{"repository", "conclusion"}),
		replans: with.NewCounterVec(prometheus.CounterOpts{
			Name: "preflux_replans_total", Help: "Plans made again without a push, by result: same or changed.",
		}, []string{"repository", "result"}),
		merges: with.NewCounterVec(prometheus.CounterOpts{
			Name: "preflux_merges_total",
			Help: "What became of merged pull requests on a cluster: as_planned, differs, superseded, failed, not_applied or unknown.",
		}, []string{"repository", "cluster", "outcome"}),
		failures: with.NewCounterVec(prometheus.CounterOpts{
			Name: "preflux_task_failures_total", Help: "Tries at a task that ended in an error.",
		}, []string{"repository", "task"}),
		remaining: with.NewGaugeVec(prometheus.GaugeOpts{
			Name: "preflux_github_rate_limit_remaining", Help: "Requests left in GitHub's hourly limit for an account's installation.",
		}, []string{"account"}),
		depth: with.NewGaugeVec(prometheus.GaugeOpts{
			Name: "preflux_queue_jobs", Help: "Unfinished jobs of all replicas, by state.",
		}, []string{"state"}),
	}
}

// Handler serves the metrics, and asks for the queue's depth each time.
func (m *Metrics) Handler(depth func(context.Context) (map[string]int, error)) http.Handler {
	serve := promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if jobs, err := depth(r.Context()); err != nil {
			m.depth.Reset()
		} else {
			for state, count := range jobs {
				m.depth.WithLabelValues(state).Set(float64(count))
			}
		}
		serve.ServeHTTP(w, r)
	})
}

// Webhooks times a handler.
func (m *Metrics) Webhooks(next http.Handler) http.Handler {
	return promhttp.InstrumentHandlerDuration(m.webhooks, next)
}

// Stage records the time that a stage took.
func (m *Metrics) Stage(stage string, took time.Duration) {
	m.stages.WithLabelValues(stage).Observe(took.Seconds())
}

// Time starts a stage, and returns the function that ends it.
func (m *Metrics) Time(stage string) (end func()) {
	start := time.Now()
	return func() { m.Stage(stage, time.Since(start)) }
}

// Concluded counts a finished check run.
func (m *Metrics) Concluded(repository, conclusion string) {
	m.checks.WithLabelValues(repository, conclusion).Inc()
}

// Replanned counts a plan that was made again without a push.
func (m *Metrics) Replanned(repository, result string) {
	m.replans.WithLabelValues(repository, result).Inc()
}

// Confirmed counts an outcome of a merge. The cluster's name is the configured one.
func (m *Metrics) Confirmed(repository, cluster, outcome string) {
	m.merges.WithLabelValues(repository, cluster, outcome).Inc()
}

// Failed counts a failed try at a task.
func (m *Metrics) Failed(repository, task string) { m.failures.WithLabelValues(repository, task).Inc() }

// Remaining records what is left of an account's rate limit.
func (m *Metrics) Remaining(account string, requests int) {
	m.remaining.WithLabelValues(account).Set(float64(requests))
}
