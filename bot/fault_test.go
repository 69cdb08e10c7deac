package bot_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/preflux/preflux/bot"
	"github.com/preflux/preflux/bot/githubtest"
)

func TestEveryHeadIsAnsweredThroughKillsAndFaults(t *testing.T) {
	const pulls, deliveries, rounds = 20, 200, 4
	eachDatabase(t, func(t *testing.T, w *world, configs []bot.Config) {
		random := rand.New(rand.NewPCG(7, 7))
		w.hub.Inject(githubtest.OneIn(5, 7))
		var replicas []*replica
		for _, config := range configs {
			replicas = append(replicas, w.spawn(config, nil))
		}

		open, want := map[string]*githubtest.Pull{}, map[string]string{}
		var made []githubtest.Delivery
		for round := range rounds {
			for i := range pulls {
				branch, verdict := fmt.Sprint("change-", i), random.IntN(2)
				want[branch] = []string{"success", "failure"}[verdict]
				if order := "slow " + []string{"pass", "fail"}[verdict]; round == 0 {
					open[branch] = w.open(branch, order)
				} else {
					w.push(branch, order)
				}
			}
			var batch []githubtest.Delivery
			for _, d := range w.hub.Take() {
				if d.Event == "pull_request" {
					batch = append(batch, d)
				}
			}
			for made = append(made, batch...); len(batch) < deliveries/rounds; {
				batch = append(batch, made[random.IntN(len(made))])
			}
			random.Shuffle(len(batch), func(i, j int) { batch[i], batch[j] = batch[j], batch[i] })

			victim := replicas[round%len(replicas)]
			for i, d := range batch {
				check(w.hub.Send(w.ctx, d))
				time.Sleep(time.Duration(random.IntN(40)) * time.Millisecond)
				if i == len(batch)/2 {
					victim.kill()
					victim.start()
				}
			}
			w.hub.ExpireTokens()
		}
		if len(replicas) > 1 {
			replicas[1].kill() // for good
			w.hub.SetWebhook(webhookURL(configs[0]))
		}

		w.idle()
		for branch, pull := range open {
			w.expect(pull.Head(), 0, want[branch])
			contains(t, w.comment(pull).Body, pull.Head()[:7])
			w.wantConclusions(pull.Head(), want[branch])
		}
		for _, run := range w.repo.Runs("") {
			if run.Conclusion == "" || len(run.Annotations) > 1 {
				t.Errorf("a run is left in progress, or annotated twice: %+v", run)
			}
		}
	})
}

func TestAcceptedWebhookSurvivesAKillAtEachRequest(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	replica := w.spawn(w.config, nil)
	pull := w.open("bump", "fail")
	w.expect(pull.Head(), 0, "failure")
	for _, point := range []string{"POST check-runs", "POST git-upload-pack", "PATCH check-runs", "PATCH comments"} {
		w.idle()
		method, part, _ := strings.Cut(point, " ")
		reached, killed := make(chan struct{}), make(chan struct{})
		armed := true
		w.hub.Inject(func(r *http.Request) githubtest.Fault {
			if !armed || r.Method != method || !strings.Contains(r.URL.Path, part) {
				return nil
			}
			armed = false
			return func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
				next.ServeHTTP(discard{rw}, r)
				close(reached)
				<-killed
			}
		})
		head := w.push("bump", "fail "+part+method)
		if part != "comments" {
			w.hub.Take()
			var err error
			head, _, err = pull.Enqueue()
			check(err)
		}
		w.deliver()
		<-reached
		check(replica.cmd.Process.Kill())
		close(killed)
		replica.kill()
		replica.start()
		w.idle()
		w.wantConclusions(head, "failure")
		if runs := w.repo.Runs(head); len(runs[0].Annotations) != 1 {
			t.Errorf("after a kill at %s, the annotations are %v", point, runs[0].Annotations)
		}
	}
	contains(t, w.comment(pull).Body, pull.Head()[:7])
}

// discard keeps an answer from the client.
type discard struct{ http.ResponseWriter }

func (discard) WriteHeader(int)             {}
func (discard) Write(p []byte) (int, error) { return len(p), nil }

