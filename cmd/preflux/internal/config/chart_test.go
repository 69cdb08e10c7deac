package config

import (
	"encoding/json"
	"os"
	"reflect"
	"testing"
)

// A schema is the part of a JSON schema that names keys.
type schema struct {
	Definitions map[string]schema `json:"definitions"`
	Properties  map[string]schema `json:"properties"`
	// Others is the schema of a map's values, or false.
	Others json.RawMessage `json:"additionalProperties"`
}

// The chart refuses a key that its schema lacks, so a new key would be out of its users' reach.
func TestTheChartAcceptsEveryKey(t *testing.T) {
	decode := func(text []byte) (s schema) {
		if err := json.Unmarshal(text, &s); err != nil {
			t.Fatal(err)
		}
		return s
	}
	var visit func(path string, typ reflect.Type, s schema)
	visit = func(path string, typ reflect.Type, s schema) {
		switch typ.Kind() {
		case reflect.Map:
			visit(path+".*", typ.Elem(), decode(s.Others))
		case reflect.Struct:
			for field := range typ.Fields() {
				key := field.Tag.Get("yaml")
				if property, listed := s.Properties[key]; listed {
					visit(path+"."+key, field.Type, property)
				} else {
					t.Errorf("deploy/chart/values.schema.json lacks the key %s.%s", path, key)
				}
			}
		}
	}
	text, err := os.ReadFile("../../../../deploy/chart/values.schema.json")
	if err != nil {
		t.Fatal(err)
	}
	visit("config", reflect.TypeFor[document](), decode(text).Definitions["config"])
}
