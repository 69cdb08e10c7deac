package redact

import (
	"reflect"

	"github.com/preflux/preflux/kube/internal/flux"
)

// A Mention is an object that a [Text] names.
type Mention struct {
	flux.ID
	// Producer is the owner that applied it, if its labels were at hand.
	Producer flux.ID
}

// Unexplained returns the objects that the Texts in a value name, and of whose
// names the ledger does not know the origin. The value is made of structs and slices.
func (l *Ledger) Unexplained(value any) []Mention {
	l.mu.Lock()
	defer l.mu.Unlock()
	var found []Mention
	seen := map[Mention]bool{}
	eachText(reflect.ValueOf(value), func(text Text) {
		for _, mention := range text.mentions {
			if _, known := l.names[nameKey(mention.ID)]; !known && !seen[mention] {
				seen[mention], found = true, append(found, mention)
			}
		}
	})
	return found
}

func eachText(value reflect.Value, visit func(Text)) {
	switch {
	case value.Type() == reflect.TypeFor[Text]():
		visit(value.Interface().(Text))
	case value.Kind() == reflect.Struct:
		for i := range value.NumField() {
			eachText(value.Field(i), visit)
		}
	case value.Kind() == reflect.Slice:
		for i := range value.Len() {
			eachText(value.Index(i), visit)
		}
	}
}
