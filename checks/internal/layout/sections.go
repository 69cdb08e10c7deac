package layout

import (
	"maps"
	"slices"
	"strings"

	"github.com/preflux/preflux/checks/internal/prose"
	"github.com/preflux/preflux/checks/internal/result"
	"github.com/preflux/preflux/kube"
)

// A section is one fold of changes.
type section struct {
	title prose.Text
	// notes come first, and say what Helm does.
	notes   []prose.Text
	entries []entry
}

// sectionsByOwner has a section for what several owners have in common, as when
// a shared base or chart is edited, and then one for the rest of each owner.
func (d *digest) sectionsByOwner(changes []shared[change]) []section {
	const several = "" // It sorts before the id of any owner.
	byOwner := map[string]*section{}
	sectionFor := func(owners []string) *section {
		id := owners[0]
		if slices.ContainsFunc(owners, func(other string) bool { return other != id }) {
			id = several
		}
		if byOwner[id] == nil {
			byOwner[id] = &section{}
		}
		return byOwner[id]
	}
	for _, e := range entriesOf(changes) {
		var owners []string
		for _, c := range e.changes {
			owners = append(owners, c.item.owner)
		}
		s := sectionFor(owners)
		s.entries = append(s.entries, e)
	}
	for _, group := range d.releases() {
		var owners []string
		for _, o := range group {
			owners = append(owners, o.item.ID)
		}
		s := sectionFor(owners)
		s.notes = append(s.notes, d.releaseNote(group[0], owners))
	}

	var sections []section
	for _, id := range slices.Sorted(maps.Keys(byOwner)) {
		title := prose.Say("Changes in {}", prose.Object(id))
		if len(byOwner[id].entries) == 0 {
			title = prose.Say("What Helm does for {}", prose.Object(id))
		}
		if id == several {
			title = prose.Say("Changes in several places")
		}
		sections = append(sections, byOwner[id].titled(title))
	}
	return sections
}

// releases groups the HelmReleases with which Helm does the same. Hooks have names of their own, and keep a release apart.
func (d *digest) releases() [][]shared[kube.Owner] {
	acting := slices.DeleteFunc(slices.Clone(d.owners), func(o shared[kube.Owner]) bool {
		return o.item.Release == "" || o.item.Outcome == kube.Failed || o.item.Outcome == kube.Blocked
	})
	return result.Group(acting, func(o shared[kube.Owner]) string {
		return strings.Join(slices.Concat([]string{o.item.Release}, o.item.Hooks, o.clusters), "\x00")
	})
}

func (d *digest) releaseNote(o shared[kube.Owner], owners []string) prose.Text {
	note := prose.Say("Helm{}: {}.", d.where(o.clusters), prose.Foreign(o.item.Release))
	if len(owners) > 1 {
		note = prose.Say("Helm{}, for {}: {}.", d.where(o.clusters), prose.Count(len(owners), "release"), prose.Foreign(o.item.Release))
	}
	if n := len(o.item.Hooks); n > 0 {
		note = note.Then("It runs the {} {}.", prose.Pick(n, "hook", "hooks"), prose.ListUpTo(o.item.Hooks, n))
	}
	return note
}

// sectionOf returns a section, or none if there are no changes.
func sectionOf(title prose.Text, changes []shared[change]) []section {
	if len(changes) == 0 {
		return nil
	}
	return []section{section{entries: entriesOf(changes)}.titled(title)}
}

// titled gives a section a title that counts its objects, as in "…: 1 to create, 2 to update".
func (s section) titled(title prose.Text) section {
	counts := map[kube.Action]int{}
	seen := map[*shared[change]]bool{}
	for _, e := range s.entries {
		for _, c := range e.changes {
			if !seen[c] {
				seen[c] = true
				counts[c.item.action]++
			}
		}
	}
	var parts []prose.Text
	for _, action := range result.Actions {
		if counts[action] > 0 {
			parts = append(parts, prose.Say("{} to {}", counts[action], prose.Words(action)))
		}
	}
	if s.title = title; len(parts) > 0 {
		s.title = prose.Say("{}: {}", title, prose.Join(parts, ", "))
	}
	return s
}
