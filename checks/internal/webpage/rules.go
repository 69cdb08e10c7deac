package webpage

import (
	"cmp"
	"fmt"
	"html/template"
	"regexp"
	"strings"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/extension"

	"github.com/preflux/preflux/checks/internal/layout"
	"github.com/preflux/preflux/checks/internal/result"
	"github.com/preflux/preflux/docs"
)

// A rule is a section of the manual, to which the findings of that rule link.
type rule struct {
	Name, Anchor string
	Section      template.HTML
}

// link matches a link of the manual, whose target is not on the page.
var link = regexp.MustCompile(`\[([^\[\]]+)\]\([^()\s]+\)`)

// rulesOf returns the sections of the rules that have findings.
func rulesOf(r *result.Result) ([]rule, error) {
	markdown := goldmark.New(goldmark.WithExtensions(extension.Table))
	var rules []rule
	for _, findings := range result.Group(r.Findings, func(f result.Finding) string { return f.Rule }) {
		name := findings[0].Rule
		var section strings.Builder
		text := cmp.Or(docs.Rule(name), "This is a policy of this repository, which is set in preflux's configuration.")
		if err := markdown.Convert([]byte(link.ReplaceAllString(text, "$1")), &section); err != nil {
			return nil, fmt.Errorf("show the section on the rule %s: %w", name, err)
		}
		rules = append(rules, rule{name, layout.RuleAnchor(name), template.HTML(section.String())})
	}
	return rules, nil
}
