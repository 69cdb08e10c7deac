package locate

import (
	"bytes"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/rogpeppe/go-internal/diff"
	yaml "go.yaml.in/yaml/v3"

	"github.com/preflux/preflux/kube/internal/render/anchors"
)

// An Edit is a line that a change writes.
type Edit struct {
	Line int
	Text string
	// kind and name are those of the manifest or patch that the line is in, if that has a name.
	kind, name string
}

// A Value is a string, number or boolean of an object, with the key that it stands under.
type Value struct {
	Key   string
	Value any
}

// Edits returns the lines of after that are new or changed.
func Edits(before, after []byte) (edits []Edit) {
	_, hunks, _ := bytes.Cut(diff.Diff("", before, "", after), []byte("\n@"))
	var line int
	for text := range strings.Lines(string(hunks)) {
		switch text[0] {
		case '@':
			_, start, _ := strings.Cut(text, "+")
			_, _ = fmt.Sscanf(start, "%d", &line) // The library wrote it.
		case '+':
			edits = append(edits, Edit{Line: line, Text: strings.TrimSpace(text[1:])})
			line++
		case ' ':
			line++
		}
	}
	if len(edits) > 0 && new(anchors.Budget).Reserve(after) == nil {
		nameDocuments(edits, after)
	}
	return edits
}

// nameDocuments tells each edit which document it is in.
func nameDocuments(edits []Edit, data []byte) {
	var kind, name string
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	for len(edits) > 0 {
		var next yaml.Node
		last := decoder.Decode(&next) != nil || len(next.Content) == 0
		for ; len(edits) > 0 && (last || edits[0].Line < next.Content[0].Line); edits = edits[1:] {
			edits[0].kind, edits[0].name = kind, name
		}
		if !last {
			kind, name = field(next.Content[0], "kind").Value, field(field(next.Content[0], "metadata"), "name").Value
		}
	}
}

// Names reports whether the line is in a manifest or a patch with an object's kind and name.
func (e Edit) Names(kind, name string) bool {
	return e.name != "" && e.kind == kind && likeness(e.name, name) > 0
}

// Fit is higher the likelier it is that the line gives an object one of some values, and 0 if it does not.
func (e Edit) Fit(kind, name string, values []Value) (best int) {
	if e.name != "" && e.kind != kind || strings.HasPrefix(e.Text, "#") {
		return 0
	}
	written, _, _ := strings.Cut(strings.TrimPrefix(e.Text, "- "), " #")
	if _, value, isMember := strings.Cut(written, ": "); isMember {
		written = value
	}
	written = strings.Trim(written, `"' `)
	for _, v := range values {
		text, fit := fmt.Sprint(v.Value), 0
		_, isBool := v.Value.(bool)
		switch hasKey := hasWord(e.Text, v.Key); {
		case hasKey && hasWord(e.Text, text):
			fit = 3
		case isBool:
		case written == text && text != "":
			fit = 2
		case len(written) > 1 && hasWord(text, written), len(text) > 1 && hasWord(e.Text, text): // Such as an image's tag.
			fit = 1
		}
		best = max(best, fit)
	}
	switch {
	case best == 0 || e.name == "":
		return 2 * best
	case e.name == name:
		return 2*best + 1
	case e.Names(kind, name):
		return 2 * best
	default:
		return 0
	}
}

// hasWord reports whether word stands in text, and is no part of a longer one there.
func hasWord(text, word string) bool {
	inWord := func(r rune, _ int) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }
	for from := 0; word != ""; from++ {
		at := strings.Index(text[from:], word)
		if at < 0 {
			break
		}
		if from += at; !inWord(utf8.DecodeLastRuneInString(text[:from])) && !inWord(utf8.DecodeRuneInString(text[from+len(word):])) {
			return true
		}
	}
	return false
}
