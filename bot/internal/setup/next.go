package setup

import (
	_ "embed" // For the template.
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"text/template"
)

//go:embed next.tmpl
var nextText string

var nextTemplate = template.Must(template.New("").Parse(nextText))

// nextSteps is what the terminal and the page both say at the end.
type nextSteps struct {
	// Resumed says that the App was there before this run.
	Resumed    bool
	Dir        string
	Files      []file
	InstallURL string
	// Helm and Doctor are commands for a shell.
	Helm, Doctor string
	// Differences are the flags that had no effect.
	Differences []string
	// Notes are what the operator must provide first.
	Notes []string
}

func (p *params) nextSteps(a *app) *nextSteps {
	chart := shellWord(p.Chart)
	if p.chart != nil && p.chart.Version != "" {
		chart = p.chart.URL + " --version " + p.chart.Version
	}
	next := &nextSteps{
		Dir:        string(p.dir),
		Files:      slices.DeleteFunc(slices.Clone(files), func(f file) bool { return !p.dir.has(f.Name) }),
		InstallURL: a.url + "/installations/new",
		Helm:       fmt.Sprintf("helm upgrade --install preflux %s -n preflux --create-namespace -f %s --wait", chart, shellWord(p.dir.path(valuesFile))),
		Doctor:     "kubectl -n preflux exec deploy/preflux -- preflux doctor",
	}
	note := func(format string, args ...any) { next.Notes = append(next.Notes, fmt.Sprintf(format, args...)) }
	written, _ := p.dir.loadValues() // The operator may have edited them.
	if written.Image == nil {
		note("No image was named. Push one as docs/install.md shows, and set image.repository and image.tag in the values.")
	}
	for _, secret := range written.PullSecrets {
		note("Put the registry's login in the Secret %s of the namespace preflux.", secret.Name)
	}
	switch in := written.Ingress; {
	case in != nil && in.TLSSecret != "":
		note("The values add an Ingress for %s. Put its certificate in the Secret %s.", in.Host, in.TLSSecret)
	case in == nil && a.hasWebhook():
		note("The values add no Ingress. Route the App's webhook to %s on port 8080 of the Service preflux.", webhookPath)
	}
	if p.dir.mentions(fluxFile, placeholderChart.URL) && p.chart == nil {
		note("To install with Flux, push the chart to a registry, and put its address in %s.", fluxFile)
	}
	return next
}

func (n *nextSteps) print(w io.Writer) error { return nextTemplate.Execute(w, n) }

var plainWord = regexp.MustCompile(`^[\w./:@+-]+$`)

func shellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
