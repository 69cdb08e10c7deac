package diff

import (
	"cmp"
	"iter"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// A Step leads into a map by Key, or into a list.
type Step struct {
	Key string
	// InList steps have an Index and, if every item of the list has a name of its own, that Name.
	InList bool
	Index  int
	Name   string
}

// A Path leads from an object's root to a value.
type Path []Step

var (
	escape   = strings.NewReplacer("~", "~0", "/", "~1")
	unescape = strings.NewReplacer("~1", "/", "~0", "~")
)

// Keys returns the path through maps by these keys.
func Keys(keys ...string) Path {
	path := make(Path, len(keys))
	for i, key := range keys {
		path[i].Key = key
	}
	return path
}

// Resolve follows a JSON pointer through root. It reports whether the value exists.
func Resolve(root any, pointer string) (Path, bool) {
	var path Path
	for _, part := range strings.Split(pointer, "/")[1:] {
		switch parent := root.(type) {
		case map[string]any:
			key, ok := unescape.Replace(part), false
			if root, ok = parent[key]; !ok {
				return nil, false
			}
			path = append(path, Step{Key: key})
		case []any:
			i, err := strconv.Atoi(part)
			if err != nil || i < 0 || i >= len(parent) {
				return nil, false
			}
			root, path = parent[i], append(path, Steps(parent)[i])
		default:
			return nil, false
		}
	}
	return path, true
}

// Steps returns the step to each item of a list.
func Steps(list []any) []Step {
	steps := make([]Step, len(list))
	names := make(map[string]bool, len(list))
	for i, item := range list {
		fields, _ := item.(map[string]any)
		name, _ := fields["name"].(string)
		steps[i] = Step{InList: true, Index: i, Name: name}
		names[name] = true
	}
	if names[""] || len(names) < len(list) {
		for i := range steps {
			steps[i].Name = ""
		}
	}
	return steps
}

// To returns a new path that goes one step further.
func (p Path) To(step Step) Path { return append(slices.Clip(p), step) }

// Get returns the value at p. A named item is found by its name, wherever it stands.
func (p Path) Get(root any) (value any, ok bool) {
	for _, step := range p {
		if root, ok = step.Get(root); !ok {
			return nil, false
		}
	}
	return root, true
}

// Set replaces the value at p, which must exist.
func (p Path) Set(root, value any) {
	last := p[len(p)-1]
	switch parent, _ := p[:len(p)-1].Get(root); parent := parent.(type) {
	case map[string]any:
		parent[last.Key] = value
	case []any:
		parent[last.Index] = value
	}
}

// Get takes the step from parent.
func (s Step) Get(parent any) (value any, ok bool) {
	if !s.InList {
		fields, _ := parent.(map[string]any)
		value, ok = fields[s.Key]
		return value, ok
	}
	list, _ := parent.([]any)
	i := s.Index
	if s.Name != "" {
		i = slices.IndexFunc(list, func(item any) bool {
			fields, _ := item.(map[string]any)
			return fields["name"] == s.Name
		})
	}
	if i < 0 || i >= len(list) {
		return nil, false
	}
	return list[i], true
}

// Each yields the values that these map keys lead to. It passes through every item of each list on the way, the last one included.
func Each(root any, keys ...string) iter.Seq2[Path, any] {
	return func(yield func(Path, any) bool) { each(nil, root, keys, yield) }
}

func each(path Path, value any, keys []string, yield func(Path, any) bool) bool {
	if list, isList := value.([]any); isList {
		for i, step := range Steps(list) {
			if !each(path.To(step), list[i], keys, yield) {
				return false
			}
		}
		return true
	}
	if len(keys) == 0 {
		return yield(path, value)
	}
	step := Step{Key: keys[0]}
	child, _ := step.Get(value)
	return child == nil || each(path.To(step), child, keys[1:], yield)
}

// Under reports whether p begins with these map keys.
func (p Path) Under(keys ...string) bool { return p.Within(Keys(keys...)) }

// Within reports whether p is another path, or leads on from it.
func (p Path) Within(outer Path) bool {
	return len(p) >= len(outer) && slices.Equal(p[:len(outer)], outer)
}

// Pointer returns p as a JSON pointer.
func (p Path) Pointer() string {
	var b strings.Builder
	for _, step := range p {
		b.WriteByte('/')
		if step.InList {
			b.WriteString(strconv.Itoa(step.Index))
		} else {
			b.WriteString(escape.Replace(step.Key))
		}
	}
	return b.String()
}

// String returns p as the API server writes it: spec.containers[0].image.
func (p Path) String() string {
	var b strings.Builder
	for i, step := range p {
		switch {
		case step.InList:
			b.WriteString("[" + strconv.Itoa(step.Index) + "]")
		case i > 0:
			b.WriteString("." + step.Key)
		default:
			b.WriteString(step.Key)
		}
	}
	return b.String()
}

var plainKey = regexp.MustCompile(`^[\w*-]+$`)

// Named returns p as people write it: spec.containers[app].resources.limits[nvidia.com/gpu].
func (p Path) Named() string {
	var b strings.Builder
	for i, step := range p {
		switch {
		case step.InList:
			b.WriteString("[" + cmp.Or(step.Name, strconv.Itoa(step.Index)) + "]")
		case !plainKey.MatchString(step.Key):
			b.WriteString("[" + step.Key + "]")
		case i > 0:
			b.WriteString("." + step.Key)
		default:
			b.WriteString(step.Key)
		}
	}
	return b.String()
}
