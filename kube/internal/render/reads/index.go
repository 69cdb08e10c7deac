package reads

import (
	"context"
	"crypto/sha256"
	"maps"
	"slices"
	"strings"

	"github.com/preflux/preflux/kube/internal/memo"
	"github.com/preflux/preflux/kube/internal/render/anchors"
	"github.com/preflux/preflux/kube/internal/render/kustfile"
	"github.com/preflux/preflux/kube/internal/source/tree"
)

// The bytes that each of an index's caches may take, and what an entry takes beside its text.
const (
	cacheSize   = 64 << 20
	entryWeight = 128
)

// An Index computes sets, and remembers them by the content that they came from.
// It is safe for concurrent use.
type Index struct {
	sets *memo.Cache[setKey, *known]
	refs *memo.Cache[string, []kustfile.Ref] // by the id of a kustomization file
}

type setKey struct {
	path, components string
	id               string // of path
	// outside sums up the content, outside path, that ruled out the sets under shorter keys.
	outside [sha256.Size]byte
}

// A known set holds for every tree that has these ids at these paths.
type known struct {
	set        Set
	paths, ids []string
}

// NewIndex returns an empty index.
func NewIndex() *Index {
	return &Index{sets: memo.NewCache[setKey, *known](cacheSize), refs: memo.NewCache[string, []kustfile.Ref](cacheSize)}
}

// Sweep drops what has not been used since the sweep before.
func (x *Index) Sweep() {
	x.sets.Sweep()
	x.refs.Sweep()
}

// Of returns what the build of a Kustomization with this spec.path and spec.components reads.
func (x *Index) Of(files *tree.Tree, path string, components []string) Set {
	path = tree.Clean(path)
	key := setKey{path: path, components: strings.Join(components, "\x00"), id: files.ID(path)}
	for {
		k, ok := x.sets.Get(key)
		if !ok {
			break
		}
		if k.holds(files) {
			return k.set
		}
		seen := slices.Clone(key.outside[:])
		for _, name := range k.paths {
			seen = append(append(seen, files.ID(name)...), 0)
		}
		key.outside = sha256.Sum256(seen)
	}

	w := newWalk(x, files)
	w.top(path, components)
	if w.unreadable {
		w.set.files["."] = true
		return w.set
	}
	k := &known{set: w.set, paths: outermost(w.examined, path)}
	weight := entryWeight * (4 + len(k.paths) + len(w.set.closed))
	for _, name := range k.paths {
		k.ids = append(k.ids, files.ID(name))
	}
	for name := range w.set.files {
		weight += entryWeight + len(name)
	}
	x.sets.Add(key, k, int64(weight))
	return w.set
}

func (k *known) holds(files *tree.Tree) bool {
	for i, name := range k.paths {
		if files.ID(name) != k.ids[i] {
			return false
		}
	}
	return true
}

// outermost returns the paths that lie neither in top nor in each other.
func outermost(paths map[string]bool, top string) []string {
	paths[top] = true
	return slices.DeleteFunc(slices.Sorted(maps.Keys(paths)), func(name string) bool {
		for above := name; above != "."; {
			if above = parent(above); paths[above] {
				return true
			}
		}
		return name == top
	})
}

// ReadAhead parses a tree's kustomization files until ctx ends, so that [Index.Of] finds them done.
func (x *Index) ReadAhead(ctx context.Context, files *tree.Tree) {
	const batch, usualSize = 64, 64 << 10
	var found []tree.Entry
	for _, e := range files.Files() {
		if e.Kind == tree.File && kustfile.IsName(e.Name) && e.Size <= usualSize {
			found = append(found, e)
		}
	}
	for some := range slices.Chunk(found, batch) {
		contents, err := tree.ReadAll(some)
		if err != nil || ctx.Err() != nil {
			return
		}
		for id, data := range contents {
			_, _ = x.parse(id, data) // Of meets the error again.
		}
	}
}

// refsOf returns what a kustomization file refers to. A broken one refers to
// nothing, since the build fails until that file changes.
func (x *Index) refsOf(file tree.Entry) ([]kustfile.Ref, error) {
	if refs, ok := x.refs.Get(file.ID); ok {
		return refs, nil
	}
	data, err := file.Read()
	if err != nil {
		return nil, err
	}
	return x.parse(file.ID, data)
}

func (x *Index) parse(id string, data []byte) (refs []kustfile.Ref, _ error) {
	if past := anchors.Check(data); past != nil {
		return nil, past // A worker may still build it.
	}
	if k, err := kustfile.Parse(data); err == nil {
		refs = kustfile.Refs(k)
	}
	x.refs.Add(id, refs, int64(len(data)+entryWeight*(1+len(refs))))
	return refs, nil
}
