package bot_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/preflux/preflux/bot/githubtest"
)

func TestGitHubsOwnPayloadsAreUnderstood(t *testing.T) {
	t.Parallel()
	files := must(filepath.Glob(filepath.Join(githubData, "webhooks*", "*.json")))
	if len(files) == 0 {
		t.Skipf("GitHub's sample payloads are not in %s", githubData)
	}
	w := newWorld(t)
	w.repo = w.addRepo("Codertocat/Hello-World")
	w.serve()
	w.open("first", "pass")
	second := w.open("changes", "pass")
	w.hub.Take()

	for _, file := range files {
		event, _, _ := strings.Cut(filepath.Base(file), ".")
		if strings.HasPrefix(event, "installation") {
			continue // These start a sweep, which would check the pull request by itself.
		}
		if err := w.hub.Send(w.ctx, githubtest.Delivery{GUID: file[len(githubData):], Event: event, Body: must(os.ReadFile(file))}); err != nil {
			t.Errorf("%s: %v", file, err)
		}
	}
	w.eventually("a check", func() bool { return strings.HasSuffix(w.conclusions(second.Head()), "success") })

	third := w.open("unannounced", "pass")
	w.hub.Take()
	installed := must(os.ReadFile(filepath.Join(githubData, "webhooks", "installation.created.json")))
	check(w.hub.Send(w.ctx, githubtest.Delivery{GUID: "installed", Event: "installation", Body: installed}))
	w.expect(third.Head(), 0, "success")
}

// BenchmarkWebhooks sends 100 deliveries a second, each a /recheck on one of 20 pull
// requests, while the service works on them. Run it with -benchtime 3000x.
func BenchmarkWebhooks(b *testing.B) {
	w := newWorld(b)
	w.spawn(w.config, nil)
	var pulls []*githubtest.Pull
	for branch := range strings.SplitSeq("abcdefghijklmnopqrst", "") {
		pulls = append(pulls, w.open(branch, "pass"))
	}
	w.idle()

	var senders sync.WaitGroup
	var mu sync.Mutex
	var took []time.Duration
	pace := time.Tick(10 * time.Millisecond)
	for i := 0; b.Loop(); i++ {
		<-pace
		pulls[i%len(pulls)].Comment("wes", "/recheck")
		for _, d := range w.hub.Take() {
			senders.Go(func() {
				start := time.Now()
				if err := w.hub.Send(w.ctx, d); err != nil {
					b.Error(err)
				}
				mu.Lock()
				defer mu.Unlock()
				took = append(took, time.Since(start))
			})
		}
	}
	senders.Wait()
	w.idle()
	for _, pull := range pulls {
		w.expect(pull.Head(), 0, "success")
		if len(pull.Comments("wes")) > 0 {
			w.wantReactions(pull, "wes", "eyes")
		}
	}
	slices.Sort(took)
	b.ReportMetric(took[len(took)/2].Seconds()*1000, "p50-ms")
	b.ReportMetric(took[len(took)*99/100].Seconds()*1000, "p99-ms")
}

// BenchmarkCheck measures the service's own share of the time from a webhook to a finished check.
func BenchmarkCheck(b *testing.B) {
	w := newWorld(b)
	w.serve()
	w.expect(w.open("bump", "pass").Head(), 0, "success")
	for b.Loop() {
		b.StopTimer()
		head := w.push("bump", "pass")
		b.StartTimer()
		w.expect(head, 0, "success")
	}
}
