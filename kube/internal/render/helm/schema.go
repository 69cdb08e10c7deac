package helm

import (
	"bytes"
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/render/job"
)

// validate checks values against the schemas of a chart and its dependencies. Helm's own check would follow
// a $ref to any file or address. Here only fetch does that, and a schema that it cannot complete is skipped
// with a note, since a part of a schema can refuse what the whole accepts. Without fetch, such a schema fails.
func validate(c *chart.Chart, values map[string]any, fetch func(url string) ([]byte, error)) ([]job.Note, error) {
	var notes []job.Note
	if c.Schema != nil {
		file := fromRoot(path.Join(c.ChartFullPath(), chartutil.SchemafileName))
		loader := schemaLoader{fetch: fetch}
		schema, err := compile(c.Schema, &loader)
		switch {
		case fault.Is(loader.err, fault.Temporary):
			return nil, loader.err
		case errors.Is(loader.err, errRemoteSchema):
			return nil, fault.Failf("the values schema of %s refers to another document, which the cluster's Helm refuses", c.Name()).At(file, 1).
				Fix("Use a version of the chart whose schema is complete, or set disableSchemaValidation in spec.install and spec.upgrade.")
		case loader.err != nil:
			notes = append(notes, job.Note{Kind: job.SchemaSkipped, File: file, Line: 1, Subject: loader.remote})
		case err != nil:
			return nil, fault.Failf("the values schema of %s is invalid: %v", c.Name(), err).At(file, 1)
		default:
			if err := schema.Validate(values); err != nil {
				return nil, fault.Failf("the values do not meet the schema of %s: %s", c.Name(), strings.Join(problems(err), "; ")).
					Fix("Correct the release's values.")
			}
		}
	}
	for _, dependency := range c.Dependencies() {
		if values, ok := values[dependency.Name()].(map[string]any); ok {
			more, err := validate(dependency, values, fetch)
			if err != nil {
				return nil, err
			}
			notes = append(notes, more...)
		}
	}
	return notes, nil
}

func compile(text []byte, loader jsonschema.URLLoader) (*jsonschema.Schema, error) {
	const address = "file:///" + chartutil.SchemafileName
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(text))
	if err != nil {
		return nil, err
	}
	compiler := jsonschema.NewCompiler()
	compiler.UseLoader(loader)
	if err := compiler.AddResource(address, document); err != nil {
		return nil, err
	}
	return compiler.Compile(address)
}

var errRemoteSchema = fault.Failf("the schema refers to another document")

// A schemaLoader loads only what is on the network, and remembers an address that it could not fetch.
type schemaLoader struct {
	fetch  func(url string) ([]byte, error)
	remote string
	err    error
}

func (l *schemaLoader) Load(url string) (any, error) {
	switch scheme, _, _ := strings.Cut(url, ":"); scheme {
	case "urn":
		return true, nil // Helm accepts anything for one.
	case "http", "https":
		if l.fetch == nil {
			l.err = errRemoteSchema
			return nil, l.err
		}
		data, err := l.fetch(url)
		if err != nil {
			l.remote, l.err = url, err
			return nil, err
		}
		return jsonschema.UnmarshalJSON(bytes.NewReader(data))
	default:
		return nil, fs.ErrNotExist
	}
}

// problems returns the innermost causes of a failed validation, in a fixed order.
func problems(err error) []string {
	failure, ok := errors.AsType[*jsonschema.ValidationError](err)
	if !ok || len(failure.Causes) == 0 {
		return []string{err.Error()}
	}
	var found []string
	for _, cause := range failure.Causes {
		found = append(found, problems(cause)...)
	}
	slices.Sort(found)
	return slices.Compact(found)
}