func TestChangeThatKillsTheServerFailsInTheEnd(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	pull := w.open("poison", "crash")
	w.hub.Take()
	replica := &replica{replicaOrders: replicaOrders{Config: w.config}, world: w}
	for range 5 {
		replica.launch()
		if err := replica.cmd.Wait(); err == nil {
			t.Fatal("the replica did not crash")
		}
	}
	replica = w.spawn(w.config, nil)
	contains(t, w.expect(pull.Head(), 0, "failure").Summary, "died 5 times")
	if err := replica.signal(syscall.SIGTERM); err != nil {
		t.Errorf("after SIGTERM: %v", err)
	}
}

func TestLostDatabaseSessionsLoseNoCheck(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.usePostgres()
	w.serve()
	pull := w.open("bump", "hang pass")
	w.underWay(pull.Head())

	conn := must(pgx.Connect(w.ctx, w.config.Database))
	must(conn.Exec(w.ctx, `SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()`))
	check(conn.Close(w.ctx))
	w.script.release()
	w.expect(pull.Head(), 0, "success")
	w.comment(pull)
}

func TestRateLimitsAreWaitedOut(t *testing.T) {
	t.Parallel()
	for name, limit := range map[string]func(until time.Time) githubtest.Fault{
		"403 with Retry-After": func(time.Time) githubtest.Fault { return githubtest.SecondaryLimit(403, 2) },
		"429 with Retry-After": func(time.Time) githubtest.Fault { return githubtest.SecondaryLimit(429, 2) },
		"403 with a reset":     func(until time.Time) githubtest.Fault { return githubtest.PrimaryLimit(403, until) },
		"429 with a reset":     func(until time.Time) githubtest.Fault { return githubtest.PrimaryLimit(429, until) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			w.serve()
			var until time.Time
			w.hub.Inject(func(r *http.Request) githubtest.Fault {
				if time.Now().Before(until) && strings.HasPrefix(r.URL.Path, "/api/v3/repos/") {
					t.Errorf("%s %s came during the limit", r.Method, r.URL)
				}
				if !until.IsZero() || r.Method != http.MethodPatch {
					return nil
				}
				until = time.Now().Add(2 * time.Second).Truncate(time.Second)
				return limit(until)
			})
			pull := w.open("bump", "pass")
			w.expect(pull.Head(), 0, "success")
			w.comment(pull)
			contains(t, w.log.String(), "waiting out GitHub's rate limit")
		})
	}
}

func TestRepositoryThatCannotBeFetchedFailsTheCheck(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.hub.Withhold("contents")
	w.serve()
	contains(t, w.expect(w.open("bump", "pass").Head(), 0, "failure").Summary, "cannot fetch the repository", "preflux doctor")
}

func TestDamagedMirrorIsMended(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.serve()
	pull := w.open("bump", "pass")
	w.expect(pull.Head(), 0, "success")
	dir := w.script.asked()[0].Dir

	check(os.WriteFile(filepath.Join(dir, "refs", "heads", "bump.lock"), nil, 0o600))
	head := w.push("bump", "pass unlocked")
	w.expect(head, 0, "success")

	object := filepath.Join(dir, "objects", head[:2], head[2:])
	check(os.Remove(object))
	check(os.WriteFile(object, nil, 0o600))
	w.expect(w.push("bump", "pass anew"), 0, "success")

	check(os.WriteFile(filepath.Join(dir, "config"), make([]byte, 66), 0o600))
	w.expect(w.push("bump", "pass configured"), 0, "success")
}

func TestFullDiskIsWaitedOut(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.serve()
	pull := w.open("bump", "disk-full pass")
	run := w.expect(pull.Head(), 0, "failure")
	contains(t, run.Title, "Waiting for free space")
	w.script.release()
	w.expect(pull.Head(), run.ID, "success")
}

func TestDamagedDatabaseIsSetAside(t *testing.T) {
	t.Parallel()
	for name, from := range map[string]int{"header": 0, "pages": 8192} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			stop := w.serve()
			w.expect(w.open("bump", "pass").Head(), 0, "success")
			stop()
			damaged := must(os.ReadFile(w.config.Database))
			clear(damaged[from:])
			check(os.WriteFile(w.config.Database, damaged, 0o600))

			w.serve()
			w.expect(w.push("bump", "fail"), 0, "failure")
			kept := must(filepath.Glob(w.config.Database + ".damaged-*Z"))
			if len(kept) != 1 || !bytes.Equal(must(os.ReadFile(kept[0])), damaged) {
				t.Errorf("the damaged file was not kept as it was: %q", kept)
			}
		})
	}
}
