package bot_test

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/preflux/preflux/bot"
	"github.com/preflux/preflux/kube"
	"github.com/preflux/preflux/kube/kubetest"
)

// replicaVariable makes the test binary a server, so that tests can kill one.
const replicaVariable = "PREFLUX_TEST_REPLICA"

func TestMain(m *testing.M) {
	kube.ServeWorker()
	if os.Getenv(replicaVariable) != "" {
		if err := runReplica(); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		os.Exit(0)
	}
	// These tests mostly wait, so more of them run at a time than there are cores. A flag still has the last word.
	check(flag.Set("test.parallel", strconv.Itoa(max(runtime.GOMAXPROCS(0), 6))))
	kubetest.Main(m)
	stopPostgres()
}

// replicaOrders are what a replica reads from its standard input. It ends when that does.
type replicaOrders struct {
	Config bot.Config
	// Settings are for the real planner. Without them, plans are scripted.
	Settings *kube.Settings
}

func runReplica() error {
	var orders replicaOrders
	if err := json.NewDecoder(os.Stdin).Decode(&orders); err != nil {
		return err
	}
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(1)
	}()
	var planner bot.Planner = &script{}
	if orders.Settings != nil {
		actual, err := kube.NewPlanner(*orders.Settings)
		if err != nil {
			return err
		}
		defer actual.Close()
		planner = actual
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	return bot.Serve(ctx, orders.Config, planner, debugLog(os.Stderr))
}

func debugLog(w io.Writer) *slog.Logger {
	return slog.New(slog.NewJSONHandler(w, &slog.HandlerOptions{Level: slog.LevelDebug}))
}

// A replica is a server in a process of its own.
type replica struct {
	replicaOrders
	world *world
	env   []string
	cmd   *exec.Cmd
}

// spawn starts a replica and waits until it is ready.
func (w *world) spawn(config bot.Config, settings *kube.Settings, env ...string) *replica {
	r := &replica{replicaOrders: replicaOrders{config, settings}, world: w, env: env}
	w.t.Cleanup(r.kill)
	r.start()
	return r
}

func (r *replica) start() {
	r.launch()
	r.world.awaitReady(r.Config)
}

func (r *replica) launch() {
	r.cmd = exec.Command(must(os.Executable()))
	r.cmd.Env = append(append(os.Environ(), r.env...), replicaVariable+"=1")
	r.cmd.Dir = r.Config.DataDir
	r.cmd.Stdout, r.cmd.Stderr = &r.world.log, &r.world.log
	r.cmd.WaitDelay = time.Second
	stdin := must(r.cmd.StdinPipe())
	check(r.cmd.Start())
	check(json.NewEncoder(stdin).Encode(r.replicaOrders))
}

func (r *replica) kill() { _ = r.signal(syscall.SIGKILL) }

func (r *replica) signal(signal syscall.Signal) error {
	if err := r.cmd.Process.Signal(signal); err != nil {
		return err
	}
	return r.cmd.Wait()
}
