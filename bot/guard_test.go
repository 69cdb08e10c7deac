package bot_test

import (
	"context"
	"log/slog"
	"net/http"
	"strings"
	"testing"

	"github.com/preflux/preflux/bot"
	"github.com/preflux/preflux/kube"
	"github.com/preflux/preflux/kube/kubetest"
)

func TestAnUnguardedIdentityIsLogged(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.config.Repositories[0].Clusters = []kube.Cluster{{Name: "production", Kubeconfig: kubetest.Shared(t).Kubeconfig}}
	planner := must(kube.NewPlanner(kube.Settings{RequireGuard: true}))
	defer planner.Close()
	ctx, stop := context.WithCancel(w.ctx)
	done := make(chan error)
	go func() { done <- bot.Serve(ctx, w.config, planner, slog.New(slog.NewJSONHandler(&w.log, nil))) }()
	w.eventually("the warning", func() bool {
		return strings.Contains(w.log.String(), `"level":"WARN","msg":"the write guard does not cover this identity","cluster":"production"`)
	})
	stop()
	check(<-done)
}

func TestTheRootAnswersALoadBalancer(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.serve()
	for path, want := range map[string]int{"/": http.StatusOK, "/other": http.StatusNotFound} {
		if status, _ := get("http://" + w.config.Listen + path); status != want {
			t.Errorf("%s answers %d, want %d", path, status, want)
		}
	}
}
