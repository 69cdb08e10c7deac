package build

import (
	"bytes"
	"io/fs"
	"slices"
	"strings"

	"github.com/preflux/preflux/kube/internal/diff"
	"github.com/preflux/preflux/kube/internal/plan/result"
	"github.com/preflux/preflux/kube/internal/render/locate"
	"github.com/preflux/preflux/kube/internal/secrecy/mask"
)

// Place returns where a manifest, which may be nil, or a field of it is written in the repository.
// For a field, that is the line on which the change gives it its value, be that in a patch.
func (b *Build) Place(m *Manifest, field string) result.Place {
	if b == nil || m == nil {
		return result.Place{}
	}
	own := b.place(m.File, func(data []byte) int { return locate.Line(data, m.Real.GetKind(), m.Real.GetName(), field) })
	if field == "" {
		return own
	}
	values, ownEdits := m.ValuesAt(field), b.edits(m.File)
	own.Edited = slices.ContainsFunc(ownEdits, func(e locate.Edit) bool { return e.Line == own.Line })
	if own.Edited && slices.ContainsFunc(ownEdits, func(e locate.Edit) bool { return m.fit(e, values) > 0 }) {
		return own
	}
	if edit := b.PlaceOfEdit(m, values); edit.Edited {
		return edit
	}
	return own
}

// PlaceOfEdit returns the line that the change writes, and that most likely gives a manifest one of some values. It may be none.
func (b *Build) PlaceOfEdit(m *Manifest, values []locate.Value) (place result.Place) {
	if b == nil || m == nil || len(values) == 0 {
		return place
	}
	best := 0
	for _, file := range slices.Concat([]string{m.File}, m.Inputs, b.Reads) {
		for _, e := range b.edits(file) {
			if fit := m.fit(e, values); fit > best {
				best, place = fit, result.At(b.Origin.InRepo(file), e.Line)
			}
		}
	}
	place.Edited = best > 0
	return place
}

// PlaceOfText returns where a text first stands in a manifest's file.
func (b *Build) PlaceOfText(m *Manifest, text string) result.Place {
	if b == nil || m == nil {
		return result.Place{}
	}
	return b.place(m.File, func(data []byte) int { return locate.Text(data, text) })
}

// Spells reports whether a word stands in a manifest's own file, or on a line that the change writes in a patch of that name.
func (b *Build) Spells(m *Manifest, word string) bool {
	data, _ := fs.ReadFile(b.Origin.Files, m.File) // An object without a file has no word.
	return bytes.Contains(data, []byte(word)) || slices.ContainsFunc(b.Reads, func(file string) bool {
		return slices.ContainsFunc(b.edits(file), func(e locate.Edit) bool {
			return e.Names(m.StandIn.GetKind(), m.StandIn.GetName()) && strings.Contains(e.Text, word)
		})
	})
}

func (b *Build) place(file string, line func(data []byte) int) result.Place {
	if b.Origin.InRepo(file) == "" {
		return result.Place{}
	}
	data, _ := fs.ReadFile(b.Origin.Files, file) // Without the text, the line is the first.
	return result.At(b.Origin.InRepo(file), line(data))
}

func (b *Build) edits(file string) []locate.Edit {
	if b.Origin.Edits == nil {
		return nil
	}
	return b.Origin.Edits(file)
}

func (m *Manifest) fit(e locate.Edit, values []locate.Value) int {
	return e.Fit(m.StandIn.GetKind(), m.StandIn.GetName(), values)
}

// ValuesAt returns the values at or under a field, given as a JSON pointer or as the server writes it.
// They are the stand-in's, so that no secret decides which line is pointed at.
func (m *Manifest) ValuesAt(field string) (values []locate.Value) {
	path := mask.FieldPath(field)
	if strings.HasPrefix(field, "/") {
		path, _ = diff.Resolve(m.StandIn.Object, field)
	}
	root, found := path.Get(m.StandIn.Object)
	if !found || len(path) == 0 {
		return nil
	}
	diff.Walk(root, func(below diff.Path, leaf any) {
		whole := slices.Concat(path, below)
		values = append(values, locate.Value{Key: whole[len(whole)-1].Key, Value: leaf})
	})
	return values
}
