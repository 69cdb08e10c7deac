package crd

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// The bounds of a summary.
const (
	maxLines      = 12
	maxNames      = 6
	maxNameLength = 100
)

// Summary tells in a few lines how a definition changes, the versions first. Before may be nil.
func Summary(before, after *unstructured.Unstructured) []string {
	was, is := outlineOf(before), outlineOf(after)
	s := &summary{}
	s.versions(was, is)
	for _, name := range slices.Sorted(maps.Keys(is.versions)) {
		if old, ok := was.versions[name]; ok {
			s.fields(name, old, is.versions[name])
		}
	}
	if before != nil {
		s.list("changes", differing(was.spec, is.spec))
	}
	if s.reworded > 0 {
		s.lines = append(s.lines, "rewords "+count(s.reworded, "description"))
	}
	if len(s.lines) > maxLines {
		return append(s.lines[:maxLines-1], "and "+count(len(s.lines)-maxLines+1, "more line"))
	}
	return s.lines
}

type summary struct {
	lines    []string
	reworded int
}

func (s *summary) versions(was, is outline) {
	var added, removed, started, stopped, deprecated []string
	for name := range was.versions {
		if _, ok := is.versions[name]; !ok {
			removed = append(removed, name)
		}
	}
	for name, v := range is.versions {
		switch old, ok := was.versions[name]; {
		case !ok:
			added = append(added, fmt.Sprintf("%s (%s)", name, count(len(v.nodes)-1, "field")))
		case old.served && !v.served:
			stopped = append(stopped, name)
		case v.served && !old.served:
			started = append(started, name)
		case v.deprecated && !old.deprecated:
			deprecated = append(deprecated, name)
		}
	}
	s.list("removes version", removed)
	s.list("stops serving", stopped)
	s.list("adds version", added)
	s.list("starts serving", started)
	s.list("deprecates", deprecated)
	if was.storage != "" && was.storage != is.storage {
		s.lines = append(s.lines, fmt.Sprintf("stores %s in place of %s", shorten(is.storage), shorten(was.storage)))
	}
}

func (s *summary) fields(name string, was, is version) {
	var changed []string
	for path, n := range is.nodes {
		old, ok := was.nodes[path]
		if !ok {
			continue
		}
		if keywords := differing(old.keywords, n.keywords); len(keywords) > 0 {
			changed = append(changed, fmt.Sprintf("%s (%s)", cmp.Or(path, "the root"), strings.Join(keywords, ", ")))
		}
		if old.description != n.description {
			s.reworded++
		}
	}
	name = shorten(name)
	s.list(name+" removes", was.beyond(is))
	s.list(name+" adds", is.beyond(was))
	s.list(name+" changes", changed)
	s.list(name+" changes its", differing(was.settings, is.settings))
}

// list adds a line for the names, if there are any.
func (s *summary) list(lead string, names []string) {
	if len(names) == 0 {
		return
	}
	slices.Sort(names)
	shown := names[:min(len(names), maxNames)]
	for i, name := range shown {
		shown[i] = shorten(name)
	}
	line := lead + " " + strings.Join(shown, ", ")
	if len(names) > len(shown) {
		line += fmt.Sprintf(" and %d more", len(names)-len(shown))
	}
	s.lines = append(s.lines, line)
}

// shorten keeps the end of a long name, which is the telling part of a path.
func shorten(name string) string {
	if runes := []rune(name); len(runes) > maxNameLength {
		return "…" + string(runes[len(runes)-maxNameLength:])
	}
	return name
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}
