package bot_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/preflux/preflux/bot"
	"github.com/preflux/preflux/bot/githubtest"
	"github.com/preflux/preflux/checks"
	"github.com/preflux/preflux/kube"
)

// A history plays what people, GitHub and Flux do, at random.
type history struct {
	*world
	random       *rand.Rand
	open, closed []*githubtest.Pull
	branches     map[*githubtest.Pull]string
	// tip is main's, and unapplied are the values of flagFile on main that Flux has yet to reach.
	tip       string
	unapplied []string
	restart   func()
}

func TestChecksEqualAFreshPlanWheneverThingsHaveSettled(t *testing.T) {
	t.Parallel()
	for seed := range uint64(2) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			eachDatabase(t, func(_ *testing.T, w *world, replicas []bot.Config) {
				for i := range replicas {
					// No refresh comes to the rescue of an event that was missed.
					replicas[i].ReplanDelay, replicas[i].SweepInterval, replicas[i].RefreshInterval = 50*time.Millisecond, time.Second, time.Hour
				}
				h := &history{world: w, random: rand.New(rand.NewPCG(seed, 26)), branches: map[*githubtest.Pull]string{}}
				stop := w.serveAll(replicas)
				h.restart = func() { stop(); stop = w.serveAll(replicas) }
				h.pushToMain()
				for range 5 {
					for range 12 {
						h.step()
					}
					h.settle()
				}
			})
		})
	}
}

func (h *history) step() {
	switch n := h.random.IntN(20); {
	case n < 3 || len(h.open) == 0:
		branch := fmt.Sprint("change-", len(h.branches))
		h.pushOrder(branch)
		pull := must(h.repo.Open(branch, "wes"))
		h.open, h.branches[pull] = append(h.open, pull), branch
	case n < 7:
		h.pushOrder(h.branches[h.open[h.random.IntN(len(h.open))]])
	case n < 11:
		h.pushToMain()
	case n < 14 && len(h.unapplied) > 0:
		h.script.set(func(s *script) { s.applied = h.unapplied[0] })
		h.unapplied = h.unapplied[1:]
	case n < 15:
		h.tip = must(h.take(&h.open).Merge("squash", time.Now()))
	case n < 17:
		pull := h.take(&h.open)
		pull.Close()
		h.closed = append(h.closed, pull)
	case n < 19 && len(h.closed) > 0:
		pull := h.take(&h.closed)
		check(pull.Reopen())
		h.open = append(h.open, pull)
	case n == 19:
		h.restart()
	}
	deliveries := h.hub.Take()
	h.random.Shuffle(len(deliveries), func(i, j int) { deliveries[i], deliveries[j] = deliveries[j], deliveries[i] })
	for _, d := range deliveries {
		if lost := h.random.IntN(3) == 0; !lost {
			check(h.hub.Send(h.ctx, d))
		}
	}
	time.Sleep(time.Duration(h.random.IntN(150)) * time.Millisecond)
}

func (h *history) take(from *[]*githubtest.Pull) *githubtest.Pull {
	i := h.random.IntN(len(*from))
	pull := (*from)[i]
	*from = slices.Delete(*from, i, i+1)
	return pull
}

func (h *history) pushOrder(branch string) {
	orders := []string{"pass", "fail", "lose", "needs-base", "slow needs-base", "needs-flux", "slow needs-flux", "lose needs-base needs-flux"}
	must(h.repo.Push(branch, map[string]string{scriptFile + "-" + branch: orders[h.random.IntN(len(orders))]}))
}

func (h *history) pushToMain() {
	flag := []string{"on", "off"}[h.random.IntN(2)]
	h.tip, h.unapplied = must(h.repo.Push("main", map[string]string{flagFile: flag})), append(h.unapplied, flag)
}

// settle waits until each open pull request's check is what a plan of this moment says. Flux may still be behind.
func (h *history) settle() {
	want := map[string]*checks.Report{}
	for _, pull := range h.open {
		plan := must(h.script.Plan(h.ctx, kube.Request{Dir: h.repo.Dir(), Base: h.tip, Head: pull.Head(), Branch: "main"}))
		want[pull.Head()] = checks.Evaluate(plan, checks.Policy{})
	}
	var wrong []string
	right := func() bool {
		wrong = nil
		for head, report := range want {
			runs := h.repo.Runs(head)
			if n := len(runs); n == 0 || runs[n-1].Conclusion != string(report.Conclusion()) || runs[n-1].Title != report.Title() {
				wrong = append(wrong, fmt.Sprintf("%.7s has %s, want %s", head, h.conclusions(head), report.Conclusion()))
			}
		}
		return len(wrong) == 0
	}
	defer func() {
		if h.t.Failed() {
			h.t.Log(strings.Join(wrong, "\n"))
		}
	}()
	h.eventually("every check to be right", func() bool {
		if !right() {
			return false
		}
		h.awaitSweeps(1) // A late write must not undo it.
		return right()
	})
}
