package helm

import (
	"fmt"
	"maps"
	"path"
	"reflect"
	"slices"
	"text/template"

	"helm.sh/helm/v4/pkg/chart/common"
	commonutil "helm.sh/helm/v4/pkg/chart/common/util"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/engine"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/preflux/preflux/kube/internal/render/job"
)

// maxProbes bounds the groups of values that one job tries. Each takes up to two renders.
const maxProbes = 16

// A probe renders one chart with different values.
type probe struct {
	chart        *chart.Chart
	values       map[string]any
	release      common.ReleaseOptions
	capabilities *common.Capabilities
	funcs        template.FuncMap

	usual map[string]string
	left  int
}

// unread returns those of the job's probed values on which the templates' output does not depend.
func unread(j job.Helm, c *chart.Chart, values map[string]any, capabilities *common.Capabilities, funcs *functions) (*job.Output, error) {
	p := probe{chart: c, values: values, release: releaseOf(j), capabilities: capabilities, funcs: repeatable(funcs.overrides()), left: maxProbes}
	out := &job.Output{}
	if p.usual = p.render(values); p.usual != nil {
		out.UnknownValues = p.unread(j.Probe)
	}
	return out, funcs.err
}

// unread tries values together, and then each half of them if some are read.
func (p *probe) unread(values []job.UnknownValue) []job.UnknownValue {
	if p.left--; p.left < 0 {
		return nil
	}
	// Taking a value away tells nothing if it equals the template's default, and altering it tells nothing if only its presence counts.
	if p.sameWith(values, func(any) any { return nil }) && p.sameWith(values, altered) {
		return values
	}
	if len(values) == 1 {
		return nil
	}
	return slices.Concat(p.unread(values[:len(values)/2]), p.unread(values[len(values)/2:]))
}

// sameWith reports whether the output stays the same once some values are replaced. For nil, they are removed.
func (p *probe) sameWith(replaced []job.UnknownValue, replace func(any) any) bool {
	values := runtime.DeepCopyJSON(p.values)
	for _, value := range replaced {
		parent, last := values, len(value.Path)-1
		for _, key := range value.Path[:last] {
			parent, _ = parent[key].(map[string]any)
		}
		key := value.Path[last]
		if other := replace(parent[key]); other != nil {
			parent[key] = other
		} else {
			delete(parent, key)
		}
	}
	files := p.render(values)
	return files != nil && maps.Equal(files, p.usual)
}

// render returns nil if the templates fail.
func (p *probe) render(values map[string]any) map[string]string {
	scope, err := commonutil.ToRenderValuesWithSchemaValidation(p.chart, values, p.release, p.capabilities, true)
	if err != nil {
		return nil
	}
	files, err := engine.Engine{CustomTemplateFuncs: p.funcs}.Render(p.chart, scope)
	if err != nil {
		return nil
	}
	maps.DeleteFunc(files, func(name, _ string) bool { return path.Base(name) == notesFile })
	return files
}

// altered returns a value of the same shape that differs in every leaf.
func altered(value any) any {
	switch v := value.(type) {
	case map[string]any:
		other := make(map[string]any, len(v))
		for key, child := range v {
			other[key] = altered(child)
		}
		return other
	case []any:
		if len(v) == 0 {
			return []any{"altered"}
		}
		other := make([]any, len(v))
		for i, item := range v {
			other[i] = altered(item)
		}
		return other
	case bool:
		return !v
	case int64:
		return v + 1
	case float64:
		return v + 1
	case string:
		return "altered" + v
	default:
		return value
	}
}

// repeatable has the functions that draw on chance or the clock give the same answer to the same question.
func repeatable(funcs template.FuncMap) template.FuncMap {
	for _, name := range append([]string{"now"}, volatile...) {
		original, answers := reflect.ValueOf(funcs[name]), map[string][]reflect.Value{}
		funcs[name] = reflect.MakeFunc(original.Type(), func(args []reflect.Value) []reflect.Value {
			var question string
			for _, arg := range args {
				question += fmt.Sprintf("%#v,", arg.Interface())
			}
			if answers[question] == nil {
				answers[question] = original.Call(args)
			}
			return answers[question]
		}).Interface()
	}
	return funcs
}
