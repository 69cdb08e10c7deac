package checks_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	gfm "github.com/yuin/goldmark/extension/ast"
	"github.com/yuin/goldmark/text"

	"github.com/preflux/preflux/checks"
	"github.com/preflux/preflux/kube"
	"github.com/preflux/preflux/kube/fact"
)

var hostile = []string{
	"@octocat", "@acme/admins", "#1", "GH-1", "acme/fleet#1", "deadbeef", "0123abc", "1234567", ":tada:", "$x$",
	"https://example.com", "www.example.com", "a@example.com", "[a](https://example.com)", "![a](b)", "[^1]", "[a]: b",
	"`", "``", "a`b", "` @a `", "```\n@a\n```", "~~~\n@a", strings.Repeat("`", 300) + "@a", "\n\n# heading", "\r@a", "1. a", "- [ ] a",
	"a|b", `a\|b`, `a\\|b`, `\`, "<img src=x>", "<!--", "</code></summary></details>", "&#64;a", "**a**", "_a_", "~~a~~", "{}",
	"\x1b[2J", "\x1b]8;;https://example.com\a", "\x00", "\x7f", "\u009b", "\u202egnp.exe", "\u2066a\u2069", "\u200b", "\u2028", "\U000e0041", "\xff\xfe",
	" ", " a ", "", ".", "a .",
}

// hostilePlan has s wherever a repository or a cluster chooses the text.
func hostilePlan(s string, kinds []fact.Kind) *kube.Plan {
	object := kube.Object{APIVersion: s, Kind: s, Namespace: s, Name: s}
	owner := "Kustomization/" + s + "/" + s
	label := field("/metadata/labels/helm.sh~1chart", s, s+"2")
	changes := []kube.Change{
		change(owner, kube.Update, object, label, field("/"+s, s, s+"\n"+s), field("/a", nil, map[string]string{s: s})),
		change(owner, kube.Update, core("Service", s), label),
		change(owner, kube.Delete, object),
		{Owner: owner, Action: kube.Create, Object: object, Manifest: raw(map[string]string{s: s})},
		{Owner: owner, Action: kube.Update, Object: object, Summary: []string{s}, Drift: true},
		{Owner: owner, Action: kube.Update, Object: object, Restarts: true, File: s, Fields: []kube.Field{{Name: s, After: raw(s)}}},
	}
	cluster := kube.ClusterPlan{
		Name: s, Changes: changes, Held: changes, Stages: [][]string{{s}},
		Owners:  []kube.Owner{{ID: owner, Outcome: kube.Unverified, Release: s, Hooks: []string{s}}},
		Secrets: []kube.Secret{{Namespace: s, Name: s, Reason: s}},
		Versions: []kube.Version{
			{Kind: kube.ImageVersion, Name: s, Before: s, After: s + "2", Major: true, Object: object},
			{Kind: kube.ChartVersion, Name: s, After: s, Object: object},
		},
	}
	for i, kind := range kinds {
		fact := kube.Fact{Kind: kind, Owner: owner, Object: object, File: s, Subject: s, Other: s, Items: []string{s, s}}
		if i%2 == 0 {
			fact.Detail, fact.Hint = s, s
		}
		cluster.Facts = append(cluster.Facts, fact)
	}
	plan := planOf(cluster, kube.ClusterPlan{Name: s + "2", Err: s + " " + s + "!", Unchecked: []string{s}})
	plan.Branch = s
	return plan
}

var (
	gfmParser = goldmark.New(goldmark.WithExtensions(extension.GFM, extension.Footnote)).Parser()
	// active matches what GitHub turns into a mention, a reference, a link, an emoji or a formula.
	active  = regexp.MustCompile(`[@#$&<>\[\]\\` + "`" + `]|(?i:GH-\d|\b[0-9a-f]{7,}\b|www\.)|://|:\w+:`)
	ownHTML = regexp.MustCompile(`^(</?sub>|</details>|<details( open)?><summary>([^<>@#]|<code>[^<>]*</code>)*</summary>)\n?$`)
)

// inert fails unless, under a GFM parser, all of a comment is text, code or preflux's own markup.
func inert(t *testing.T, comment string) {
	t.Helper()
	source := []byte(comment)
	open := 0
	err := ast.Walk(gfmParser.Parse(text.NewReader(source)), func(node ast.Node, entering bool) (ast.WalkStatus, error) {
		if !entering {
			return ast.WalkContinue, nil
		}
		var markup string
		switch node := node.(type) {
		case *ast.CodeSpan, *ast.FencedCodeBlock:
			return ast.WalkSkipChildren, nil
		case *ast.Text:
			if words := node.Value(source); active.Match(words) || strings.Contains(string(words), "|") {
				return ast.WalkStop, fmt.Errorf("active text %q", words)
			}
		case *ast.HTMLBlock:
			markup = string(node.Lines().Value(source))
		case *ast.RawHTML:
			markup = string(node.Segments.Value(source))
		case *ast.Heading:
			if node.PreviousSibling() != nil {
				return ast.WalkStop, errors.New("a second heading")
			}
		case *ast.Emphasis:
			if node.PreviousSibling() != nil && node.PreviousSibling().PreviousSibling() != nil {
				return ast.WalkStop, errors.New("emphasis that is not a label")
			}
		case *ast.Document, *ast.Paragraph, *ast.TextBlock, *ast.List, *ast.ListItem, *gfm.Table, *gfm.TableHeader, *gfm.TableRow, *gfm.TableCell:
		default:
			return ast.WalkStop, fmt.Errorf("a node of kind %s", node.Kind())
		}
		if markup != "" && !ownHTML.MatchString(markup) {
			return ast.WalkStop, fmt.Errorf("HTML %q", markup)
		}
		open += strings.Count(markup, "<details") + strings.Count(markup, "<sub>") - strings.Count(markup, "</details>") - strings.Count(markup, "</sub>")
		return ast.WalkContinue, nil
	})
	if err != nil || open != 0 {
		t.Fatalf("%v, and %d open elements, in:\n%s", err, open, comment)
	}
}

// ownTag matches the tags of the page's template and of the manual.
var ownTag = regexp.MustCompile(`^</?(a|article|b|body|code|details|div|em|fieldset|footer|h[1-3]|header|html|input|kbd|label|li|main|mark|nav|output|p|pre|` +
	`search|section|small|span|strong|summary|table|tbody|td|th|thead|tr|ul|ol)( (class|id|data-action|data-column|aria-label|type|value|for|placeholder|autocomplete|tabindex|style)="[^"<>]*"| href="#[^"<>]*"| open| hidden)*>$`)

// inertPage fails unless all of a page's body is text or preflux's own markup, and every link stays on the page.
func inertPage(t *testing.T, page string) {
	t.Helper()
	body := page[strings.Index(page, "<body>"):strings.LastIndex(page, "<script>")]
	for _, tag := range regexp.MustCompile(`<[^>]*>`).FindAllString(body, -1) {
		if !ownTag.MatchString(tag) {
			t.Fatalf("the page has the tag %s", tag)
		}
	}
	if strings.Count(body, "<details") != strings.Count(body, "</details>") {
		t.Fatalf("the folds of the page do not pair up:\n%s", body)
	}
	for _, link := range regexp.MustCompile(` href="#([^"]*)"`).FindAllStringSubmatch(body, -1) {
		if n := strings.Count(body, ` id="`+strings.ReplaceAll(link[1], "%2f", "/")+`"`); n != 1 {
			t.Fatalf("the link to %s has %d targets", link[1], n)
		}
	}
}

// visible fails if output has a character that a terminal would obey, or a reader not see.
func visible(t *testing.T, output string) {
	t.Helper()
	hidden := func(r rune) bool {
		return r != '\n' && r != '\t' && unicode.In(r, unicode.Cc, unicode.Cf, unicode.Zl, unicode.Zp)
	}
	if i := strings.IndexFunc(output, hidden); i >= 0 || !utf8.ValidString(output) {
		t.Fatalf("a hidden character at %d, or invalid UTF-8, in %q", i, output)
	}
}

func FuzzHostileTextStaysText(f *testing.F) {
	for _, s := range hostile {
		f.Add(s)
	}
	kinds := fact.Kinds()
	f.Fuzz(func(t *testing.T, s string) {
		for _, report := range []*checks.Report{checks.Evaluate(hostilePlan(s, kinds), checks.Policy{}), checks.Unchecked(errors.New(s))} {
			whole, short, encoded := report.Markdown(0), report.Markdown(6000), jsonOf(t, report)
			inert(t, whole)
			inert(t, short)
			page := htmlOf(t, report)
			inertPage(t, page)
			for _, output := range []string{whole, short, encoded, page, textOf(t, report, false), report.Title()} {
				visible(t, output)
			}
			for _, finding := range report.Findings() {
				visible(t, finding.Message+finding.Hint)
			}
			if !json.Valid([]byte(encoded)) || len(report.Title()) > 255 {
				t.Fatalf("invalid JSON, or a title of %d bytes", len(report.Title()))
			}
		}
	})
}

func FuzzCode(f *testing.F) {
	for _, s := range hostile {
		f.Add(s)
	}
	f.Fuzz(func(t *testing.T, s string) {
		inert(t, "Overridden: "+checks.Code(s)+" by someone.")
		visible(t, checks.Code(s))
	})
}

func TestCodeKeepsItsText(t *testing.T) {
	for s, want := range map[string]string{
		"a.yaml": "`a.yaml`", "a`b": "``a`b``", "`a": "`` `a ``", " a ": "`  a  `", "a\nb": "`a\\nb`", "\u202e": "`\\u202e`",
	} {
		if got := checks.Code(s); got != want {
			t.Errorf("Code(%q) = %s, want %s", s, got, want)
		}
	}
}
