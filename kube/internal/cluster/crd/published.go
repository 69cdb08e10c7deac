package crd

import (
	"encoding/json"
	"errors"
	"path"
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

type schemaProps = apiextensionsv1.JSONSchemaProps

// A publishedSchema is one component of an OpenAPI document.
type publishedSchema struct {
	schemaProps
	Kinds []metav1.GroupVersionKind `json:"x-kubernetes-group-version-kind"`
}

// CompilePublished is [Compile] for a kind without a CRD, from the OpenAPI 3 document that the server
// publishes. That has the fields, their types, and which are required. It has no defaults and no further rules.
func CompilePublished(openAPI []byte, kind schema.GroupVersionKind, namespaced bool) (*Schema, error) {
	var document struct {
		Components struct {
			Schemas components `json:"schemas"`
		} `json:"components"`
	}
	if err := json.Unmarshal(openAPI, &document); err != nil {
		return nil, err
	}
	all := document.Components.Schemas
	for name, component := range all {
		if !slices.Contains(component.Kinds, metav1.GroupVersionKind(kind)) {
			continue
		}
		root := all.inline(component.schemaProps, []string{name})
		root.Properties["metadata"] = schemaProps{Type: "object"}
		definition := apiextensionsv1.CustomResourceDefinitionSpec{
			Group: kind.Group, Names: apiextensionsv1.CustomResourceDefinitionNames{Kind: kind.Kind}, Scope: apiextensionsv1.ClusterScoped,
			Versions: []apiextensionsv1.CustomResourceDefinitionVersion{{
				Name: kind.Version, Served: true, Storage: true, Schema: &apiextensionsv1.CustomResourceValidation{OpenAPIV3Schema: &root},
				Subresources: &apiextensionsv1.CustomResourceSubresources{Status: &apiextensionsv1.CustomResourceSubresourceStatus{}},
			}},
		}
		if namespaced {
			definition.Scope = apiextensionsv1.NamespaceScoped
		}
		root.Properties["status"] = anything()
		s, err := compileTyped(&apiextensionsv1.CustomResourceDefinition{Spec: definition}, kind.Version)
		if err == nil {
			s.validateName = func(string, bool) []string { return nil } // Each built-in kind has rules of its own.
		}
		return s, err
	}
	return nil, errors.New("the server publishes no schema of the kind")
}

type components map[string]publishedSchema

func anything() schemaProps { return schemaProps{XPreserveUnknownFields: new(true), Nullable: true} }

// inline returns a schema in the form that a CRD has, with each reference replaced by its target. within names the components that it lies in.
func (c components) inline(in schemaProps, within []string) schemaProps {
	ref := in.Ref
	if len(in.AllOf) == 1 {
		ref = in.AllOf[0].Ref
	}
	if ref != nil {
		name := path.Base(*ref)
		if slices.Contains(within, name) {
			return anything()
		}
		return c.inline(c[name].schemaProps, append(slices.Clip(within), name))
	}
	// The defaults are left out, since they are only the zero values of Go's types.
	out := schemaProps{Type: in.Type, Enum: in.Enum, Required: in.Required, XListType: in.XListType, XListMapKeys: in.XListMapKeys, XMapType: in.XMapType}
	switch {
	case in.Type == "":
		return anything()
	case in.Items != nil && in.Items.Schema != nil:
		out.Items = &apiextensionsv1.JSONSchemaPropsOrArray{Schema: new(c.inline(*in.Items.Schema, within))}
	case in.AdditionalProperties != nil && in.AdditionalProperties.Schema != nil:
		out.AdditionalProperties = &apiextensionsv1.JSONSchemaPropsOrBool{Allows: true, Schema: new(c.inline(*in.AdditionalProperties.Schema, within))}
	case in.Type == "object":
		out.Properties = make(map[string]schemaProps, len(in.Properties))
		for name, property := range in.Properties {
			inlined := c.inline(property, within)
			if name == "protocol" {
				inlined.Default = property.Default // It is a key of lists of ports.
			}
			out.Properties[name] = inlined
		}
		if len(in.Properties) == 0 {
			out.XPreserveUnknownFields = new(true)
		}
	}
	return out
}
