package result

import (
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/secrecy/redact"
)

// An Object names a Kubernetes object.
type Object struct{ APIVersion, Kind, Namespace, Name redact.Text }

// ObjectOf names an object at a version of its API.
func ObjectOf(id flux.ID, version string) Object {
	return Object{
		APIVersion: redact.APIVersion(schema.GroupVersion{Group: id.Group, Version: version}),
		Kind:       redact.Kind(id.GroupKind),
		Namespace:  redact.Namespace(id),
		Name:       redact.Name(id),
	}
}

// A Place is a line of a file in the repository. The zero Place is none.
type Place struct {
	File redact.Text
	Line int
	// Edited is set if the line is known to be one that the change writes.
	Edited bool
}

// At returns a place, or none if file is empty.
func At(file string, line int) Place {
	if file == "" {
		return Place{}
	}
	return Place{File: redact.Reference(file), Line: line}
}

// IsZero reports whether p is no place.
func (p Place) IsZero() bool { return p.File.IsZero() }
