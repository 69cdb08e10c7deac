package bot_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/preflux/preflux/bot"
	"github.com/preflux/preflux/bot/githubtest"
)

func enqueueBehind(pull *githubtest.Pull, ahead string) string {
	head, _, err := pull.EnqueueBehind(ahead)
	check(err)
	return head
}

func TestMergeGroupAnswersForTheEntriesAheadOfIt(t *testing.T) {
	t.Parallel()
	eachDatabase(t, func(t *testing.T, w *world, replicas []bot.Config) {
		w.serveAll(replicas)
		pulls := map[string]*githubtest.Pull{}
		for name, order := range map[string]string{"good": "pass", "bad": "fail", "urgent": "fail", "vital": "fail"} {
			must(w.repo.Push(name, map[string]string{scriptFile + "-" + name: order}))
			pulls[name] = must(w.repo.Open(name, "wes"))
		}
		w.idle()
		pulls["urgent"].Comment("ada", "/preflux override urgent")
		pulls["vital"].Comment("ada", "/preflux override vital")
		w.idle()

		for queue, want := range map[string]string{
			"bad good":        "failure failure",
			"bad urgent":      "failure failure",
			"good urgent":     "success success",
			"urgent vital":    "success success",
			"urgent good bad": "success success failure",
			"bad urgent good": "failure failure failure",
		} {
			var head string
			var got []string
			for name := range strings.FieldsSeq(queue) {
				head = enqueueBehind(pulls[name], head)
				w.idle()
				got = append(got, w.conclusions(head))
			}
			if fmt.Sprint(got) != "["+want+"]" {
				t.Errorf("the queue %q ends in %v, want [%s]", queue, got, want)
			}
		}
	})
}
