// Package scenario is the history of a Flux repository and of what people did to its cluster, up to
// one pull request. A scenario that has been played under real controllers becomes a recorded case.
package scenario

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/tools/txtar"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"
)

// A Scenario has at least two revisions. The last is the pull request, and the one before it the base.
type Scenario struct {
	// Comment is a case's description and header.
	Comment   string
	Revisions []Revision
}

// A Revision is one state of the branch that Flux follows.
type Revision struct {
	// Edits are made by hand, just before the revision is merged.
	Edits []Edit
	Files Files
}

// Files is a whole tree, by path.
type Files = map[string]string

// An Edit is one write by hand. Exactly one of its objects is set.
type Edit struct {
	// Manager is the field manager, such as kubectl-edit.
	Manager string                     `json:"manager,omitempty"`
	Create  *unstructured.Unstructured `json:"create,omitempty"`
	// Apply is applied server-side, and Patch is a merge patch.
	Apply  *unstructured.Unstructured `json:"apply,omitempty"`
	Patch  *unstructured.Unstructured `json:"patch,omitempty"`
	Delete *unstructured.Unstructured `json:"delete,omitempty"`
	// MayFail lets the scenario go on if the server refuses the edit.
	MayFail bool `json:"mayFail,omitempty"`
}

// Object returns the object that the edit writes.
func (e Edit) Object() *unstructured.Unstructured {
	return cmp.Or(e.Create, e.Apply, e.Patch, e.Delete)
}

// Head returns the index of the pull request's revision.
func (s *Scenario) Head() int { return len(s.Revisions) - 1 }

// HasHistory reports whether the scenario says more of the cluster's past than its base.
func (s *Scenario) HasHistory() bool {
	return len(s.Revisions) > 2 || slices.ContainsFunc(s.Revisions, func(r Revision) bool { return len(r.Edits) > 0 })
}

// Has reports whether a condition holds for the text of any file in any revision.
func (s *Scenario) Has(holds func(text string) bool) bool {
	return slices.ContainsFunc(s.Revisions, func(r Revision) bool { return slices.ContainsFunc(slices.Collect(maps.Values(r.Files)), holds) })
}

// parts names where an archive keeps a revision. Each is written as a change to the base.
type parts struct{ folder, removed, edits string }

func partsOf(revision, count int) parts {
	switch revision {
	case count - 1:
		return parts{"head/", "removed", "kubectl/head.yaml"}
	case count - 2:
		return parts{"base/", "", "kubectl/base.yaml"}
	}
	number := strconv.Itoa(revision + 1)
	return parts{"earlier/" + number + "/", "earlier/" + number + ".removed", "kubectl/" + number + ".yaml"}
}

// Parse reads the scenario in a case's archive, and ignores what was recorded.
func Parse(archive *txtar.Archive) (*Scenario, error) {
	left, earlier := Files{}, 0
	for _, file := range archive.Files {
		left[file.Name] = string(file.Data)
		var number int
		if _, err := fmt.Sscanf(strings.Replace(file.Name, "kubectl/", "earlier/", 1), "earlier/%d", &number); err == nil {
			earlier = max(earlier, number)
		}
	}
	s := &Scenario{Comment: string(archive.Comment), Revisions: make([]Revision, earlier+2)}
	base := take(left, "base/")
	for i := range s.Revisions {
		names, revision := partsOf(i, len(s.Revisions)), &s.Revisions[i]
		revision.Files = maps.Clone(base)
		for _, removed := range strings.Fields(left[names.removed]) {
			delete(revision.Files, removed)
			take(revision.Files, strings.TrimSuffix(removed, "/")+"/")
		}
		maps.Copy(revision.Files, take(left, names.folder))
		if err := yaml.UnmarshalStrict([]byte(left[names.edits]), &revision.Edits); err != nil {
			return nil, fmt.Errorf("%s: %w", names.edits, err)
		}
		if slices.ContainsFunc(revision.Edits, func(e Edit) bool { return e.Object() == nil }) {
			return nil, fmt.Errorf("%s: each edit needs one of create, apply, patch and delete", names.edits)
		}
		delete(left, names.removed)
		delete(left, names.edits)
	}
	for name := range left {
		if name != "live.jsonl" && name != "truth.json" {
			return nil, fmt.Errorf("a case has no part %q: docs/testing.md lists the parts", name)
		}
	}
	return s, nil
}

// take removes the files of a folder, and returns them by their paths within it.
func take(files Files, folder string) Files {
	taken := Files{}
	for name, text := range files {
		if path, ok := strings.CutPrefix(name, folder); ok {
			taken[path] = text
			delete(files, name)
		}
	}
	return taken
}

// Archive returns the scenario in the form that Parse reads.
func (s *Scenario) Archive() (*txtar.Archive, error) {
	archive := &txtar.Archive{Comment: []byte(s.Comment)}
	add := func(name, text string) {
		archive.Files = append(archive.Files, txtar.File{Name: name, Data: []byte(text)})
	}
	base := s.Revisions[s.Head()-1].Files
	for i, revision := range s.Revisions {
		names := partsOf(i, len(s.Revisions))
		// An earlier revision always has this part, so that it counts even if it equals the base.
		if len(revision.Edits) > 0 || i < s.Head()-1 {
			text, err := yaml.Marshal(append([]Edit{}, revision.Edits...))
			if err != nil {
				return nil, err
			}
			add(names.edits, string(text))
		}
		for _, path := range slices.Sorted(maps.Keys(revision.Files)) {
			if old, ok := base[path]; i == s.Head()-1 || !ok || old != revision.Files[path] {
				add(names.folder+path, revision.Files[path])
			}
		}
		removed := slices.DeleteFunc(slices.Sorted(maps.Keys(base)), func(path string) bool {
			_, kept := revision.Files[path]
			return kept
		})
		if len(removed) > 0 {
			add(names.removed, strings.Join(removed, "\n")+"\n")
		}
	}
	return archive, nil
}
