// Package prose builds sentences in which untrusted text stays text, in
// Markdown and in terminals.
//
// Only a constant format, or a word that is nothing but letters, becomes
// running text. Everything else is set as code.
package prose

import (
	"fmt"
	"html"
	"regexp"
	"slices"
	"strings"
)

// Text is one line of words and code. The zero value is empty.
type Text []span

type span struct {
	text string
	code bool
	// object is the id of the object that the span names, and link the address that it leads to.
	object, link string
	// clusters are those that the object is meant to be on. Without any, it may be on all.
	clusters []string
}

// Content, IsCode, ObjectID, Clusters and Address are how a template reads a span.
func (s span) Content() string    { return s.text }
func (s span) IsCode() bool       { return s.code }
func (s span) ObjectID() string   { return s.object }
func (s span) Clusters() []string { return s.clusters }
func (s span) Address() string    { return s.link }

// On returns t with the objects that it names placed on some clusters.
func (t Text) On(clusters ...string) Text {
	placed := slices.Clone(t)
	for i := range placed {
		placed[i].clusters = clusters
	}
	return placed
}

// Linked returns t as a link to an address, which may be empty. In Markdown, code is never a link.
func (t Text) Linked(address string) Text {
	linked := slices.Clone(t)
	for i := range linked {
		linked[i].link = address
	}
	return linked
}

// Words are the program's own, and are shown as they are. They hold no markup.
type Words string

// Code returns untrusted text as code.
func Code(text string) Text {
	if text == "" {
		return nil
	}
	return Text{{text: Visible(text), code: true}}
}

// Link returns words that lead to an address in Markdown, and are plain words elsewhere.
func Link(words Words, address string) Text { return Text{{text: string(words), link: address}} }

// Say fills each {} in format with an argument. A [Text] or [Words] goes in as
// it is, an int as a number, and anything else as [Code]. Backticks in format mark code.
func Say(format Words, args ...any) Text {
	var t Text
	for i, part := range strings.Split(string(format), "{}") {
		if i > 0 {
			t = t.join(argument(args[i-1])...)
		}
		for j, piece := range strings.Split(part, "`") {
			t = t.join(span{text: piece, code: j%2 == 1})
		}
	}
	return t
}

func argument(arg any) Text {
	switch arg := arg.(type) {
	case Text:
		return arg
	case Words:
		return Say(arg)
	case int:
		return Say(Number(arg))
	default:
		return Code(fmt.Sprint(arg))
	}
}

// join appends spans, and merges neighbours: two code spans that touch would
// run their delimiters together.
func (t Text) join(spans ...span) Text {
	for _, s := range spans {
		switch last := len(t) - 1; {
		case s.text == "":
		case last >= 0 && t[last].code == s.code && t[last].link == s.link:
			t[last].text += s.text
		default:
			t = append(t, s)
		}
	}
	return t
}

// Then returns t followed by another sentence, as [Say] makes it.
func (t Text) Then(format Words, args ...any) Text {
	next := Say(format, args...)
	if len(t) == 0 || len(next) == 0 {
		return Say("{}{}", t, next)
	}
	return Say("{} {}", t, next)
}

var (
	// A token is a word, or a phrase in backticks or quotes.
	token     = regexp.MustCompile("(`[^`]+`|\"[^\"]+\"|\\S)\\S*")
	plainWord = regexp.MustCompile(`^\(?([A-Za-z]+(['-][A-Za-z]+)*|v?[0-9]{1,6}(\.[0-9]{1,6})*)\)?$`)
	commitID  = regexp.MustCompile(`(?i)\b[a-f]{7,}\b`)
)

// Name returns an untrusted name as a word if it is a plain one or a version number, and else as code.
func Name(name string) Text {
	if plainWord.MatchString(name) && !commitID.MatchString(name) {
		return Text{{text: name}}
	}
	return Code(name)
}

// Foreign returns a sentence that may have untrusted parts. Its plain words
// read as words, and the rest as code.
func Foreign(sentence string) Text {
	var t Text
	for i, word := range token.FindAllString(sentence, -1) {
		if i > 0 {
			t = t.join(span{text: " "})
		}
		core := word
		if len(word) > 1 && strings.ContainsAny(word[len(word)-1:], ".,;:") {
			core = word[:len(word)-1]
		}
		if len(core) > 2 && core[0] == '`' && core[len(core)-1] == '`' {
			t = t.join(Code(core[1 : len(core)-1])...)
		} else {
			t = t.join(Name(core)...)
		}
		t = t.join(span{text: word[len(core):]})
	}
	return t
}

// Sentence is [Foreign] with a capital letter and a full stop.
func Sentence(sentence string) Text {
	t := Foreign(sentence)
	if len(t) == 0 {
		return nil
	}
	if first := &t[0]; !first.code && !strings.HasPrefix(first.text, "preflux") {
		word, _, _ := strings.Cut(first.text, " ")
		if word == strings.ToLower(word) {
			first.text = strings.ToUpper(first.text[:1]) + first.text[1:]
		}
	}
	if last := t[len(t)-1]; last.code || !strings.HasSuffix(last.text, ".") {
		t = t.join(span{text: "."})
	}
	return t
}

// Format returns t with each code span passed through code.
func (t Text) Format(code func(string) string) string {
	var b strings.Builder
	for _, s := range t {
		if s.code {
			b.WriteString(code(s.text))
		} else {
			b.WriteString(s.text)
		}
	}
	return b.String()
}

// String returns t as plain text.
func (t Text) String() string { return t.Format(func(code string) string { return code }) }

// Markdown returns t for a paragraph or a heading.
func (t Text) Markdown() string {
	var b strings.Builder
	for _, s := range t {
		switch {
		case s.code:
			b.WriteString(codeSpan(s.text))
		case s.link != "":
			b.WriteString(markdownLink(s.text, s.link))
		default:
			b.WriteString(s.text)
		}
	}
	return b.String()
}

// A pipe ends a cell even within code, and parsers disagree on one that follows a backslash.
var cellEscaper = strings.NewReplacer(`\|`, `\\u007c`, `|`, `\|`)

// Cell returns t for a cell of a Markdown table.
func (t Text) Cell() string { return cellEscaper.Replace(t.Markdown()) }

// HTML returns t for the inside of an HTML element.
func (t Text) HTML() string {
	return t.Format(func(code string) string { return "<code>" + html.EscapeString(Clip(code, longestSpan)) + "</code>" })
}
