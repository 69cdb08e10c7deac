package effect

import (
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/memo"
)

// A Topic is something that an owner can ask of the other owners' effects.
type Topic struct {
	question question
	Key
}

type question int

const (
	object question = iota
	move
	allOf
	definitionOf
	makersOf
	controller
	supplier
)

// Reads holds what an owner found under each topic that it looked up.
type Reads map[Topic]memo.Digest

// On is the topic of one object.
func On(key Key) Topic { return Topic{object, key} }

// OnLocal is the topic of an object of the cluster that Flux runs in.
func OnLocal(id flux.ID) Topic { return On(Key{ID: id}) }

// MoveOf is the topic of an object's deletion by one owner while another declares it.
func MoveOf(key Key) Topic { return Topic{move, key} }

// AllOf is the topic of a kind's objects.
func AllOf(host string, kind schema.GroupKind) Topic {
	return Topic{allOf, Key{host, flux.ID{GroupKind: kind}}}
}

// DefinitionOf is the topic of the CRD that defines a kind.
func DefinitionOf(host string, kind schema.GroupKind) Topic {
	return Topic{definitionOf, Key{host, flux.ID{GroupKind: kind}}}
}

// MakersOf is the topic of the custom resources from which a controller may make a Secret or a ConfigMap of that name.
func MakersOf(namespace, name string) Topic {
	return Topic{makersOf, Key{ID: flux.ID{Namespace: namespace, Name: name}}}
}

// Controller is the topic of a Flux controller's Deployment, and of the FluxInstance that makes it.
func Controller(name string) Topic { return Topic{controller, Key{ID: flux.ID{Name: name}}} }

// SuppliedBy is the topic of what an owner may supply beyond its effects. For the zero ID, it is that of all owners.
func SuppliedBy(owner flux.ID) Topic { return Topic{supplier, Key{ID: owner}} }
