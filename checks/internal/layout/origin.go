package layout

import (
	"cmp"
	"strconv"
	"time"

	"github.com/preflux/preflux/checks/internal/prose"
	"github.com/preflux/preflux/checks/internal/result"
)

// Origin says what a web page is the report of: the repository, the pull request, the commit and the time, as far as they are known.
func Origin(r *result.Result) prose.Text {
	var parts []prose.Text
	origin := r.Origin
	if origin.Repository != "" {
		parts = append(parts, prose.Code(origin.Repository).Linked(origin.URL))
	}
	if number := strconv.Itoa(origin.Pull); origin.Pull > 0 {
		parts = append(parts, prose.Link("pull request #"+prose.Words(number), origin.Link("pull", number)))
	}
	if head := cmp.Or(origin.Head, r.Plan.Head); head != "" {
		parts = append(parts, prose.Say("commit {}", prose.Code(short(head)).Linked(origin.Link("commit", head))))
	}
	if !r.Time.IsZero() {
		parts = append(parts, prose.Say("checked on {}", date(r.Time)))
	}
	return prose.Join(parts, " · ")
}

func date(t time.Time) prose.Words { return prose.Words(t.UTC().Format("2 January 2006 at 15:04 UTC")) }
