// Package crd judges custom resources by a CustomResourceDefinition that the cluster does not
// have yet, with the API server's own libraries, and says how one definition differs from another.
package crd

import (
	"errors"
	"fmt"
	"slices"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	structuralschema "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	metavalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
)

// A Schema is one served version of a CustomResourceDefinition. It is safe for concurrent use.
type Schema struct {
	kind         schema.GroupVersionKind
	namespaced   bool
	subresources apiextensionsv1.CustomResourceSubresources
	structure    *structuralschema.Structural
	defaults     *defaultSizes
	openAPI      validation.SchemaValidator
	rules        *cel.Validator // nil if there are none
	merger       *merger
	// versions holds the structure of each version, served or not, and stored that of the storage version.
	// A conversion webhook cannot be called, so with one they are all this version's.
	versions map[string]*structuralschema.Structural
	stored   *structuralschema.Structural
	// storedAlike is set unless some objects may still be stored in another version.
	storedAlike  bool
	validateName metavalidation.ValidateNameFunc
}

// Compile prepares a version of the definition. It fails if that version is not served, or its
// schema is not structural. Whether the server accepts the definition is for a dry run to say.
func Compile(crd *unstructured.Unstructured, version string) (*Schema, error) {
	s, err := compile(crd, version)
	if err != nil {
		return nil, fmt.Errorf("CustomResourceDefinition %s, version %s: %w", crd.GetName(), version, err)
	}
	return s, nil
}

func compile(crd *unstructured.Unstructured, version string) (*Schema, error) {
	var definition apiextensionsv1.CustomResourceDefinition
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(crd.Object, &definition); err != nil {
		return nil, err
	}
	return compileTyped(&definition, version)
}

func compileTyped(definition *apiextensionsv1.CustomResourceDefinition, version string) (*Schema, error) {
	spec := definition.Spec
	i := slices.IndexFunc(spec.Versions, func(v apiextensionsv1.CustomResourceDefinitionVersion) bool { return v.Name == version })
	if i < 0 || !spec.Versions[i].Served {
		return nil, errors.New("it is not served")
	}
	served := spec.Versions[i]
	props, structure, err := schemaOf(served)
	if err != nil {
		return nil, err
	}
	s := &Schema{
		kind:         schema.GroupVersionKind{Group: spec.Group, Version: version, Kind: spec.Names.Kind},
		namespaced:   spec.Scope == apiextensionsv1.NamespaceScoped,
		structure:    structure,
		validateName: metavalidation.NameIsDNSSubdomain,
		defaults:     measureDefaults("", structure),
		rules:        cel.NewValidator(structure, true, celconfig.PerCallLimit),
	}
	if served.Subresources != nil {
		s.subresources = *served.Subresources
	}
	if s.openAPI, _, err = validation.NewSchemaValidator(props); err != nil {
		return nil, err
	}
	s.storedAlike = len(definition.Status.StoredVersions) < 2
	s.versions, s.stored = map[string]*structuralschema.Structural{}, structure
	for _, other := range spec.Versions {
		s.versions[other.Name] = structure
		if other.Name != version && (spec.Conversion == nil || spec.Conversion.Strategy != apiextensionsv1.WebhookConverter) {
			if _, s.versions[other.Name], err = schemaOf(other); err != nil {
				return nil, err
			}
		}
		if other.Storage {
			s.stored = s.versions[other.Name]
		}
	}
	if s.merger, err = newMerger(s); err != nil {
		return nil, err
	}
	return s, nil
}

func schemaOf(version apiextensionsv1.CustomResourceDefinitionVersion) (*apiextensions.JSONSchemaProps, *structuralschema.Structural, error) {
	if version.Schema == nil || version.Schema.OpenAPIV3Schema == nil {
		return nil, nil, errors.New("it has no openAPIV3Schema")
	}
	var props apiextensions.JSONSchemaProps
	if err := apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(version.Schema.OpenAPIV3Schema, &props, nil); err != nil {
		return nil, nil, err
	}
	structure, err := structureOf(&props)
	return &props, structure, err
}

func structureOf(props *apiextensions.JSONSchemaProps) (*structuralschema.Structural, error) {
	structure, err := structuralschema.NewStructural(props)
	if err != nil {
		return nil, err
	}
	if errs := structuralschema.ValidateStructural(nil, structure); len(errs) > 0 {
		return nil, fmt.Errorf("its schema is not structural: %w", errs.ToAggregate())
	}
	structure = structure.DeepCopy() // it shares its defaults with props
	return structure, defaulting.PruneDefaults(structure)
}
