// Package bot is preflux's GitHub App: it answers each pull request with one comment and one check.
//
// [Setup] creates the App, [Diagnose] checks an installation, and [Serve] runs it.
package bot

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/preflux/preflux/bot/internal/ghapp"
	"github.com/preflux/preflux/bot/internal/metrics"
	"github.com/preflux/preflux/bot/internal/pages"
	"github.com/preflux/preflux/bot/internal/review"
	"github.com/preflux/preflux/bot/internal/webhook"
	"github.com/preflux/preflux/kube"
)

// A Planner makes plans, as [kube.Planner] does. If it has that one's method
// Confirm too, the comment tells after the merge what became of the plan. With its
// method Marks, a pull request is planned again as soon as Flux applies what it rests on.
type Planner interface {
	Plan(context.Context, kube.Request) (*kube.Plan, error)
}

type confirmer interface {
	Confirm(context.Context, kube.Merge) (kube.Confirmation, error)
}

type marker interface {
	Marks(context.Context, kube.Cluster) (map[kube.Mark]bool, error)
}

// Serve runs the App until ctx ends. It then gives the checks under way 25
// seconds to finish, and leaves the rest in the queue.
func Serve(ctx context.Context, config Config, planner Planner, log *slog.Logger) error {
	config = config.withDefaults()
	if err := config.validate(); err != nil {
		return err
	}
	meters := metrics.New(config.Version, config.Commit)
	service, err := open(ctx, config, planner, meters, log)
	if err != nil {
		return err
	}
	defer service.Queue.Close()

	group, ctx := errgroup.WithContext(ctx)
	public := http.NewServeMux()
	public.Handle("POST /webhook", meters.Webhooks(&webhook.Handler{Secret: config.GitHub.WebhookSecret, Accept: service.Accept, Log: log}))
	alive := func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprintln(w, "ok") }
	public.HandleFunc("GET /healthz", alive)
	public.HandleFunc("GET /{$}", alive) // A load balancer asks here, unless it is told otherwise.
	public.Handle("GET /readyz", readiness(ctx, service.Queue.Ping))
	if config.PublicURL != "" {
		for _, route := range pages.Routes(config.PublicURL) {
			public.Handle(route, service.Pages())
		}
	}
	private := http.NewServeMux()
	private.Handle("GET /metrics", meters.Handler(service.Queue.Depth))

	// Both outlast the drain, so that a webhook which comes during it is stored.
	stopPublic, err := listen(ctx, group, config.Listen, public, log)
	if err != nil {
		return fmt.Errorf("listen: %w", err)
	}
	stopPrivate, err := listen(ctx, group, config.MetricsListen, private, log)
	if err != nil {
		stopPublic()
		return fmt.Errorf("metricsListen: %w", err)
	}
	log.InfoContext(ctx, "serving", "version", config.Version, "commit", config.Commit, "listen", config.Listen, "metricsListen", config.MetricsListen,
		"repositories", len(config.Repositories), "webhook", config.hasWebhook(), "sweepInterval", config.SweepInterval.String())
	group.Go(func() error {
		defer stopPrivate()
		defer stopPublic()
		return service.Queue.Run(ctx)
	})
	group.Go(func() error {
		defer log.InfoContext(ctx, "draining")
		return service.Upkeep(ctx)
	})
	if guards, ok := planner.(guardDiagnoser); ok {
		for _, cluster := range config.clusters() {
			group.Go(func() error {
				logUnguarded(ctx, guards, cluster, log)
				return nil
			})
		}
	}
	return group.Wait()
}

func open(ctx context.Context, config Config, planner Planner, meters *metrics.Metrics, log *slog.Logger) (*review.Service, error) {
	app, err := config.app(meters.Remaining)
	if err != nil {
		return nil, err
	}
	mirrors, err := filepath.Abs(filepath.Join(config.DataDir, "mirrors"))
	if err != nil {
		return nil, err
	}
	options := review.Options{
		App: app, Plan: planner.Plan, Overriders: config.Overriders, Webhook: config.hasWebhook(), PublicURL: config.PublicURL,
		Database: config.Database, Mirrors: mirrors,
		Concurrency: config.Concurrency, ReplanDelay: config.ReplanDelay, SweepInterval: config.SweepInterval, RefreshInterval: config.RefreshInterval,
		Metrics: meters, Log: log,
	}
	if c, ok := planner.(confirmer); ok {
		options.Confirm = c.Confirm
	}
	if m, ok := planner.(marker); ok {
		options.Marks = m.Marks
	}
	for _, r := range config.Repositories {
		options.Repositories = append(options.Repositories, review.Repository(r))
	}
	return review.Open(ctx, options)
}

func (c Config) app(remaining func(account string, requests int)) (*ghapp.App, error) {
	return ghapp.New(ghapp.Options{
		URL: c.GitHub.URL, ID: c.GitHub.AppID, PrivateKey: c.GitHub.PrivateKey, CheckName: c.CheckName, Remaining: remaining,
	})
}

// readiness asks only whether a webhook could be stored. An outage of GitHub or of a cluster must not turn webhooks away.
func readiness(serving context.Context, ping func(context.Context) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		switch {
		case serving.Err() != nil:
			http.Error(w, "draining", http.StatusServiceUnavailable)
		case ping(r.Context()) != nil:
			http.Error(w, "the database does not answer", http.StatusServiceUnavailable)
		default:
			_, _ = fmt.Fprintln(w, "ok")
		}
	}
}

// listen serves in the group until stop is called.
func listen(ctx context.Context, group *errgroup.Group, address string, handler http.Handler, log *slog.Logger) (stop func(), err error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	server := &http.Server{
		Handler:           handler,
		ReadHeaderTimeout: 10 * time.Second,
		ReadTimeout:       30 * time.Second,
		IdleTimeout:       2 * time.Minute,
		ErrorLog:          slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}
	group.Go(func() error {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	})
	return func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer cancel()
		if server.Shutdown(ctx) != nil {
			_ = server.Close()
		}
	}, nil
}
