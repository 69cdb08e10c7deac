package task

import "strings"

const maxReasonBytes = 500

// ParseCommand finds the first line of a comment that is a command. A line that
// is quoted or in a code block only speaks of one. Kind is empty if there is none.
func ParseCommand(body string) (kind Kind, reason string) {
	var fence string
	for line := range strings.FieldsFuncSeq(body, func(r rune) bool { return r == '\n' || r == '\r' }) {
		text := strings.TrimLeft(line, " ")
		words := strings.Fields(text)
		switch {
		case len(words) == 0, len(line)-len(text) > 3, text[0] == '\t':
		case fence != "":
			if len(words) == 1 && strings.HasPrefix(text, fence) && strings.Trim(words[0], fence[:1]) == "" {
				fence = ""
			}
		case strings.HasPrefix(text, "```"), strings.HasPrefix(text, "~~~"):
			fence = text[:len(text)-len(strings.TrimLeft(text, text[:1]))]
		case len(words) == 1 && words[0] == "/recheck":
			return Recheck, ""
		case len(words) >= 2 && words[0] == "/preflux" && words[1] == "override":
			reason = strings.Join(words[2:], " ")
			return Override, strings.ToValidUTF8(reason[:min(len(reason), maxReasonBytes)], "")
		}
	}
	return "", ""
}
