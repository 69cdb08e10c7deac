package crd

import (
	"encoding/json"

	structuralschema "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
)

// maxDefaults bounds, in bytes, what defaults may add to an object. No API server accepts a larger one.
const maxDefaults = 3 << 20

// defaultSizes measures defaults without applying them. Those of a list's items
// apply within the list's own default too, so a small schema can ask for any size.
type defaultSizes struct {
	// own is the size of this field's default with all that it sets off, and all that of every property's.
	own, all          int
	properties        map[string]*defaultSizes
	items, additional *defaultSizes
}

func measureDefaults(name string, s *structuralschema.Structural) *defaultSizes {
	if s == nil {
		return nil
	}
	d := &defaultSizes{properties: map[string]*defaultSizes{}, items: measureDefaults("", s.Items)}
	if s.AdditionalProperties != nil {
		d.additional = measureDefaults("", s.AdditionalProperties.Structural)
	}
	for key, property := range s.Properties {
		d.properties[key] = measureDefaults(key, &property)
		d.all += d.properties[key].own
	}
	if s.Default.Object != nil {
		text, _ := json.Marshal(s.Default.Object) // It came from JSON.
		d.own = len(name) + len(text) + d.addedTo(s.Default.Object)
	}
	return d
}

// addedTo returns the bytes that defaults add to a value. It stops counting just past [maxDefaults].
func (d *defaultSizes) addedTo(value any) (size int) {
	if d == nil {
		return 0
	}
	switch value := value.(type) {
	case nil:
		size = d.own
	case []any:
		for _, item := range value {
			size += d.items.addedTo(item)
		}
	case map[string]any:
		size = d.all
		for key, child := range value {
			if property, declared := d.properties[key]; declared {
				size += property.addedTo(child) - property.own
			} else {
				size += d.additional.addedTo(child)
			}
		}
	}
	return min(size, maxDefaults+1)
}
