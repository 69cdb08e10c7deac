// Package actions finds the actions of Go templates in text that may be run as one.
// A template can decide on a secret only in an action, so the text around them does not matter.
package actions

import (
	"regexp"
	"slices"
	"strings"
)

// A Set holds actions as they are written.
type Set map[string]bool

// Within reports whether each action is in one of the other sets.
func (s Set) Within(others ...Set) bool {
	for action := range s {
		if !slices.ContainsFunc(others, func(other Set) bool { return other[action] }) {
			return false
		}
	}
	return true
}

// pattern matches an action, in whose strings and comments the closing delimiter does not count, or else the rest of the text.
func pattern(open, end string) *regexp.Regexp {
	const part = `"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|` + "`[^`]*`|[^\"'`]"
	return regexp.MustCompile(`(?s)` + open + `(?:(?:- )?/\*.*?\*/(?: -)?` + end + `|(?:` + part + `)*?` + end + `|.*)`)
}

var (
	helmAction        = pattern(`\{\{`, `\}\}`)
	resourceSetAction = pattern(`<<`, `>>`)
)

// ResourceSet returns the actions in the strings and keys of a decoded value.
func ResourceSet(value any) Set {
	return find(value, func(text string) []string { return resourceSetAction.FindAllString(text, -1) })
}

// Helm returns the actions in the strings and keys of a decoded value that could get at a secret,
// were a chart to run them. That leaves out {{ .Release.Name }}, and the labels of an alert.
func Helm(value any) Set { return find(value, helmActions) }

// AllHelm is [Helm] with the harmless actions too.
func AllHelm(value any) Set {
	return find(value, func(text string) []string { return helmAction.FindAllString(text, -1) })
}

func helmActions(text string) []string {
	if !strings.Contains(text, "{{") {
		return nil
	}
	return slices.DeleteFunc(helmAction.FindAllString(text, -1), isHarmless)
}

// printed matches an action that only prints a field, a variable, a named template or a string, and captures the first or the last.
var printed = regexp.MustCompile(`^\{\{-?\s*(?:(\$?\w*(?:\.\w+)*)|(?:include|template) "[\w./-]+" [.$]|"([^"\\]*)"|` + "`([^`]*)`" +
	`)(?:\s*\|\s*(?:s?quote|toYaml|toJson|n?indent \d+|humanize\w*))*\s*-?\}\}$`)

var holdsValues = regexp.MustCompile(`^\$$|\b(Values|Subcharts|AsMap)\b`)

func isHarmless(action string) bool {
	match := printed.FindStringSubmatch(action)
	if match == nil || holdsValues.MatchString(match[1]) {
		return false
	}
	literal := match[2] + match[3] // What it prints may be run in turn.
	return len(helmActions(literal)) == 0 && !strings.HasSuffix(literal, "{") && (!strings.HasPrefix(literal, "{") || strings.HasPrefix(literal, "{{"))
}

func find(value any, in func(text string) []string) Set {
	found := Set{}
	for queue := []any{value}; len(queue) > 0; queue = queue[1:] {
		switch v := queue[0].(type) {
		case string:
			for _, action := range in(v) {
				found[action] = true
			}
		case []any:
			queue = append(queue, v...)
		case map[string]any:
			for key, child := range v {
				queue = append(queue, key, child)
			}
		}
	}
	return found
}
