package githubtest

import (
	"fmt"
	"net/http"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"
)

// Validate has the server refuse, as violations, the requests that do not
// conform to GitHub's OpenAPI document in the named file.
func (s *Server) Validate(file string) error {
	document, err := openapi3.NewLoader().LoadFromFile(file)
	if err != nil {
		return fmt.Errorf("loading %s: %w", file, err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.openAPI = document
	return nil
}

func (s *Server) conforms(r *http.Request, path string) error {
	if s.openAPI == nil {
		return nil
	}
	item := s.openAPI.Paths.Value(path)
	if item == nil || item.GetOperation(r.Method) == nil {
		return nil // The document may be an excerpt.
	}
	operation := item.GetOperation(r.Method)
	values := map[string]string{}
	for _, parameter := range operation.Parameters {
		values[parameter.Value.Name] = r.PathValue(parameter.Value.Name)
	}
	return openapi3filter.ValidateRequest(r.Context(), &openapi3filter.RequestValidationInput{
		Request:    r,
		PathParams: values,
		Route:      &routers.Route{Spec: s.openAPI, Path: path, PathItem: item, Method: r.Method, Operation: operation},
		Options:    &openapi3filter.Options{SkipSettingDefaults: true},
	})
}
