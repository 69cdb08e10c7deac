package layout

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/preflux/preflux/checks/internal/prose"
	"github.com/preflux/preflux/checks/internal/result"
)

// A placeholder stands for a name in a text that several objects share but for their names.
type placeholder struct {
	mark    string
	meaning prose.Words
}

var (
	ownName      = placeholder{"<name>", "each object's name"}
	ownerName    = placeholder{"<owner>", "the name of its Kustomization, HelmRelease or ResourceSet"}
	ownNamespace = placeholder{"<namespace>", "its namespace"}
)

// replace puts the mark wherever name stands as a whole word.
func (p placeholder) replace(text, name string) string {
	if name == "" || strings.Contains(text, p.mark) {
		return text
	}
	inWord := func(r rune, _ int) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }
	var b strings.Builder
	for {
		before, after, found := strings.Cut(text, name)
		b.WriteString(before)
		switch {
		case !found:
			return b.String()
		case inWord(utf8.DecodeLastRuneInString(b.String())) || inWord(utf8.DecodeRuneInString(after)):
			b.WriteString(name)
		default:
			b.WriteString(p.mark)
		}
		text = after
	}
}

// readings returns a text about an object and its owner as it is, and then with more and more of their names left open.
func readings(text, objectID, ownerID string) []string {
	namespace, name := namespaceAndName(objectID)
	_, owner := namespaceAndName(ownerID)
	unnamed := ownName.replace(text, name)
	unowned := ownerName.replace(unnamed, owner)
	return []string{text, unnamed, ownerName.replace(text, owner), unowned, ownNamespace.replace(unowned, namespace)}
}

func namespaceAndName(id string) (namespace, name string) {
	switch parts := strings.SplitN(id, "/", 3); len(parts) {
	case 3:
		return parts[1], parts[2]
	case 2:
		return "", parts[1]
	default:
		return "", ""
	}
}

// legend explains the marks that a shared reading has, and the text of one object lacks.
func legend(reading, text string) prose.Text {
	var parts []prose.Text
	for _, p := range []placeholder{ownName, ownerName, ownNamespace} {
		if strings.Contains(reading, p.mark) && !strings.Contains(text, p.mark) {
			parts = append(parts, prose.Say("{} stands for {}", p.mark, p.meaning))
		}
	}
	return prose.And(parts)
}

// An alike is the items that share a reading.
type alike[T any] struct {
	items   []T
	reading string
}

// groupAlike groups items by the one of their readings that most others have
// too. An item takes its first reading, unless another is commoner and has at least so many items.
func groupAlike[T any](items []T, least int, readingsOf func(T) []string) []alike[T] {
	all := make([]alike[T], len(items))
	choices := make([][]string, len(items))
	holders := map[string]int{}
	for i, item := range items {
		choices[i] = readingsOf(item)
		for j, reading := range choices[i] {
			if !slices.Contains(choices[i][:j], reading) {
				holders[reading]++
			}
		}
	}
	for i := range items {
		reading := slices.MaxFunc(choices[i], func(a, b string) int { return holders[a] - holders[b] })
		if holders[reading] < least {
			reading = choices[i][0]
		}
		all[i] = alike[T]{items[i : i+1 : i+1], reading}
	}
	var groups []alike[T]
	for _, same := range result.Group(all, func(a alike[T]) string { return a.reading }) {
		group := same[0]
		for _, other := range same[1:] {
			group.items = append(group.items, other.items...)
		}
		groups = append(groups, group)
	}
	return groups
}
