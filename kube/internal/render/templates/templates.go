// Package templates renders the templates of a ResourceSet, as Flux Operator does.
package templates

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"text/template"

	ssautils "github.com/fluxcd/pkg/ssa/utils"
	sprig "github.com/go-task/slim-sprig/v3"
	"github.com/gosimple/slug"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/yaml"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/render/job"
	"github.com/preflux/preflux/kube/internal/render/locate"
)

// Render gives a ResourceSet's objects. It must not run beside itself, since it sets package slug's options.
func Render(j job.ResourceSet, limits job.Limits) (*job.Output, error) {
	inputs, err := combine(j)
	if err != nil {
		return nil, err
	}
	if len(inputs) == 0 && j.NeedsInputs {
		return &job.Output{}, nil
	}
	slug.MaxLength, slug.EnableSmartTruncate = validation.LabelValueMaxLength, true
	r := &renderer{inputs: inputs, limits: limits, stepOf: map[flux.ID]int{}}
	for i, step := range j.Steps {
		field := "spec"
		if j.Stepped {
			field = fmt.Sprintf("spec.steps[%d]", i)
		}
		if err := r.renderStep(i, field, step); err != nil {
			return nil, err
		}
	}
	return &job.Output{Objects: r.objects}, nil
}

type renderer struct {
	inputs []input
	limits job.Limits

	objects []job.Object
	stepOf  map[flux.ID]int
}

func (r *renderer) renderStep(step int, field string, templates flux.Templates) error {
	for i, resource := range templates.Resources {
		text, err := yaml.JSONToYAML(resource)
		if err != nil {
			return err
		}
		err = r.forEachInput(fmt.Sprintf("%s.resources[%d]", field, i), string(text), func(rendered *bytes.Buffer) error {
			object, err := ssautils.ReadObject(rendered)
			if err != nil || len(r.inputs) > 0 && isLeftOut(object) { // Without inputs, the operator overlooks the annotation here.
				return err
			}
			return r.add(step, object)
		})
		if err != nil {
			return err
		}
	}
	return r.forEachInput(field+".resourcesTemplate", templates.ResourcesTemplate, func(rendered *bytes.Buffer) error {
		objects, err := ssautils.ReadObjects(rendered)
		for _, object := range slices.DeleteFunc(objects, isLeftOut) {
			if err == nil {
				err = r.add(step, object)
			}
		}
		return err
	})
}

func isLeftOut(object *unstructured.Unstructured) bool {
	return object.GetAnnotations()[flux.OperatorPrefix+"reconcile"] == "disabled"
}

// add keeps an object, unless its step has made one of that name already.
func (r *renderer) add(step int, object *unstructured.Unstructured) error {
	id := flux.IDOf(object)
	switch first, seen := r.stepOf[id]; {
	case seen && first == step:
		return nil
	case seen:
		return fault.Failf("%s is made by spec.steps[%d] too", id, first).Fix("Make each object in one step only.")
	}
	data, err := json.Marshal(object.Object)
	if err != nil {
		return err
	}
	r.stepOf[id], r.objects = step, append(r.objects, job.Object{JSON: data, Step: step})
	return r.limits.TooMany(len(r.objects))
}

// forEachInput renders the template in a field for each input, or once if there is none.
func (r *renderer) forEachInput(field, text string, use func(rendered *bytes.Buffer) error) error {
	if text == "" {
		return nil
	}
	var current input
	parsed, err := template.New(templateName).Delims("<<", ">>").Option("missingkey=error").
		Funcs(sprig.HermeticTxtFuncMap()).Funcs(functions).Funcs(template.FuncMap{"inputs": func() any { return current }}).Parse(text)
	if err != nil {
		return explain(field, err, nil)
	}
	for i := range max(len(r.inputs), 1) {
		where := field
		if len(r.inputs) > 0 {
			current, where = r.inputs[i], fmt.Sprintf("%s, with input %d of %d", field, i+1, len(r.inputs))
		}
		var rendered bytes.Buffer
		if err = parsed.Execute(&rendered, nil); err == nil {
			err = use(&rendered)
		}
		if err != nil {
			return explain(where, err, current)
		}
	}
	return nil
}

const templateName = "resourceset"

var functions = template.FuncMap{
	"slugify":    slug.Make,
	"mustToYaml": encode,
	"toYaml": func(value any) string {
		text, _ := encode(value) // What cannot be encoded is empty.
		return text
	},
}

func encode(value any) (string, error) {
	data, err := yaml.Marshal(value)
	return string(data), err
}

var (
	// position matches a line in the text that the operator makes of a template, which is no line of any file.
	position   = regexp.MustCompile(`^template: ` + templateName + `:[\d:]+ (executing "` + templateName + `" )?`)
	missingKey = regexp.MustCompile(`map has no entry for key "(.*)"$`)
)

// explain turns an error at a place in the spec into the set's failure.
func explain(where string, err error, in input) *fault.Error {
	failure := fault.Failf("%s: %s", where, position.ReplaceAllString(err.Error(), ""))
	failure.Hint = fault.Of(err).Hint
	match := missingKey.FindStringSubmatch(err.Error())
	if match == nil {
		return failure
	}
	if meant := locate.Nearest(match[1], slices.Sorted(maps.Keys(in))); meant != "" {
		return failure.Fix("Did you mean `%s`?", meant)
	}
	return failure.Fix("Give every input that key. For a key that only some have, write `<< get inputs \"KEY\" | default \"VALUE\" >>`.")
}
