package prose

import (
	"strconv"
	"strings"
)

// The most items that a list names. Objects are in the report's diffs too, and fields may not be.
const (
	listedItems   = 25
	listedObjects = 10
)

// List names the first items as code, and counts the rest.
func List(items []string) Text { return ListUpTo(items, listedItems) }

// ListUpTo is [List] for a list that has at most so many parts.
func ListUpTo(items []string, most int) Text { return list(items, Code, most) }

// Names is [List] for names that may be plain words.
func Names(names []string) Text { return list(names, Name, listedObjects) }

// Object names an object whose id is Kind/namespace/name, as in "ConfigMap web/settings".
func Object(id string) Text { return ObjectAs(strings.Replace(id, "/", " ", 1), id) }

// ObjectAs is [Object] under another name.
func ObjectAs(name, id string) Text {
	t := Code(name)
	if len(t) > 0 {
		t[0].object = id
	}
	return t
}

// Objects is [List] for the ids of objects.
func Objects(ids []string) Text { return ObjectsUpTo(ids, listedObjects) }

// ObjectsUpTo is [Objects] for a list that has at most so many parts. In a list
// of more than two, neighbours of one kind have it named once.
func ObjectsUpTo(ids []string, most int) Text {
	var previous string
	return list(ids, func(id string) Text {
		kind, name, _ := strings.Cut(id, "/")
		if kind == previous && name != "" && len(ids) > 2 {
			return ObjectAs(name, id)
		}
		previous = kind
		return Object(id)
	}, most)
}

func list(items []string, name func(string) Text, most int) Text {
	var parts []Text
	for i, item := range items {
		if i == most-1 && len(items) > most {
			parts = append(parts, Say("{} more", len(items)-i))
			break
		}
		parts = append(parts, name(item))
	}
	return And(parts)
}

// And joins parts as in "a, b and c".
func And(parts []Text) Text {
	last := len(parts) - 1
	if last < 1 {
		return Join(parts, "")
	}
	return Say("{} and {}", Join(parts[:last], ", "), parts[last])
}

// Number returns n with its thousands marked, as in "5,000".
func Number(n int) Words {
	digits := strconv.Itoa(n)
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return Words(digits)
}

// Count returns n with a regular noun, as in "1 object" or "2 objects".
func Count(n int, noun Words) Words { return Number(n) + " " + noun + Pick(n, "", "s") }

// Pick returns the words that agree with n.
func Pick(n int, one, many Words) Words {
	if n == 1 {
		return one
	}
	return many
}

// Join joins parts with a separator.
func Join(parts []Text, separator Words) Text {
	var t Text
	for i, part := range parts {
		if i > 0 {
			t = t.join(span{text: string(separator)})
		}
		t = t.join(part...)
	}
	return t
}
