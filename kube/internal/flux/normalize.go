package flux

import (
	"reflect"
	"slices"
	"strings"
	"sync"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/fluxcd/pkg/ssa/normalize"
	ssautils "github.com/fluxcd/pkg/ssa/utils"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"

	"github.com/preflux/preflux/kube/internal/diff"
)

// builtIn holds client-go's types alone. Helm adds CRDs to the global scheme,
// and kustomize-controller does not normalise those.
var builtIn = sync.OnceValue(func() *runtime.Scheme {
	scheme := runtime.NewScheme()
	utilruntime.Must(clientgoscheme.AddToScheme(scheme))
	return scheme
})

// BuiltIn returns an empty value of a kind's Go type, or nil for a custom resource.
func BuiltIn(kind schema.GroupVersionKind) runtime.Object {
	typed, _ := builtIn().New(kind) // It fails only for a kind that it does not know.
	return typed
}

// Normalize passes an object through its Go type, as the controllers do before they compare it.
func Normalize(object *unstructured.Unstructured) {
	// It fails only if a typed object cannot be turned into a map, and then leaves the object to the server.
	_ = normalize.UnstructuredListWithScheme([]*unstructured.Unstructured{object}, builtIn())
}

// Fits reports whether an object can be read into a built-in Go type. Only then does Normalize change it.
func Fits(object *unstructured.Unstructured) bool {
	_, err := normalize.FromUnstructuredWithScheme(object, builtIn())
	return err == nil
}

// Prepare makes of a built object what kustomize-controller applies.
func Prepare(object *unstructured.Unstructured, owner ID, common *kustomizev1.CommonMetadata) {
	objects := []*unstructured.Unstructured{object}
	ssautils.SetCommonMetadata(objects, OwnerLabels(owner), nil)
	Normalize(object)
	if common != nil {
		ssautils.SetCommonMetadata(objects, common.Labels, common.Annotations)
	}
	ssautils.RemoveCABundleFromCRD(object)
}

// The stages in which kustomize-controller applies a build.
const (
	DefinitionStage = iota
	ClassStage
	CustomStage
	LastStage
)

// Stage returns the stage in which an object is applied.
func (c Controller) Stage(object *unstructured.Unstructured) int {
	switch {
	case ssautils.IsClusterDefinition(object), object.GetKind() == "CSIDriver" && c.has(appliesDriversFirst):
		return DefinitionStage
	case ssautils.IsClassDefinition(object):
		return ClassStage
	case ssautils.IsCustomStage(object, c.CustomStage):
		return CustomStage
	default:
		return LastStage
	}
}

// An Unknown field is one that its object's Go type lacks.
type Unknown struct {
	Path diff.Path
	// Known are the fields that may stand in its place.
	Known []string
}

// Dropped returns the fields of a built object that [Prepare] drops without a word.
func Dropped(built, prepared *unstructured.Unstructured) []Unknown {
	typed := BuiltIn(built.GroupVersionKind())
	if typed == nil {
		return nil
	}
	return slices.DeleteFunc(unknown(nil, built.Object, reflect.TypeOf(typed)), func(u Unknown) bool {
		_, kept := u.Path.Get(prepared.Object)
		return kept || u.Path.Under("sops") || u.Path.Under("status")
	})
}

func unknown(path diff.Path, value any, t reflect.Type) (found []Unknown) {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	switch v := value.(type) {
	case []any:
		if t.Kind() == reflect.Slice {
			for i, step := range diff.Steps(v) {
				found = append(found, unknown(path.To(step), v[i], t.Elem())...)
			}
		}
	case map[string]any:
		if t.Kind() != reflect.Struct {
			return nil
		}
		fields := fieldsOf(t)
		for key, child := range v {
			if field, ok := fields.types[key]; ok {
				found = append(found, unknown(path.To(diff.Step{Key: key}), child, field)...)
			} else if len(fields.names) > 0 {
				found = append(found, Unknown{path.To(diff.Step{Key: key}), fields.names})
			}
		}
	}
	return found
}

type structFields struct {
	names []string
	types map[string]reflect.Type
}

var knownFields sync.Map // structFields by reflect.Type

func fieldsOf(t reflect.Type) structFields {
	if known, ok := knownFields.Load(t); ok {
		return known.(structFields)
	}
	fields := structFields{types: map[string]reflect.Type{}}
	var add func(reflect.Type)
	add = func(t reflect.Type) {
		for field := range t.Fields() {
			switch name, _, _ := strings.Cut(field.Tag.Get("json"), ","); {
			case name == "" && field.Anonymous && field.Type.Kind() == reflect.Struct:
				add(field.Type)
			case name != "" && name != "-":
				fields.names, fields.types[name] = append(fields.names, name), field.Type
			}
		}
	}
	add(t)
	knownFields.Store(t, fields)
	return fields
}
