package setup

import (
	"bytes"
	"cmp"
	_ "embed" // For the templates.
	"errors"
	"net"
	"os"
	"strings"
	"text/template"

	"go.yaml.in/yaml/v3"
)

//go:embed install.tmpl
var installText string

// installTemplates has a template for each file, by its name.
var installTemplates = template.Must(template.New("").Funcs(template.FuncMap{"yaml": indentedYAML}).Parse(installText))

// placeholderChart stands in the Flux manifests for a chart that is in no registry yet.
var placeholderChart = &ociChart{URL: "oci://registry.example.com/charts/preflux"}

// values are the chart's, without the credentials.
type values struct {
	Image       *image      `yaml:"image,omitempty"`
	PullSecrets []reference `yaml:"imagePullSecrets,omitempty"`
	Config      yaml.Node   `yaml:"config"`
	Ingress     *ingress    `yaml:"ingress,omitempty"`
}

type reference struct {
	Name string `yaml:"name"`
}

type ingress struct {
	Enabled   bool   `yaml:"enabled"`
	Host      string `yaml:"host"`
	TLSSecret string `yaml:"tlsSecret,omitempty"`
}

// ingress returns the Ingress that serves the webhook's URL, or nil if the chart's cannot.
func (p *params) ingress() *ingress {
	url := p.webhook
	if url == nil || url.Path != webhookPath || url.Port() != "" || net.ParseIP(url.Hostname()) != nil {
		return nil
	}
	in := &ingress{Enabled: true, Host: strings.ToLower(url.Hostname())}
	if url.Scheme == "https" {
		in.TLSSecret = "preflux-tls"
	}
	return in
}

// writeInstall writes those of the install's files that are missing.
func (p *params) writeInstall(a *app) error {
	data := struct {
		Values      values
		Credentials map[string]string
		Chart       *ociChart
	}{values{Image: p.image, Config: *a.config, Ingress: p.ingress()}, a.credentials, cmp.Or(p.chart, placeholderChart)}
	if p.PullSecret != "" {
		data.Values.PullSecrets = []reference{{p.PullSecret}}
	}
	for _, name := range []string{valuesFile, fluxFile, fluxSecretFile} {
		if p.dir.has(name) {
			continue
		}
		var text bytes.Buffer
		if err := installTemplates.ExecuteTemplate(&text, name, data); err != nil {
			return err
		}
		if err := p.dir.create(name, text.Bytes()); err != nil {
			return err
		}
	}
	return nil
}

func (f folder) loadValues() (v values, err error) {
	text, err := os.ReadFile(f.path(valuesFile))
	if err == nil {
		err = yaml.Unmarshal(text, &v)
	}
	return v, err
}

// indentedYAML encodes a value, with each line indented by that many spaces.
func indentedYAML(spaces int, value any) (string, error) {
	var text strings.Builder
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	err := errors.Join(encoder.Encode(value), encoder.Close())
	margin := strings.Repeat(" ", spaces)
	return margin + strings.ReplaceAll(strings.TrimSuffix(text.String(), "\n"), "\n", "\n"+margin), err
}
