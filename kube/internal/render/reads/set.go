// Package reads tells, without building, which files a Kustomization's build depends on.
package reads

import (
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/preflux/preflux/kube/internal/render/kustfile"
)

// A Set holds the paths whose content or absence can change a build. It may hold more, never less.
type Set struct {
	// files matter by their content, or by becoming a file or a folder.
	files map[string]bool
	// scanned is the folder, if any, that Flux searches for manifests.
	scanned string
	// closed are the folders that the search does not enter.
	closed map[string]bool
	remote bool
}

// Touches reports whether a change to these files can change the build. The set
// of either side of the change gives the full answer.
func (s Set) Touches(changed []string) bool { return slices.ContainsFunc(changed, s.touches) }

func (s Set) touches(name string) bool {
	found := s.scanned != "" && (kustfile.IsManifest(name) || kustfile.IsName(name))
	for ; ; name = parent(name) {
		found = found && !s.closed[name]
		if s.files[name] || found && name == s.scanned {
			return true
		}
		if name == "." {
			return false
		}
	}
}

// parent is [path.Dir] for a clean path, at a fraction of the cost.
func parent(name string) string {
	if dir, _ := path.Split(name); dir != "" {
		return strings.TrimSuffix(dir, "/")
	}
	return "."
}

// Paths returns the sorted paths, which may be absent. A folder that is searched
// for manifests ends in a slash; the root is "./".
func (s Set) Paths() []string {
	paths := slices.Collect(maps.Keys(s.files))
	if s.scanned != "" {
		paths = append(paths, s.scanned+"/")
	}
	slices.Sort(paths)
	return paths
}

// Remote reports whether the build also fetches something.
func (s Set) Remote() bool { return s.remote }
