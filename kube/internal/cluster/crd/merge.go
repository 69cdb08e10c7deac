package crd

import (
	"errors"
	"maps"
	"strings"
	"sync"

	structuralschema "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apiextensions-apiserver/pkg/generated/openapi"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/kube-openapi/pkg/validation/spec"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v6/typed"

	"github.com/preflux/preflux/kube/internal/flux"
)

// A merger is the merging half of server-side apply, for one kind.
type merger struct {
	kind   schema.GroupVersionKind
	types  managedfields.TypeConverter
	fields *managedfields.FieldManager
}

func newMerger(s *Schema) (*merger, error) {
	status := map[fieldpath.APIVersion]*fieldpath.Set{}
	if s.subresources.Status != nil {
		status[fieldpath.APIVersion(s.kind.GroupVersion().String())] = fieldpath.NewSet(fieldpath.MakePathOrDie("status"))
	}
	models := maps.Clone(metadataModels())
	for version, structure := range s.versions {
		model := structure.DeepCopy().Unfold().ToKubeOpenAPI()
		declareMetadata(model, true)
		model.AddExtension("x-kubernetes-group-version-kind", []any{map[string]any{"group": s.kind.Group, "version": version, "kind": s.kind.Kind}})
		models["resource."+version] = model
	}

	types, err := managedfields.NewTypeConverter(models, false)
	if err != nil {
		return nil, err
	}
	scheme := customScheme{s.structure}
	fields, err := managedfields.NewDefaultCRDFieldManager(types, scheme, scheme, scheme, s.kind, s.kind.GroupVersion(), "", fieldpath.NewExcludeFilterSetMap(status))
	return &merger{kind: s.kind, types: types, fields: fields}, err
}

// apply returns desired merged into live, with defaults.
func (m *merger) apply(desired, live *unstructured.Unstructured) (*unstructured.Unstructured, field.ErrorList) {
	if live == nil {
		live = &unstructured.Unstructured{}
		live.SetGroupVersionKind(m.kind)
	}
	// The field manager checks the same, but flattens what it finds into text.
	if _, err := m.types.ObjectToTyped(desired); err != nil {
		return nil, causes(err, "")
	}
	if _, err := m.types.ObjectToTyped(live, typed.AllowDuplicates); err != nil {
		return nil, causes(err, "the live object does not fit the new schema: ")
	}
	merged, err := m.fields.Apply(live.DeepCopy(), desired.DeepCopy(), managerOf(desired), true)
	if err != nil {
		return nil, causes(err, "")
	}
	return merged.(*unstructured.Unstructured), nil
}

func managerOf(obj *unstructured.Unstructured) string {
	labels := obj.GetLabels()
	for _, kind := range flux.OwnerKinds {
		if labels[kind.LabelPrefix+"name"] != "" && labels[flux.MarkerPrefix+"name"] == "" {
			return kind.Controller
		}
	}
	return flux.KustomizeController
}

func causes(err error, prefix string) field.ErrorList {
	mismatches, ok := errors.AsType[typed.ValidationErrors](err)
	if !ok {
		mismatches = typed.ValidationErrors{{ErrorMessage: err.Error()}}
	}
	var errs field.ErrorList
	for _, m := range mismatches {
		errs = append(errs, field.TypeInvalid(field.NewPath(strings.TrimPrefix(m.Path, ".")), field.OmitValueType{}, prefix+m.ErrorMessage))
	}
	return errs
}

func modelRef(name string) spec.Ref { return spec.MustCreateRef("#/definitions/" + name) }

// metadataModels returns the schemas of ObjectMeta and of what it refers to.
var metadataModels = sync.OnceValue(func() map[string]*spec.Schema {
	definitions := openapi.GetOpenAPIDefinitions(modelRef)
	models := map[string]*spec.Schema{}
	for names := []string{metav1.ObjectMeta{}.OpenAPIModelName()}; len(names) > 0; names = names[1:] {
		definition := definitions[names[0]]
		models[names[0]] = &definition.Schema
		names = append(names, definition.Dependencies...)
	}
	return models
})

// declareMetadata adds the fields that every resource has, to the root and to embedded resources.
func declareMetadata(model *spec.Schema, root bool) {
	if model == nil {
		return
	}
	for name, property := range model.Properties {
		declareMetadata(&property, false)
		model.Properties[name] = property
	}
	if model.Items != nil {
		declareMetadata(model.Items.Schema, false)
	}
	if model.AdditionalProperties != nil {
		declareMetadata(model.AdditionalProperties.Schema, false)
	}
	if embedded, _ := model.Extensions.GetBool("x-kubernetes-embedded-resource"); root || embedded {
		model.SetProperty("apiVersion", *spec.StringProperty())
		model.SetProperty("kind", *spec.StringProperty())
		model.SetProperty("metadata", spec.Schema{SchemaProps: spec.SchemaProps{Ref: modelRef(metav1.ObjectMeta{}.OpenAPIModelName())}})
	}
}

// customScheme creates, defaults and converts custom resources for the field manager.
// A conversion changes the version's name alone.
type customScheme struct{ structure *structuralschema.Structural }

func (customScheme) New(kind schema.GroupVersionKind) (runtime.Object, error) {
	obj := &unstructured.Unstructured{}
	obj.SetGroupVersionKind(kind)
	return obj, nil
}

func (c customScheme) Default(obj runtime.Object) {
	defaulting.Default(obj.(*unstructured.Unstructured).Object, c.structure)
}

func (customScheme) ConvertToVersion(obj runtime.Object, target runtime.GroupVersioner) (runtime.Object, error) {
	kind, ok := target.KindForGroupVersionKinds([]schema.GroupVersionKind{obj.GetObjectKind().GroupVersionKind()})
	if !ok {
		return nil, runtime.NewNotRegisteredGVKErrForTarget("crd", obj.GetObjectKind().GroupVersionKind(), target)
	}
	converted := &unstructured.Unstructured{Object: maps.Clone(obj.(*unstructured.Unstructured).Object)}
	converted.SetGroupVersionKind(kind)
	return converted, nil
}

func (customScheme) Convert(_, _, _ any) error { return errors.ErrUnsupported }

func (customScheme) ConvertFieldLabel(schema.GroupVersionKind, string, string) (string, string, error) {
	return "", "", errors.ErrUnsupported
}
