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
		case words[0] == "/recheck":
			return Recheck, ""
		case words[0] == "/preflux":
			return subcommand(words[1:])
		}
	}
	return "", ""
}

// subcommand reads what follows /preflux. A word that it does not know asks for help, and is the reason.
func subcommand(words []string) (kind Kind, reason string) {
	if len(words) == 0 {
		return Help, ""
	}
	switch kind := Kind(words[0]); kind {
	case Override:
		return kind, shorten(strings.Join(words[1:], " "))
	case Recheck, Accept, Help:
		return kind, ""
	default:
		return Help, shorten(words[0])
	}
}

func shorten(reason string) string {
	return strings.ToValidUTF8(reason[:min(len(reason), maxReasonBytes)], "")
}
