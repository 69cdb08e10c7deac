package bot_test

import (
	"bytes"
	"context"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/preflux/preflux/bot"
	"github.com/preflux/preflux/bot/githubtest"
	"github.com/preflux/preflux/kube"
	"github.com/preflux/preflux/kube/kubetest"
)

// patience bounds a test. It is generous, since tests share few cores.
const patience = 4 * time.Minute

// githubData is a folder with GitHub's OpenAPI document and sample payloads. They are not
// this project's to ship, so tests use them where they are present.
var githubData = filepath.Join(kubetest.Root(), "..", "shared", "github")

// must and check are for steps that set a test up.
func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// A world is a GitHub with one repository, in which ada is an admin and wes may write.
type world struct {
	t      testing.TB
	ctx    context.Context
	hub    *githubtest.Server
	repo   *githubtest.Repo
	config bot.Config
	script script
	log    lockedBuffer
	// cluster is set by load.
	cluster *kubetest.Cluster
	// polling drops the webhooks that a test would deliver.
	polling bool
}

func newWorld(t testing.TB) *world {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	w := &world{t: t, ctx: ctx, hub: must(githubtest.Start())}
	t.Cleanup(func() {
		cancel()
		w.hub.Close()
		for _, violation := range w.hub.Violations() {
			t.Error("GitHub would refuse", violation)
		}
		for _, token := range w.hub.Tokens() {
			if strings.Contains(w.log.String(), token) {
				t.Error("the log holds a token")
			}
		}
		if t.Failed() {
			t.Logf("the service's log:\n%s", &w.log)
		}
	})
	if document := filepath.Join(githubData, "openapi.json"); exists(document) {
		check(w.hub.Validate(document))
	}
	dir := t.TempDir()
	w.config = bot.Config{
		GitHub:   bot.GitHub{URL: w.hub.URL, AppID: githubtest.AppID, PrivateKey: w.hub.PrivateKey, WebhookSecret: w.hub.WebhookSecret},
		Database: filepath.Join(dir, "queue.db"), DataDir: dir,
		Listen: freeAddress(), MetricsListen: freeAddress(),
		ReplanDelay: time.Hour, SweepInterval: time.Hour,
	}
	w.repo = w.addRepo("acme/Fleet")
	w.hub.SetWebhook(webhookURL(w.config))
	return w
}

func (w *world) addRepo(name string) *githubtest.Repo {
	repo := must(w.hub.CreateRepo(name))
	repo.Grant("ada", "admin")
	repo.Grant("wes", "write")
	must(repo.Push("main", map[string]string{"README.md": "A fleet."}))
	w.hub.Take()
	w.config.Repositories = append(w.config.Repositories, bot.Repository{Name: name, Clusters: []kube.Cluster{{Name: "production"}}})
	return repo
}

// anotherReplica returns the configuration of a replica that shares only the database.
func (w *world) anotherReplica() bot.Config {
	config := w.config
	config.Listen, config.MetricsListen, config.DataDir = freeAddress(), freeAddress(), w.t.TempDir()
	return config
}

func webhookURL(config bot.Config) string { return "http://" + config.Listen + "/webhook" }

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// lastPort counts through ports below those that the system hands out, so that no connection can take one before the service listens.
var lastPort atomic.Int32

func freeAddress() string {
	for {
		address := net.JoinHostPort("127.0.0.1", strconv.Itoa(20_000+os.Getpid()%10*1000+int(lastPort.Add(1))))
		if listener, err := net.Listen("tcp", address); err == nil {
			check(listener.Close())
			return address
		}
	}
}

// serve runs the service in this process, with scripted plans, until stop is called or the test ends.
func (w *world) serve() (stop func()) { return w.serveAs(w.config) }

// serveAll is serve for several replicas.
func (w *world) serveAll(replicas []bot.Config) (stop func()) {
	var stops []func()
	for _, config := range replicas {
		stops = append(stops, w.serveAs(config))
	}
	return func() {
		for _, stop := range stops {
			stop()
		}
	}
}

func (w *world) serveAs(config bot.Config) (stop func()) {
	ctx, cancel := context.WithCancel(w.ctx)
	done, before := make(chan struct{}), len(w.hub.Requests())
	go func() {
		defer close(done)
		if err := bot.Serve(ctx, config, &w.script, debugLog(&w.log)); err != nil {
			w.t.Error("serve:", err)
		}
	}()
	stop = func() {
		cancel()
		<-done
	}
	w.t.Cleanup(func() {
		w.script.release()
		stop()
	})
	w.awaitReady(config)
	// The first sweep is over before the test goes on, so that it cannot stand in for a webhook.
	w.eventually("upkeep", func() bool { return len(apiCalls(w, before, "/pulls?")) > 0 })
	w.awaitEmptyQueue()
	return stop
}

