package task

import (
	"strings"
	"testing"
	"unicode/utf8"
)

var commands = []struct {
	body   string
	kind   Kind
	reason string
}{
	{body: "/recheck", kind: Recheck},
	{body: "Mended.\r\n  /recheck \r\nThanks", kind: Recheck},
	{body: "```\nlog\n```\n/recheck", kind: Recheck},
	{body: "/preflux override the  shop is down\nMore.", kind: Override, reason: "the shop is down"},
	{body: "/preflux override", kind: Override},
	{body: "/preflux override x" + strings.Repeat("é", 300), kind: Override, reason: "x" + strings.Repeat("é", 249)},
	{body: ""},
	{body: "Try /recheck"},
	{body: "/recheck please", kind: Recheck},
	{body: "/preflux recheck", kind: Recheck},
	{body: "/preflux accept the claim is empty", kind: Accept},
	{body: "/preflux help", kind: Help},
	{body: "/preflux", kind: Help},
	{body: "> /preflux accept"},
	{body: "/rechecked"},
	{body: "/preflux overrides", kind: Help, reason: "overrides"},
	{body: "`/recheck`"},
	{body: "> /recheck"},
	{body: "    /recheck"},
	{body: "\t/recheck"},
	{body: "```sh\n/preflux override why\n```"},
	{body: "````\n```\n/recheck\n````"},
	{body: "~~~\n```\n/recheck"},
}

func TestParseCommand(t *testing.T) {
	for _, c := range commands {
		if kind, reason := ParseCommand(c.body); kind != c.kind || reason != c.reason {
			t.Errorf("ParseCommand(%q) = %q, %q, want %q, %q", c.body, kind, reason, c.kind, c.reason)
		}
	}
}

func FuzzParseCommand(f *testing.F) {
	for _, c := range commands {
		f.Add(c.body)
	}
	f.Fuzz(func(t *testing.T, body string) {
		kind, reason := ParseCommand(body)
		if kind != "" && kind != Help && !strings.Contains(body, string(kind)) {
			t.Errorf("found %q, which is not there", kind)
		}
		if len(reason) > maxReasonBytes || !utf8.ValidString(reason) || strings.ContainsAny(reason, "\r\n") {
			t.Errorf("the reason %q is not one short line", reason)
		}
		quoted := "> " + strings.NewReplacer("\n", "\n> ", "\r", "\r> ").Replace(body)
		fenced := strings.Repeat("`", len(body)+3) + "\n" + body
		for _, mention := range []string{quoted, fenced} {
			if kind, _ := ParseCommand(mention); kind != "" {
				t.Errorf("found %q in %q", kind, mention)
			}
		}
	})
}
