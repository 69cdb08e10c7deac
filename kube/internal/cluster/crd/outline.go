package crd

import (
	"maps"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// settings are the members of one part of a definition, less those that are outlined on their own.
type settings = map[string]any

// An outline is a definition laid flat for comparison.
type outline struct {
	spec     settings
	versions map[string]version
	storage  string
}

type version struct {
	served, deprecated bool
	settings           settings
	// nodes is the schema by path, as in spec.ports[*].name. The root's path is empty.
	nodes map[string]node
}

type node struct {
	parent, description string
	keywords            settings
}

// outlineOf reads a definition as Git or the server has it. Nil gives an empty outline.
func outlineOf(crd *unstructured.Unstructured) outline {
	o := outline{versions: map[string]version{}}
	if crd == nil {
		return o
	}
	spec := object(crd.Object["spec"])
	o.spec = without(spec, "versions", "preserveUnknownFields")
	o.spec["names"] = namesOf(object(spec["names"]))
	if strategy := object(spec["conversion"])["strategy"]; strategy == nil || strategy == "None" {
		delete(o.spec, "conversion")
	}
	for _, item := range list(spec["versions"]) {
		members := object(item)
		name, _ := members["name"].(string)
		v := version{
			served:     members["served"] == true,
			deprecated: members["deprecated"] == true,
			settings:   without(members, "name", "served", "storage", "deprecated", "schema"),
			nodes:      map[string]node{},
		}
		if len(object(members["subresources"])) == 0 {
			delete(v.settings, "subresources")
		}
		v.add("", "", object(object(members["schema"])["openAPIV3Schema"]))
		o.versions[name] = v
		if members["storage"] == true {
			o.storage = name
		}
	}
	return o
}

// namesOf fills in the names that the server would.
func namesOf(names settings) settings {
	kind, _ := names["kind"].(string)
	full := settings{"singular": strings.ToLower(kind), "listKind": kind + "List"}
	maps.Copy(full, names)
	return full
}

func (v version) add(path, parent string, schema settings) {
	n := node{parent: parent, keywords: without(schema, "description", "properties", "items", "title", "example", "externalDocs")}
	n.description, _ = schema["description"].(string)
	for name, property := range object(schema["properties"]) {
		v.add(strings.TrimPrefix(path+"."+name, "."), path, object(property))
	}
	if items := object(schema["items"]); items != nil {
		v.add(path+"[*]", path, items)
	}
	if values := object(schema["additionalProperties"]); values != nil {
		delete(n.keywords, "additionalProperties")
		v.add(path+".*", path, values)
	}
	v.nodes[path] = n
}

// beyond returns the sorted paths that v has and other lacks, without those inside them.
func (v version) beyond(other version) []string {
	var paths []string
	for path, n := range v.nodes {
		_, shared := other.nodes[path]
		if _, parentShared := other.nodes[n.parent]; parentShared && !shared {
			paths = append(paths, path)
		}
	}
	slices.Sort(paths)
	return paths
}

// differing returns the sorted names of the members that differ.
func differing(a, b settings) []string {
	names := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return reflect.DeepEqual(a[name], b[name]) })
}

// without returns a copy of members less the named ones, and less those that are unset.
func without(members settings, names ...string) settings {
	rest := settings{}
	for name, value := range members {
		if value != nil && (value != false || name == "default") && !slices.Contains(names, name) {
			rest[name] = value
		}
	}
	return rest
}

func object(value any) settings {
	members, _ := value.(map[string]any)
	return members
}

func list(value any) []any {
	items, _ := value.([]any)
	return items
}
