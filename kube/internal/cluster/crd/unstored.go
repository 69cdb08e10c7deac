package crd

import (
	"reflect"

	structuralschema "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// WithoutDefaults returns a live object without the values that equal their default.
// The server fills those in as it reads an object, so they need not be stored.
func (s *Schema) WithoutDefaults(live *unstructured.Unstructured) *unstructured.Unstructured {
	live = live.DeepCopy()
	removeDefaults(live.Object, s.stored)
	return live
}

func removeDefaults(value any, schema *structuralschema.Structural) {
	if schema == nil {
		return
	}
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			removeDefaults(item, schema.Items)
		}
	case map[string]any:
		for key, member := range value {
			property, declared := schema.Properties[key]
			if !declared {
				if schema.AdditionalProperties != nil {
					removeDefaults(member, schema.AdditionalProperties.Structural)
				}
				continue
			}
			isDefault := func() bool {
				return property.Default.Object != nil && reflect.DeepEqual(member, property.Default.Object)
			}
			whole := isDefault()
			if removeDefaults(member, &property); whole || isDefault() { // A default may have defaults of its own.
				delete(value, key)
			}
		}
	}
}
