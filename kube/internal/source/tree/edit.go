package tree

import (
	"slices"
	"strings"
)

// FromFiles returns the tree of the given files, by path. Their content must not change afterwards.
func FromFiles(files map[string][]byte) *Tree {
	entries := make(map[string]Entry, len(files))
	for name, data := range files {
		entries[Clean(name)] = NewFile(data)
	}
	return FromEntries(entries)
}

// FromEntries returns the tree of the given entries, by clean path.
// An entry gives way to those that lie under it.
func FromEntries(files map[string]Entry) *Tree {
	folders := map[string]map[string]Entry{}
	for name, e := range files {
		if dir, rest, nested := strings.Cut(name, "/"); nested {
			if folders[dir] == nil {
				folders[dir] = map[string]Entry{}
			}
			folders[dir][rest] = e
		}
	}
	var entries []Entry
	for name, e := range files {
		if name != "." && !strings.Contains(name, "/") && folders[name] == nil {
			e.Name = name
			entries = append(entries, e)
		}
	}
	for name, members := range folders {
		entries = append(entries, FromEntries(members).AsEntry(name))
	}
	return New(entries)
}

// With returns t with e in place of whatever is at a path, or in its way.
func (t *Tree) With(name string, e Entry) *Tree {
	name = Clean(name)
	if name == "." {
		return e.Tree
	}
	first, rest, nested := strings.Cut(name, "/")
	if nested {
		e = t.Sub(first).With(rest, e).AsEntry(first)
	}
	e.Name = first
	entries := slices.Clone(t.list())
	if i, found := t.search(first); found {
		entries[i] = e
	} else {
		entries = append(entries, e)
	}
	return New(entries)
}

// Map returns the folder of what edit makes of each of t's own members, or t
// itself if that is the same. An edit keeps the member's name, or drops it by returning false.
func (t *Tree) Map(edit func(Entry) (Entry, bool)) *Tree {
	entries := make([]Entry, 0, len(t.list()))
	same := true
	for _, old := range t.list() {
		e, keep := edit(old)
		if keep {
			entries = append(entries, e)
		}
		same = same && keep && e.equal(old)
	}
	if same {
		return t
	}
	return New(entries)
}

func (e Entry) equal(other Entry) bool { return e.ID == other.ID && e.Kind == other.Kind }

// Changed returns the sorted paths of the files that differ, or that only one tree has.
func Changed(a, b *Tree) []string {
	names := appendChanged(nil, "", a, b)
	slices.Sort(names)
	return names
}

func appendChanged(names []string, prefix string, a, b *Tree) []string {
	left, right := a.list(), b.list()
	for len(left) > 0 || len(right) > 0 {
		var x, y Entry
		switch {
		case len(right) == 0 || len(left) > 0 && left[0].Name < right[0].Name:
			x, left = left[0], left[1:]
			y = empty.AsEntry(x.Name)
		case len(left) == 0 || right[0].Name < left[0].Name:
			y, right = right[0], right[1:]
			x = empty.AsEntry(y.Name)
		default:
			x, y, left, right = left[0], right[0], left[1:], right[1:]
		}
		if x.equal(y) {
			continue
		}
		if x.Kind != Folder || y.Kind != Folder {
			names = append(names, prefix+x.Name)
		}
		names = appendChanged(names, prefix+x.Name+"/", x.Tree, y.Tree)
	}
	return names
}

// Overlay returns the files of both trees. Where both have a path, and it is not a folder in both, top wins.
func Overlay(bottom, top *Tree) *Tree {
	if bottom.Empty() {
		return top
	}
	entries := slices.Clone(bottom.entries)
	for _, e := range top.list() {
		i, found := bottom.search(e.Name)
		switch {
		case !found:
			entries = append(entries, e)
		case e.Kind == Folder:
			entries[i] = Overlay(entries[i].Tree, e.Tree).AsEntry(e.Name)
		default:
			entries[i] = e
		}
	}
	return New(entries)
}

// Rewrite returns the tree of what edit makes of each file and folder, or the
// first error. A folder is edited before its members, and kept even if none are left.
func (t *Tree) Rewrite(edit func(name string, e Entry) (_ Entry, keep bool, _ error)) (*Tree, error) {
	var err error
	var rewrite func(prefix string, t *Tree) *Tree
	rewrite = func(prefix string, t *Tree) *Tree {
		return t.Map(func(old Entry) (e Entry, keep bool) {
			if err != nil {
				return old, true
			}
			if e, keep, err = edit(prefix+old.Name, old); keep && e.Kind == Folder {
				e = rewrite(prefix+old.Name+"/", e.Tree).AsEntry(old.Name)
			}
			e.Name = old.Name
			return e, keep
		})
	}
	if t = rewrite("", t); err != nil {
		return nil, err
	}
	return t, nil
}
