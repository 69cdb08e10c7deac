// Package fielddiff writes changed fields and manifests as the lines of a diff.
//
// Every line starts with "+ ", "- ", "! " or two spaces.
package fielddiff

import (
	"bytes"
	"cmp"
	"encoding/json"
	"regexp"
	"strings"
	"sync"

	"go.yaml.in/yaml/v3"
	kjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/preflux/preflux/checks/internal/prose"
	"github.com/preflux/preflux/kube"
)

// contextLines is the number of unchanged lines shown around a change within a value.
const contextLines = 3

var (
	unescape   = strings.NewReplacer("~1", "/", "~0", "~")
	simpleName = regexp.MustCompile(`^[\w*-]+$`)
)

// Path turns a JSON pointer into the form that people write, as in
// spec.containers[0].image. Any other text is returned as it is.
func Path(pointer string) string {
	rest, isPointer := strings.CutPrefix(pointer, "/")
	if !isPointer {
		return pointer
	}
	var b strings.Builder
	for name := range strings.SplitSeq(rest, "/") {
		name = unescape.Replace(name)
		switch {
		case !simpleName.MatchString(name) || strings.Trim(name, "0123456789") == "":
			b.WriteString("[" + name + "]")
		case b.Len() > 0:
			b.WriteString("." + name)
		default:
			b.WriteString(name)
		}
	}
	return b.String()
}

// A Memo keeps the diffs that it has made, for all forms of a report and all its clusters. It is safe for concurrent use.
type Memo struct{ fields sync.Map }

// Fields is [Field] for each field.
func (m *Memo) Fields(fields []kube.Field) []string {
	type key struct {
		path, name, before, after string
		volatile                  bool
	}
	diffs := make([]string, len(fields))
	for i, f := range fields {
		diff, _ := m.fields.LoadOrStore(key{f.Path, f.Name, string(f.Before), string(f.After), f.Volatile}, sync.OnceValue(func() string { return Field(f) }))
		diffs[i] = diff.(func() string)()
	}
	return diffs
}

// Change shows what a change does to its object, a field or a whole manifest at a time.
func (m *Memo) Change(c kube.Change) []string {
	switch {
	case len(c.Summary) > 0:
		return []string{notes(c.Summary)}
	case len(c.Fields) > 0:
		return m.Fields(c.Fields)
	case len(c.Edits) > 0:
		return m.Fields(c.Edits)
	}
	if lines, isBlock := valueLines(c.Manifest); isBlock {
		return []string{strings.Join(appendMarked(nil, "+ ", lines), "\n")}
	}
	return nil
}

// Field shows a field before and after. A value of several lines is compared
// line by line, and a long line word by word.
func Field(f kube.Field) string {
	path := strings.ReplaceAll(cmp.Or(f.Name, Path(f.Path)), "\n", `\n`) + ":"
	before, beforeIsBlock := valueLines(f.Before)
	after, afterIsBlock := valueLines(f.After)
	if lacksLastBreak(before) && lacksLastBreak(after) {
		before, after = before[:len(before)-1], after[:len(after)-1]
	}
	var lines []string
	switch {
	case f.Volatile:
		return "  " + path + " *** # the chart makes this anew on every render"
	case f.Before != nil && bytes.Equal(f.Before, f.After):
		return "! " + path + " " + strings.Join(after[:min(len(after), 1)], "") + " # the hidden part changes"
	case !beforeIsBlock && !afterIsBlock && !bothLong(before, after):
		lines = appendMarked(appendMarked(nil, "- "+path+" ", before), "+ "+path+" ", after)
	case f.Before == nil:
		lines = appendMarked([]string{"+ " + path}, "+   ", after)
	case f.After == nil:
		lines = appendMarked([]string{"- " + path}, "-   ", before)
	default:
		lines = appendCompared([]string{"  " + path}, before, after)
	}
	return strings.Join(lines, "\n")
}

const noLastBreak = `\ no line break at the end`

func lacksLastBreak(lines []string) bool { return len(lines) > 1 && lines[len(lines)-1] == noLastBreak }

// notes shows lines that describe a change, and are no part of it.
func notes(summary []string) string {
	return strings.Join(appendMarked(nil, "  ", strings.Split(strings.Join(summary, "\n"), "\n")), "\n")
}

func appendMarked(lines []string, mark string, more []string) []string {
	for _, line := range more {
		lines = append(lines, mark+line)
	}
	return lines
}

func appendCompared(lines, before, after []string) []string {
	const gap = "    …"
	end := 0
	keepUpTo := func(next int) {
		for ; end < next; end++ {
			lines = append(lines, "    "+prose.Clip(before[end], longLine))
		}
	}
	for _, h := range hunksOf(before, after, contextLines) {
		if h.Start > end {
			lines, end = append(lines, gap), h.Start
		}
		for _, e := range h.edits {
			keepUpTo(e.Start)
			if removed, added := before[e.Start:e.End], after[e.ReplStart:e.ReplEnd]; bothLong(removed, added) {
				for i := range removed {
					lines = appendChangedWords(lines, removed[i], added[i])
				}
			} else {
				lines = appendMarked(appendMarked(lines, "-   ", removed), "+   ", added)
			}
			end = e.End
		}
		keepUpTo(h.End)
	}
	if end < len(before) {
		lines = append(lines, gap)
	}
	return lines
}

// valueLines writes a JSON value as YAML, but text of several lines as it is.
// A block is a value that cannot follow its path on one line.
func valueLines(raw json.RawMessage) (lines []string, isBlock bool) {
	if raw == nil {
		return nil, false
	}
	var value any
	if kjson.Unmarshal(raw, &value) != nil {
		return strings.Split(string(raw), "\n"), true
	}
	switch value := value.(type) {
	case string:
		if value == "***" {
			return []string{value}, false
		}
		if body, ended := strings.CutSuffix(value, "\n"); ended {
			return strings.Split(body, "\n"), true
		}
		if strings.Contains(value, "\n") {
			return append(strings.Split(value, "\n"), noLastBreak), true
		}
	case map[string]any:
		isBlock = len(value) > 0
	case []any:
		isBlock = len(value) > 0
	default: // a number, a boolean or null
		return []string{string(bytes.TrimSpace(raw))}, false
	}
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	if encoder.Encode(value) != nil || encoder.Close() != nil {
		return strings.Split(string(raw), "\n"), true
	}
	lines = strings.Split(strings.TrimSuffix(out.String(), "\n"), "\n")
	return lines, isBlock || len(lines) > 1
}
