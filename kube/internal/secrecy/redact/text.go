// Package redact is the only way from the planner to printable text.
//
// The planner holds plaintext, and learns what is secret as it goes. So it
// writes no words: it makes a [Text], which says where its words come from. A
// [Ledger] collects what each build shows to be secret. When all builds are
// done, the ledger is sealed, and its [Printer] turns each Text into words.
package redact

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/secrecy/mask"
)

// A Text is a recipe for words. Only a [Printer] can follow it. The zero Text is empty.
type Text struct {
	show     func(*Printer) string
	mentions []Mention
}

// IsZero reports whether t is the zero Text.
func (t Text) IsZero() bool { return t.show == nil }

// A constant is text of the program's own. Other packages cannot name the type,
// so they can pass a literal, but no string variable.
type constant string

// Const returns the program's own words.
func Const(text constant) Text {
	return Text{show: func(*Printer) string { return string(text) }}
}

// Sprintf fills each %s of the program's own words.
func Sprintf(format constant, args ...Text) Text {
	var mentions []Mention
	for _, arg := range args {
		mentions = append(mentions, arg.mentions...)
	}
	return Text{mentions: mentions, show: func(p *Printer) string {
		shown := make([]any, len(args))
		for i, arg := range args {
			shown[i] = p.Show(arg)
		}
		return fmt.Sprintf(string(format), shown...)
	}}
}

// Int returns a number that preflux has counted. A number in an object goes through its [Lens].
func Int(n int) Text {
	return Text{show: func(*Printer) string { return strconv.Itoa(n) }}
}

// Name returns an object's bare name, without the parts that come from a secret.
func Name(id flux.ID) Text {
	return Text{mentions: []Mention{{ID: id}}, show: func(p *Printer) string { return p.name(id) }}
}

// LiveName is [Name] for an object that was read from the cluster, whose labels say who applied it.
func LiveName(object *unstructured.Unstructured) Text {
	name := Name(flux.IDOf(object))
	name.mentions[0].Producer = flux.OwnerIn(object.GetLabels())
	return name
}

// Namespace returns the name of an object's namespace, if it has one.
func Namespace(id flux.ID) Text {
	if id.Namespace == "" {
		return Text{}
	}
	return Name(flux.NewID(flux.NamespaceKind, "", id.Namespace))
}

// Kind returns a kind without its group. It is hidden unless the cluster serves it or a build vouches for it.
func Kind(kind schema.GroupKind) Text {
	return Text{show: func(p *Printer) string { return p.typeName(kind.Kind) }}
}

// GroupKind is [Kind] in the form Kind.group.
func GroupKind(kind schema.GroupKind) Text {
	return Text{show: func(p *Printer) string {
		return schema.GroupKind{Group: p.typeName(kind.Group), Kind: p.typeName(kind.Kind)}.String()
	}}
}

// APIVersion is [Kind] for a group and version.
func APIVersion(api schema.GroupVersion) Text {
	return Text{show: func(p *Printer) string {
		return schema.GroupVersion{Group: p.typeName(api.Group), Version: p.typeName(api.Version)}.String()
	}}
}

// Object returns Kind/namespace/name, without the namespace if there is none.
func Object(id flux.ID) Text { return named(id, Name(id)) }

// LiveObject is [Object] with a [LiveName].
func LiveObject(object *unstructured.Unstructured) Text {
	return named(flux.IDOf(object), LiveName(object))
}

func named(id flux.ID, name Text) Text {
	if id.Namespace == "" {
		return Sprintf("%s/%s", Kind(id.GroupKind), name)
	}
	return Sprintf("%s/%s/%s", Kind(id.GroupKind), Namespace(id), name)
}

// Objects returns [Object] for each ID.
func Objects(ids ...flux.ID) []Text { return Each(ids, Object) }

// Each returns a Text for each item.
func Each[T any](items []T, text func(T) Text) []Text {
	var texts []Text
	for _, item := range items {
		texts = append(texts, text(item))
	}
	return texts
}

// Suggestion returns what may have been meant by a mistyped name. It is empty
// if part of that name is hidden, since a near match would give the part away.
func Suggestion(mistyped, meant Text) Text {
	return Text{mentions: slices.Concat(mistyped.mentions, meant.mentions), show: func(p *Printer) string {
		if strings.Contains(p.Show(mistyped), mask.Hidden) {
			return ""
		}
		return p.Show(meant)
	}}
}

// Reference returns a path of the repository, or something that the spec of a
// Flux object chose, such as a chart's version. What a secret chose is hidden.
func Reference(text string) Text { return scrubbed(text, (*Printer).reference) }

// Input returns a path that the plan rests on. One that a secret chose is widened to the folder above.
func Input(path string) Text { return scrubbed(path, (*Printer).input) }

// PublicWords returns text of unknown origin with only those words that Git or a stand-in render has too.
func PublicWords(text string) Text { return scrubbed(text, (*Printer).publicOnly) }

// Foreign returns another program's words, or a lower layer's error. This is
// the one door for free text, and all that the ledger knows is scrubbed from it.
func Foreign(text string) Text { return scrubbed(text, (*Printer).foreign) }

func scrubbed(text string, scrub func(*Printer, string) string) Text {
	if text == "" {
		return Text{}
	}
	return Text{show: func(p *Printer) string { return scrub(p, text) }}
}
