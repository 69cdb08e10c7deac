package layout

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/preflux/preflux/checks/internal/prose"
	"github.com/preflux/preflux/checks/internal/result"
	"github.com/preflux/preflux/kube"
)

// A section is one fold of changes.
type section struct {
	title prose.Text
	// notes come first: what Helm does, and the labels that change throughout.
	notes   []prose.Text
	entries []entry
}

// An entry is a diff with the changes that have it. Only updates share one.
type entry struct {
	changes []shared[change]
	diff    string
}

// alike is the least number of objects whose equal diffs are shown once.
const alike = 3

// sectionsByOwner has a section for each owner, after one for the updates
// that several owners have in common, as when a shared base is edited.
func (d *digest) sectionsByOwner(changes []shared[change]) []section {
	var common []shared[change]
	byOwner := map[string][]shared[change]{}
	for _, group := range result.Group(changes, updateKey) {
		widespread := len(group) >= alike && updateKey(group[0]) != "" &&
			slices.ContainsFunc(group, func(c shared[change]) bool { return c.item.owner != group[0].item.owner })
		for _, c := range group {
			if widespread {
				common = append(common, c)
			} else {
				byOwner[c.item.owner] = append(byOwner[c.item.owner], c)
			}
		}
	}
	sections := sectionOf(prose.Say("Changes that several owners share"), common)

	releases := map[string][]prose.Text{}
	for _, o := range d.owners {
		if o.item.Release != "" && o.item.Outcome != kube.Failed && o.item.Outcome != kube.Blocked {
			releases[o.item.ID] = append(releases[o.item.ID], d.releaseNote(o))
			if _, listed := byOwner[o.item.ID]; !listed {
				byOwner[o.item.ID] = nil // its hooks run, although no object of its own is shown
			}
		}
	}
	for _, id := range slices.Sorted(maps.Keys(byOwner)) {
		own := byOwner[id]
		slices.SortStableFunc(own, func(a, b shared[change]) int { return strings.Compare(a.item.object, b.item.object) })
		s := newSection(prose.Say("Changes in {}", prose.Object(id)), own)
		s.notes = slices.Concat(releases[id], s.notes)
		sections = append(sections, s)
	}
	return sections
}

// updateKey is equal for updates that do the same, and empty for other changes.
func updateKey(c shared[change]) string {
	if c.item.action != kube.Update || c.item.diff == "" {
		return ""
	}
	return c.item.labels + "\x00" + c.item.diff
}

func (d *digest) releaseNote(o shared[kube.Owner]) prose.Text {
	note := prose.Say("Helm{}: {}.", d.where(o.clusters), prose.Foreign(o.item.Release))
	if len(o.item.Hooks) == 0 {
		return note
	}
	hooks := make([]prose.Text, len(o.item.Hooks))
	for i, hook := range o.item.Hooks {
		hooks[i] = prose.Code(hook)
	}
	return note.Then("It runs the {} {}.", prose.Pick(len(hooks), "hook", "hooks"), prose.And(hooks))
}

// sectionOf returns a section, or none if there are no changes.
func sectionOf(title prose.Text, changes []shared[change]) []section {
	if len(changes) == 0 {
		return nil
	}
	return []section{newSection(title, changes)}
}

func newSection(title prose.Text, changes []shared[change]) section {
	s := section{title: title}
	if len(changes) > 0 {
		s.title = prose.Say("{}: {}", title, byAction(changes))
	}
	changes, s.notes = foldLabels(changes)

	alone := 0
	key := func(c shared[change]) string {
		if key := updateKey(c); key != "" {
			return key
		}
		alone++
		return strconv.Itoa(alone)
	}
	for _, group := range result.Group(changes, key) {
		if len(group) >= alike {
			s.entries = append(s.entries, entry{group, group[0].item.diff})
			continue
		}
		for _, c := range group {
			s.entries = append(s.entries, entry{[]shared[change]{c}, c.item.diff})
		}
	}
	return s
}

// foldLabels tells of chart labels that change alike on several objects in one
// line, and drops the objects on which nothing else changes. Other such labels join their diffs.
func foldLabels(changes []shared[change]) (rest []shared[change], notes []prose.Text) {
	sharing := map[string]int{}
	for _, group := range result.Group(changes, func(c shared[change]) string { return c.item.labels }) {
		labels := group[0].item.labels
		sharing[labels] = len(group)
		if labels == "" || len(group) == 1 {
			continue
		}
		note := prose.Say("Labels change on {}: {}.", prose.Count(len(group), "object"), group[0].item.labelLine)
		if only := len(slices.DeleteFunc(group, func(c shared[change]) bool { return !c.item.onlyLabels() })); only > 0 {
			note = note.Then("On {} of them, nothing else does.", only)
		}
		notes = append(notes, note)
	}
	for _, c := range changes {
		folded := c.item.labels != "" && sharing[c.item.labels] > 1
		if folded && c.item.onlyLabels() {
			continue
		}
		if !folded {
			c.item.diff = strings.Trim(c.item.labels+"\n"+c.item.diff, "\n")
		}
		c.item.labels = ""
		rest = append(rest, c)
	}
	return rest, notes
}

func (c change) onlyLabels() bool { return c.action == kube.Update && c.diff == "" }

// byAction counts changes, as in "1 to create, 2 to update".
func byAction(changes []shared[change]) prose.Text {
	counts := map[kube.Action]int{}
	for _, c := range changes {
		counts[c.item.action]++
	}
	var parts []prose.Text
	for _, action := range []kube.Action{kube.Create, kube.Update, kube.Recreate, kube.Delete, kube.Adopt} {
		if counts[action] > 0 {
			parts = append(parts, prose.Say("{} to {}", counts[action], prose.Words(action)))
		}
	}
	return prose.Join(parts, ", ")
}

// byKind counts changes by the kinds of their objects, the commonest first.
func byKind(changes []shared[change]) prose.Text {
	kindOf := func(c shared[change]) string {
		kind, _, _ := strings.Cut(c.item.object, "/")
		return kind
	}
	groups := result.Group(changes, kindOf)
	slices.SortStableFunc(groups, func(a, b []shared[change]) int { return len(b) - len(a) })
	const kindsNamed = 8
	var parts []prose.Text
	left := len(changes)
	for _, group := range groups[:min(len(groups), kindsNamed)] {
		parts = append(parts, prose.Say("{} × {}", len(group), kindOf(group[0])))
		left -= len(group)
	}
	if left > 0 {
		parts = append(parts, prose.Say("{} of other kinds", left))
	}
	return prose.And(parts)
}