func get(url string) (status int, body string) {
	resp, err := http.Get(url)
	if err != nil {
		return 0, err.Error()
	}
	defer func() { _ = resp.Body.Close() }()
	text, _ := io.ReadAll(resp.Body)
	return resp.StatusCode, string(text)
}

func (w *world) eventually(what string, done func() bool) {
	w.t.Helper()
	for !done() {
		select {
		case <-w.ctx.Done():
			w.t.Fatal("gave up waiting for", what)
		case <-time.After(10 * time.Millisecond):
		}
	}
}

func (w *world) awaitReady(config bot.Config) {
	w.t.Helper()
	w.eventually("readiness", func() bool {
		status, _ := get("http://" + config.Listen + "/readyz")
		return status == http.StatusOK
	})
}

func (w *world) metrics() string {
	_, text := get("http://" + w.config.MetricsListen + "/metrics")
	return text
}

// idle sends the webhooks that wait, and returns when all that they ask for is done.
func (w *world) idle() {
	w.t.Helper()
	w.deliver()
	w.awaitEmptyQueue()
}

func (w *world) awaitEmptyQueue() {
	w.t.Helper()
	w.eventually("an empty queue", func() bool {
		text := w.metrics()
		return strings.Contains(text, `{state="available"} 0`) && strings.Contains(text, `{state="running"} 0`)
	})
}

// withoutReplanDelay keeps a push from leaving a job behind for an hour.
func withoutReplanDelay(replicas ...bot.Config) []bot.Config {
	for i := range replicas {
		replicas[i].ReplanDelay = time.Millisecond
	}
	return replicas
}

// awaitNoJobs also waits for the jobs that are put off.
func (w *world) awaitNoJobs() {
	w.t.Helper()
	w.eventually("the last job to end", func() bool { return len(noJobs.FindAllString(w.metrics(), -1)) == 4 })
}

var noJobs = regexp.MustCompile(`preflux_queue_jobs\{.*\} 0\n`)

func (w *world) deliver() {
	w.t.Helper()
	if w.polling {
		w.hub.Take()
	} else if err := w.hub.Deliver(w.ctx); err != nil {
		w.t.Fatal(err)
	}
}

// push commits an order for the script.
func (w *world) push(branch, order string) string {
	return must(w.repo.Push(branch, map[string]string{scriptFile: order}))
}

// open opens a pull request by wes, whose head holds an order for the script.
func (w *world) open(branch, order string) *githubtest.Pull {
	w.push(branch, order)
	return must(w.repo.Open(branch, "wes"))
}

// expect sends the webhooks that wait, and returns the commit's next finished run after the one given.
func (w *world) expect(commit string, after int64, conclusion string) githubtest.CheckRun {
	w.t.Helper()
	w.deliver()
	run, err := w.repo.Await(w.ctx, commit, after)
	if err != nil {
		w.t.Fatal(err)
	}
	if run.Conclusion != conclusion {
		w.t.Fatalf("the check ended in %s, want %s: %s\n%s", run.Conclusion, conclusion, run.Title, run.Summary)
	}
	return run
}

// underWay sends the webhooks that wait, and returns when the commit is shown as in progress and is being planned.
func (w *world) underWay(commit string) {
	w.t.Helper()
	w.deliver()
	w.eventually("a plan under way", func() bool {
		return strings.HasSuffix(w.conclusions(commit), "in_progress") && w.script.running(commit)
	})
}

// conclusions sums up a commit's runs, as in "cancelled in_progress".
func (w *world) conclusions(commit string) string {
	var all []string
	for _, run := range w.repo.Runs(commit) {
		if run.Conclusion == "" {
			run.Conclusion = run.Status
		}
		all = append(all, run.Conclusion)
	}
	return strings.Join(all, " ")
}

func (w *world) wantConclusions(commit, want string) {
	w.t.Helper()
	if got := w.conclusions(commit); got != want {
		w.t.Errorf("the runs of %.7s are %q, want %q", commit, got, want)
	}
}

// replies returns the texts of the App's comments that address someone.
func replies(pull *githubtest.Pull) (texts []string) {
	for _, c := range pull.Comments(githubtest.BotLogin) {
		if isReply(c) {
			texts = append(texts, c.Body)
		}
	}
	return texts
}

func isReply(c githubtest.Comment) bool { return strings.HasPrefix(c.Body, "@") }

// comment returns the App's one comment that is no reply.
func (w *world) comment(pull *githubtest.Pull) githubtest.Comment {
	w.t.Helper()
	comments := slices.DeleteFunc(pull.Comments(githubtest.BotLogin), isReply)
	if len(comments) != 1 {
		w.t.Fatalf("pull request %d has %d comments by the App, want 1", pull.Number, len(comments))
	}
	return comments[0]
}

func contains(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in:\n%s", part, text)
		}
	}
}

type lockedBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}
