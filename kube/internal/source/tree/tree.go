// Package tree holds immutable, content-addressed file trees.
//
// A tree shares its unchanged folders with the trees that it was made from, so
// editing and comparing cost only what differs.
package tree

import (
	"bytes"
	"crypto/sha1" //nolint:gosec // Files are named as Git names them.
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"iter"
	"path"
	"slices"
	"strings"

	"github.com/preflux/preflux/kube/internal/fault"
)

// Kind is what an entry is.
type Kind uint8

// The kinds of entry. Only trees read from Git hold the last two.
const (
	File Kind = iota
	Folder
	// Symlink has its target as content, and is never followed.
	Symlink
	// Submodule has a commit as ID, and no content.
	Submodule
)

// A Store holds the content of files. It must be comparable. The caller owns what ReadBlobs returns.
type Store interface {
	ReadBlobs(ids ...string) ([][]byte, error)
}

// An Entry is a member of a folder.
type Entry struct {
	Name string
	Kind Kind
	// ID is equal for equal content.
	ID string
	// Size and Store are set for a file or symlink, and Tree for a folder.
	Size  int64
	Store Store
	Tree  *Tree
}

const (
	// MaxFile is the size of the largest file that is read. Git and gzip keep far larger ones in a few bytes.
	MaxFile = 64 << 20
	// MaxPath is the longest path that Linux can open.
	MaxPath = 4096
)

// Read returns the content of a file or symlink, unless that is larger than [MaxFile].
func (e Entry) Read() ([]byte, error) { return e.ReadUpTo(MaxFile) }

// ReadUpTo is [Entry.Read] with a lower limit. Past it, the error is of class Unverified.
func (e Entry) ReadUpTo(limit int64) ([]byte, error) {
	if e.Store == nil {
		return nil, errNotFile
	}
	if e.Size > limit {
		return nil, fault.Unverifiedf("the file is past preflux's limit of %d bytes", limit).Fix("Make it smaller to have it checked.")
	}
	blobs, err := e.Store.ReadBlobs(e.ID)
	if err != nil {
		return nil, err
	}
	return blobs[0], nil
}

// ReadAll returns the content of files by their ids, with one call to each store. Together they must be within [MaxFile].
func ReadAll(files []Entry) (map[string][]byte, error) {
	byStore := map[Store][]string{}
	for _, e := range files {
		byStore[e.Store] = append(byStore[e.Store], e.ID)
	}
	contents := make(map[string][]byte, len(files))
	for store, ids := range byStore {
		blobs, err := store.ReadBlobs(ids...)
		if err != nil {
			return nil, err
		}
		for i, id := range ids {
			contents[id] = blobs[i]
		}
	}
	return contents, nil
}

// NewFile returns a nameless file that holds data, which must not change afterwards.
func NewFile(data []byte) Entry {
	hash := sha1.New() //nolint:gosec // See the import.
	hash.Write(fmt.Appendf(nil, "blob %d\x00", len(data)))
	hash.Write(data)
	return Entry{ID: hex.EncodeToString(hash.Sum(nil)), Size: int64(len(data)), Store: &memory{data}}
}

// A memory is the store of one file.
type memory struct{ data []byte }

func (m *memory) ReadBlobs(ids ...string) (blobs [][]byte, _ error) {
	for range ids {
		blobs = append(blobs, bytes.Clone(m.data))
	}
	return blobs, nil
}

// A Tree is a folder and all that it holds. A nil *Tree is empty.
// It is safe for concurrent use.
type Tree struct {
	id      string
	entries []Entry // by name
	files   int
	folders int
	bytes   int64
}

var empty = New(nil)

// New returns the folder of the given entries, whose names must differ. It keeps the slice.
func New(entries []Entry) *Tree {
	slices.SortFunc(entries, func(a, b Entry) int { return strings.Compare(a.Name, b.Name) })
	t := &Tree{entries: entries}
	listing := make([]byte, 0, 96*len(entries))
	for _, e := range entries {
		listing = append(listing, byte(e.Kind))
		listing = append(append(listing, e.Name...), 0)
		listing = append(append(listing, e.ID...), 0)
		if e.Kind == Folder {
			t.files += e.Tree.files
			t.folders += e.Tree.folders + 1
			t.bytes += e.Tree.bytes
		} else {
			t.files++
			t.bytes += e.Size
		}
	}
	sum := sha256.Sum256(listing)
	t.id = hex.EncodeToString(sum[:])
	return t
}

// Empty reports whether t has no members.
func (t *Tree) Empty() bool { return len(t.list()) == 0 }

// Len returns the number of t's own members.
func (t *Tree) Len() int { return len(t.list()) }

func (t *Tree) list() []Entry {
	if t == nil {
		return nil
	}
	return t.entries
}

// AsEntry returns t as a folder of the given name.
func (t *Tree) AsEntry(name string) Entry {
	if t == nil {
		t = empty
	}
	return Entry{Name: name, Kind: Folder, ID: t.id, Tree: t}
}

// Count returns the number of files at any depth, and their total size.
func (t *Tree) Count() (files int, size int64) {
	if t == nil {
		return 0, 0
	}
	return t.files, t.bytes
}

// Folders returns the number of folders at any depth.
func (t *Tree) Folders() int {
	if t == nil {
		return 0
	}
	return t.folders
}

// Clean returns name as a path from the root, which is ".". It cannot climb out: "../a" is "a".
func Clean(name string) string {
	if name = path.Clean("/" + name)[1:]; name == "" {
		return "."
	}
	return name
}

// Within reports whether the clean path name is dir or lies under it, and returns it relative to dir.
func Within(dir, name string) (string, bool) {
	switch dir {
	case ".":
		return name, true
	case name:
		return ".", true
	}
	return strings.CutPrefix(name, dir+"/")
}

// Lookup finds the entry at a path. "./a/" and "/a" mean "a"; "../a" is absent.
func (t *Tree) Lookup(name string) (Entry, bool) {
	e := t.AsEntry(".")
	for part := range strings.SplitSeq(path.Clean(name), "/") {
		if part == "" || part == "." {
			continue
		}
		i, found := e.Tree.search(part)
		if !found {
			return Entry{}, false
		}
		e = e.Tree.entries[i]
	}
	return e, true
}

func (t *Tree) search(name string) (int, bool) {
	return slices.BinarySearchFunc(t.list(), name, func(e Entry, name string) int {
		return strings.Compare(e.Name, name)
	})
}

// ID returns the content id of a file or folder, or "" if it is absent. "." is the root.
func (t *Tree) ID(name string) string {
	e, _ := t.Lookup(name)
	return e.ID
}

// Sub returns the folder at a path, or nil if there is none.
func (t *Tree) Sub(dir string) *Tree {
	e, _ := t.Lookup(dir)
	return e.Tree
}

// Entries yields the folder's own members, by name.
func (t *Tree) Entries() iter.Seq[Entry] { return slices.Values(t.list()) }

// Files yields all that is not a folder, with its path, in the order of [io/fs.WalkDir].
func (t *Tree) Files() iter.Seq2[string, Entry] {
	return func(yield func(string, Entry) bool) { t.walk("", yield) }
}

func (t *Tree) walk(prefix string, yield func(string, Entry) bool) bool {
	for _, e := range t.list() {
		if e.Kind == Folder {
			if !e.Tree.walk(prefix+e.Name+"/", yield) {
				return false
			}
		} else if !yield(prefix+e.Name, e) {
			return false
		}
	}
	return true
}
