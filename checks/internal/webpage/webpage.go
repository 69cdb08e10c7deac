// Package webpage writes a result as one HTML file that loads nothing else.
//
// All of it can be read without its script, which adds only the filter and the keys.
package webpage

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	_ "embed" // for the page's parts
	"encoding/base64"
	"errors"
	"fmt"
	"html"
	"html/template"
	"io"
	"regexp"
	"strings"

	"github.com/preflux/preflux/checks/internal/layout"
	"github.com/preflux/preflux/checks/internal/page"
	"github.com/preflux/preflux/checks/internal/prose"
	"github.com/preflux/preflux/checks/internal/result"
)

var (
	//go:embed page.html
	source string
	//go:embed page.css
	style string
	//go:embed page.js
	script string
)

// A document is what the template shows.
type document struct {
	Policy string
	Style  template.CSS
	Script template.JS

	Title    string
	Origin   prose.Text
	Overview []page.Block
	tree
	Rules []rule
}

// Write writes r to w.
func Write(w io.Writer, r *result.Result) error {
	rules, err := rulesOf(r)
	if err != nil {
		return err
	}
	doc := document{
		Policy: fmt.Sprintf("default-src 'none'; base-uri 'none'; form-action 'none'; style-src %s; script-src %s", allow(style), allow(script)),
		Style:  template.CSS(style), Script: template.JS(script),
		Origin: layout.Origin(r), Overview: layout.Overview(r), tree: treeOf(r), Rules: rules,
	}
	doc.Title = doc.Overview[0].(page.Heading).Text.String()
	if r.Origin.Pull > 0 {
		doc.Title += fmt.Sprintf(" · %s#%d", r.Origin.Repository, r.Origin.Pull)
	}
	t, err := template.New("page").Funcs(template.FuncMap{
		"anchor":  doc.find,
		"lines":   linesOf,
		"kind":    func(b page.Block) string { return strings.TrimPrefix(fmt.Sprintf("%T", b), "page.") },
		"tone":    func(t page.Tone) string { return tones[t] },
		"visible": prose.VisibleLines,
	}).Parse(source)
	if err != nil {
		return fmt.Errorf("read the page's template: %w", err)
	}
	buffered := bufio.NewWriter(w)
	return errors.Join(t.Execute(buffered, doc), buffered.Flush())
}

var tones = [...]string{page.Plain: "plain", page.Good: "good", page.Bad: "bad", page.Caution: "caution", page.Remark: "remark", page.Waiting: "waiting"}

// allow returns the source expression that lets a browser use one inline style or script.
func allow(content string) string {
	sum := sha256.Sum256([]byte(content))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}

// ownPolicy finds the policy in a page's head, which comes before any text from a repository.
var ownPolicy = regexp.MustCompile(`<meta http-equiv="Content-Security-Policy" content="([^"]*)">`)

// Policy returns a page's own policy, with the part that only a header can give.
func Policy(content []byte) string {
	policy := "default-src 'none'"
	if match := ownPolicy.FindSubmatch(content); match != nil {
		policy = html.UnescapeString(string(match[1]))
	}
	return policy + "; frame-ancestors 'none'"
}

// verdict finds the start of a page's heading. The style shows its class as the verdict's mark.
var verdict = regexp.MustCompile(`<h1 class="\w+">`)

// WithNotice puts plain text at the top of a page, and marks its verdict as an earlier one.
func WithNotice(content []byte, text string) []byte {
	const top, title = "<header>", "<title>"
	content = verdict.ReplaceAllLiteral(content, []byte(`<h1 class="earlier">Earlier report: `))
	content = bytes.Replace(content, []byte(title), []byte(title+"Earlier report: "), 1)
	return bytes.Replace(content, []byte(top), []byte(top+`<p class="caution" role="status"><b>`+html.EscapeString(text)+"</b></p>"), 1)
}
