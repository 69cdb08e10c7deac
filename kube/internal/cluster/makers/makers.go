// Package makers knows which objects a controller makes from which others, as a Secret is made from an ExternalSecret.
package makers

import (
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/preflux/preflux/kube/internal/diff"
	"github.com/preflux/preflux/kube/internal/flux"
)

// A maker is a kind from whose objects a controller makes those of other kinds.
type maker struct {
	// kind is Kind.group.
	kind  string
	makes []schema.GroupKind
	// namedAt lists fields that hold the names of what is made, of which the first that is set
	// counts. A field's path passes through lists.
	namedAt []string
	// namedLike lists patterns for the names where none of the fields is set. A % stands for the maker's own name.
	namedLike []string
	// everywhere is set if it makes them in other namespaces than its own.
	everywhere bool
}

// Kinds lists the known makers of a kind. Those that reach every namespace come apart from those that keep to their own.
func Kinds(made schema.GroupKind) (local, everywhere []schema.GroupKind) {
	for _, m := range table {
		switch {
		case !slices.Contains(m.makes, made):
		case m.everywhere:
			everywhere = append(everywhere, schema.ParseGroupKind(m.kind))
		default:
			local = append(local, schema.ParseGroupKind(m.kind))
		}
	}
	return local, everywhere
}

// Makes reports whether an object is of a known kind of maker, and has that other object made.
func Makes(object *unstructured.Unstructured, made flux.ID) bool {
	return slices.ContainsFunc(rowsOf(flux.IDOf(object).GroupKind), func(m maker) bool {
		return slices.Contains(m.makes, made.GroupKind) && (m.everywhere || object.GetNamespace() == made.Namespace) &&
			slices.ContainsFunc(m.names(object), func(pattern string) bool {
				matches, _ := path.Match(pattern, made.Name) // A malformed pattern is no object's name.
				return matches
			})
	})
}

// Inputs returns the names of the Secrets and ConfigMaps that a custom resource may have made in its
// namespace, as far as it spells them out. For an unknown kind, that is a guess from the usual fields.
func Inputs(object *unstructured.Unstructured) []string {
	rows := rowsOf(flux.IDOf(object).GroupKind)
	if len(rows) == 0 {
		rows = []maker{usual}
	}
	var names []string
	for _, m := range rows {
		if !m.everywhere && (slices.Contains(m.makes, flux.SecretKind) || slices.Contains(m.makes, flux.ConfigMapKind)) {
			names = append(names, m.names(object)...)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Known reports whether all that a kind's controller makes is in the table.
func Known(kind schema.GroupKind) bool { return len(rowsOf(kind)) > 0 || isInert(kind) }

// MayRunPods reports whether a controller may start Pods for a custom resource of a kind.
func MayRunPods(kind schema.GroupKind) bool {
	return !Known(kind) || slices.ContainsFunc(rowsOf(kind), func(m maker) bool { return slices.Contains(m.makes, flux.ServiceKind) })
}

func isInert(kind schema.GroupKind) bool {
	return slices.Contains(inert, kind.Group) || slices.Contains(inert, kind.String()) || strings.HasSuffix(kind.Group, ".toolkit.fluxcd.io")
}

// MayMake reports whether a custom resource of an unknown kind looks as if it had an
// object made: the object is named after it, or it holds the object's name.
func MayMake(object *unstructured.Unstructured, made flux.ID) (may bool) {
	diff.Walk(object.Object["spec"], func(_ diff.Path, leaf any) { may = may || leaf == made.Name })
	return may || object.GetNamespace() == made.Namespace && strings.Contains(made.Name, object.GetName())
}

// IsCopied reports whether a Secret or a ConfigMap asks a controller for copies in other namespaces.
func IsCopied(object *unstructured.Unstructured) bool { return annotated(object, copiedBy) }

// MakesCopied reports whether a maker has a namesake of an object made in its own namespace, and asks for copies of that.
func MakesCopied(object *unstructured.Unstructured, made flux.ID) (copied bool) {
	if !Makes(object, flux.NewID(made.GroupKind, object.GetNamespace(), made.Name)) {
		return false
	}
	diff.Walk(object.Object["spec"], func(path diff.Path, _ any) {
		copied = copied || len(path) > 0 && begins(path[len(path)-1].Key, copiedBy)
	})
	return copied
}

// IsFilledIn reports whether a controller adds keys to a Secret or a ConfigMap. One without any is taken to wait for that.
func IsFilledIn(object *unstructured.Unstructured) bool {
	return len(flux.Data(object)) == 0 && object.GetKind() == flux.SecretKind.Kind ||
		flux.StringAt(object, "type") == "kubernetes.io/service-account-token" || annotated(object, filledBy)
}

func annotated(object *unstructured.Unstructured, prefixes []string) bool {
	for _, keys := range []map[string]string{object.GetAnnotations(), object.GetLabels()} {
		for key := range keys {
			if begins(key, prefixes) {
				return true
			}
		}
	}
	return false
}

func begins(key string, prefixes []string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(key, prefix) })
}

// ComesWithCluster reports whether Kubernetes or a service mesh puts an object into every namespace.
func ComesWithCluster(id flux.ID) bool {
	return id.GroupKind == flux.ConfigMapKind && slices.Contains(inEveryNamespace, id.Name)
}

func rowsOf(kind schema.GroupKind) (rows []maker) {
	name := kind.String()
	for _, m := range table {
		if m.kind == name {
			rows = append(rows, m)
		}
	}
	return rows
}

// names returns the patterns for the names of what is made from an object.
func (m maker) names(object *unstructured.Unstructured) (names []string) {
	for _, field := range m.namedAt {
		for _, value := range diff.Each(object.Object, strings.SplitN(field, ".", keysIn(field))...) {
			if name, _ := value.(string); strings.Contains(name, "{{") { // A template may give any name.
				names = append(names, "*")
			} else if name != "" {
				names = append(names, name)
			}
		}
		if len(names) > 0 {
			return names
		}
	}
	for _, pattern := range m.namedLike {
		names = append(names, strings.ReplaceAll(pattern, "%", object.GetName()))
	}
	return names
}

// keysIn returns the number of keys in a field's path, or -1 for as many as it has dots. An annotation's key holds dots of its own.
func keysIn(field string) int {
	if strings.HasPrefix(field, "metadata.annotations.") {
		return 3
	}
	return -1
}
