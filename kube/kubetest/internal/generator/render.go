package generator

import (
	"bytes"
	"embed"
	"fmt"
	"slices"
	"strings"
	"text/template"

	"golang.org/x/tools/txtar"
	"sigs.k8s.io/yaml"

	"github.com/preflux/preflux/kube/kubetest/agetest"
	"github.com/preflux/preflux/kube/kubetest/internal/scenario"
)

//go:embed templates
var templateFiles embed.FS

// The delimiters are not Helm's, since the templates hold charts.
var templates = template.Must(template.New("").Delims("<<", ">>").Option("missingkey=zero").Funcs(template.FuncMap{
	"secret":   func(i int) string { return secrets[i] },
	"identity": agetest.Key,
}).ParseFS(templateFiles, "templates/*"))

// Names keep a fleet apart from the others in its cluster.
type Names struct {
	// Prefix is in the name of each of its namespaces and cluster-wide objects.
	Prefix string
	// Home is the namespace of its Kustomizations.
	Home string
	// URL is its repository's.
	URL string
	// Number sets its node ports apart.
	Number int
}

// Canaries returns the secrets that a fleet may hold.
func Canaries() []string { return slices.Clone(secrets) }

// Scenario turns the history into files and edits.
func (h History) Scenario(names Names) (*scenario.Scenario, error) {
	f, s, encrypted := &fleet{Names: names}, &scenario.Scenario{}, map[string]string{}
	for i, steps := range h {
		var edits bytes.Buffer
		if i == 0 {
			if err := templates.ExecuteTemplate(&edits, "setUp", f); err != nil {
				return nil, err
			}
		}
		for _, step := range steps {
			f.apply(step)
			if it := f.find(step.id); step.verb == byHand && it.present() {
				if err := templates.ExecuteTemplate(&edits, step.key, it); err != nil {
					return nil, err
				}
			}
		}
		var revision scenario.Revision
		err := yaml.UnmarshalStrict(edits.Bytes(), &revision.Edits)
		if err == nil {
			revision.Files, err = f.files(encrypted)
		}
		if err != nil {
			return nil, fmt.Errorf("revision %d: %w", i, err)
		}
		s.Revisions = append(s.Revisions, revision)
	}
	return s, nil
}

// files renders the repository. encrypted remembers ciphertexts, so that a file changes only with its plaintext.
func (f *fleet) files(encrypted map[string]string) (scenario.Files, error) {
	var archive bytes.Buffer
	if err := templates.ExecuteTemplate(&archive, "fleet", f); err != nil {
		return nil, err
	}
	for _, it := range f.All(objectKinds...) {
		fmt.Fprintf(&archive, "\n-- apps/%s/%s.yaml --\n", it.App().ID, it.ID)
		if err := templates.ExecuteTemplate(&archive, it.Kind, it); err != nil {
			return nil, err
		}
	}
	files := scenario.Files{}
	for _, file := range txtar.Parse(archive.Bytes()).Files {
		// The templates leave a blank line for each setting that is not set.
		text := strings.Join(slices.DeleteFunc(slices.Collect(strings.Lines(string(file.Data))), func(line string) bool {
			return strings.TrimSpace(line) == ""
		}), "")
		if strings.HasPrefix(text, "apiVersion: v1\nkind: Secret\n") {
			if encrypted[text] == "" {
				var err error
				if encrypted[text], err = agetest.Encrypt(text); err != nil {
					return nil, fmt.Errorf("encrypting %s: %w", file.Name, err)
				}
			}
			text = encrypted[text]
		}
		files[file.Name] = text
	}
	return files, nil
}
