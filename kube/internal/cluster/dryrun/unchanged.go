package dryrun

import (
	"maps"
	"reflect"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"
)

// changesNothing reports whether a server-side apply of desired is certain to leave live as it is: the
// manager is its only writer, owns just the fields that desired has, and those have desired's values.
// It needs no schema, since managedFields tell how each field is merged. In doubt it reports false.
func changesNothing(manager string, desired, live *unstructured.Unstructured) bool {
	entries, _, _ := unstructured.NestedFieldNoCopy(live.Object, "metadata", "managedFields")
	var owned map[string]any
	all, _ := entries.([]any)
	for _, entry := range all {
		switch entry, _ := entry.(map[string]any); {
		case entry["subresource"] != nil: // A field that its writer has taken is no longer among the manager's.
		case entry["manager"] == manager && entry["operation"] == string(metav1.ManagedFieldsOperationApply) && entry["apiVersion"] == desired.GetAPIVersion():
			owned, _ = entry["fieldsV1"].(map[string]any)
		default:
			return false
		}
	}
	metadata, _ := desired.Object["metadata"].(map[string]any)
	declared := without(desired.Object, "apiVersion", "kind", "metadata")
	if metadata = without(metadata, "name", "namespace", "creationTimestamp"); len(metadata) > 0 {
		declared["metadata"] = metadata
	}
	return len(owned) > 0 && appliedAlready(declared, live.Object, owned)
}

func without(fields map[string]any, keys ...string) map[string]any {
	fields = maps.Clone(fields)
	for _, key := range keys {
		delete(fields, key)
	}
	return fields
}

// appliedAlready is [changesNothing] for one value, with the part of managedFields that is about it.
func appliedAlready(declared, live any, owned map[string]any) bool {
	members := len(owned)
	if owned["."] != nil {
		members--
	}
	if members == 0 { // It is replaced as a whole, or was empty.
		return reflect.DeepEqual(declared, live)
	}
	switch declared := declared.(type) {
	case map[string]any:
		live, _ := live.(map[string]any)
		return fieldsAppliedAlready(declared, live, owned) == members
	case []any:
		live, _ := live.([]any)
		return len(declared) == members && len(live) == members && itemsAppliedAlready(declared, live, owned)
	}
	return false
}

// filledByServer are the fields that a Go type brings in empty, and in which the server then puts defaults.
// Any other empty map may be one that is replaced as a whole, as a selector is.
var filledByServer = []string{"spec", "strategy", "updateStrategy"}

// fieldsAppliedAlready returns how many of the declared fields are owned, or -1 if one may change something.
func fieldsAppliedAlready(declared, live, owned map[string]any) (count int) {
	for key, value := range declared {
		below, isOwned := owned["f:"+key].(map[string]any)
		fields, isMap := value.(map[string]any)
		leftToServer := isMap && len(fields)+len(below) == 0 && slices.Contains(filledByServer, key)
		if !leftToServer && (!isOwned || !appliedAlready(value, live[key], below)) {
			return -1
		}
		if isOwned {
			count++
		}
	}
	return count
}

// itemsAppliedAlready holds each live item against the declared one in its place, since an apply also puts them in order.
func itemsAppliedAlready(declared, live []any, owned map[string]any) bool {
	for member, below := range owned {
		if member == "." {
			continue
		}
		text, keyed := strings.CutPrefix(member, "k:")
		var key map[string]any
		if !keyed || utiljson.Unmarshal([]byte(text), &key) != nil {
			return reflect.DeepEqual(declared, live) && !keyed // It is a set of scalars.
		}
		i := slices.IndexFunc(live, func(item any) bool { return hasKey(item, key) })
		if below, _ := below.(map[string]any); i < 0 || !appliedAlready(declared[i], live[i], below) {
			return false
		}
	}
	return true
}

func hasKey(item any, key map[string]any) bool {
	fields, _ := item.(map[string]any)
	for name, value := range key {
		if !reflect.DeepEqual(fields[name], value) {
			return false
		}
	}
	return true
}
