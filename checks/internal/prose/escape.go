package prose

import (
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"
)

// longestSpan bounds a code span, so that one name cannot fill a comment.
const longestSpan = 1000

// Hidden reports whether r moves the cursor, reorders text or cannot be seen.
func Hidden(r rune) bool {
	if r < utf8.RuneSelf {
		return r < ' ' || r == 0x7f
	}
	return unicode.In(r, unicode.Cc, unicode.Cf, unicode.Zl, unicode.Zp)
}

// Visible spells out the [Hidden] characters of text, and replaces invalid UTF-8.
func Visible(text string) string { return spellOut(text, "") }

// VisibleLines is [Visible] for a block, which keeps its line feeds and tabs.
func VisibleLines(text string) string { return spellOut(text, "\n\t") }

func spellOut(text, keep string) string {
	if utf8.ValidString(text) && !strings.ContainsFunc(text, Hidden) {
		return text
	}
	var b strings.Builder
	for _, r := range text {
		if Hidden(r) && !strings.ContainsRune(keep, r) {
			b.WriteString(strings.Trim(fmt.Sprintf("%+q", r), "'"))
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}

// Clip cuts text to at most limit bytes, between characters, and marks the cut.
func Clip(text string, limit int) string {
	const mark = "…"
	if len(text) <= limit {
		return text
	}
	if limit < len(mark) {
		return ""
	}
	end := limit - len(mark)
	for end > 0 && !utf8.RuneStart(text[end]) {
		end--
	}
	return text[:end] + mark
}

// longestRun bounds a run of backticks: GitHub's parser takes no delimiter
// longer than 80 for a code span, or 255 for a fence.
const longestRun = 32

// Delimit returns text with a run of backticks, at least shortest long, that
// nothing in it can close. It breaks up runs that no delimiter could outdo.
func Delimit(text string, shortest int) (safe, delimiter string) {
	run := strings.Repeat("`", longestRun)
	safe = strings.ReplaceAll(text, run, run[1:]+`\x60`)
	delimiter = strings.Repeat("`", shortest)
	for strings.Contains(safe, delimiter) {
		delimiter += "`"
	}
	return safe, delimiter
}

// endsAddress matches the bytes that could end a link's address in Markdown.
var endsAddress = regexp.MustCompile(`[^\w:/?#@!$&*+,;=.~%\[\]-]`)

func markdownLink(words, address string) string {
	return "[" + words + "](" + endsAddress.ReplaceAllStringFunc(address, url.PathEscape) + ")"
}

func codeSpan(text string) string {
	text, delimiter := Delimit(Clip(text, longestSpan), 1)
	// A parser strips one space from each end, unless there is nothing else.
	if strings.Trim(text, " ") != "" && strings.Trim(text, "` ") != text {
		text = " " + text + " "
	}
	return delimiter + text + delimiter
}
