package kustomize

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"path"
	"slices"
	"strconv"
	"strings"

	"sigs.k8s.io/kustomize/kyaml/filesys"

	"github.com/preflux/preflux/kube/internal/render/anchors"
)

// A place is a clean path in a tree. Tree 0 is the artifact, and the others are remote bases.
type place struct {
	tree int
	path string
}

// Kustomize sees each tree at this path, followed by its number.
const mountPrefix = "/preflux.tree."

func (p place) abs() string { return path.Join(mountPrefix+strconv.Itoa(p.tree), p.path) }

func (p place) parent() place { return place{p.tree, path.Dir(p.path)} }

// join returns the place of a relative path, and whether that stays in the tree.
func (p place) join(relative string) (place, bool) {
	joined := place{p.tree, path.Join(p.path, relative)}
	return joined, !path.IsAbs(relative) && joined.path != ".." && !strings.HasPrefix(joined.path, "../")
}

// reach returns the place of a relative path that may lead to another tree's mount, and whether it has one.
func (p place) reach(relative string) (place, bool) { return placeOf(path.Join(p.abs(), relative)) }

// member returns the place of a name in the folder p.
func (p place) member(name string) place { return place{p.tree, path.Join(p.path, name)} }

func placeOf(abs string) (place, bool) {
	rest, mounted := strings.CutPrefix(path.Clean(abs), mountPrefix)
	number, name, _ := strings.Cut(rest, "/")
	tree, err := strconv.Atoi(number)
	return place{tree, cmp.Or(name, ".")}, mounted && err == nil
}

// files is the file system and the network that kustomize sees.
type files struct {
	// FileSystem is empty. It stands behind the methods that a build does not need.
	filesys.FileSystem

	host    Host
	trees   map[int]bool
	entries map[place]Entry
	written map[place][]byte
	fetched map[string][]byte
	// checked are the files that need no further check for alias bombs.
	checked map[place]bool
	// err is the first failure that is not a file's absence.
	err error
}

func newFiles(host Host) *files {
	return &files{
		FileSystem: filesys.MakeFsInMemory(), host: host, trees: map[int]bool{0: true},
		entries: map[place]Entry{}, written: map[place][]byte{}, fetched: map[string][]byte{}, checked: map[place]bool{},
	}
}

func (f *files) fail(err error) error {
	if f.err == nil {
		f.err = err
	}
	return err
}

// entry returns what the build has at a place.
func (f *files) entry(p place) Entry {
	if data, ok := f.written[p]; ok {
		return Entry{Exists: true, Data: data}
	}
	return f.original(p)
}

// original returns what a tree has at a place, whatever the build has written there.
func (f *files) original(p place) Entry {
	e, ok := f.entries[p]
	if ok || !f.trees[p.tree] || f.err != nil {
		return e
	}
	folder, known := f.entries[p.parent()]
	if data, sent := folder.Manifests[path.Base(p.path)]; sent {
		e = Entry{Exists: true, Data: data}
	} else if !known || folder.has(path.Base(p.path)) {
		var err error
		if e, err = f.host.Entry(p.tree, p.path); err != nil {
			_ = f.fail(err)
		}
	}
	f.entries[p] = e
	return e
}

func (e Entry) isFile() bool { return e.Exists && !e.IsFolder }

func (e Entry) has(name string) bool {
	_, found := slices.BinarySearchFunc(e.Members, name, func(member, name string) int {
		return strings.Compare(strings.TrimSuffix(member, "/"), name)
	})
	return found
}

func (f *files) write(p place, data []byte) {
	f.written[p] = data
	delete(f.checked, p)
}

// writeJSON writes a kustomization file. JSON is YAML, and far quicker to write.
func (f *files) writeJSON(p place, kustomization any) error {
	data, err := json.Marshal(kustomization)
	if err != nil {
		return fmt.Errorf("writing %s: %w", p.path, err)
	}
	f.written[p], f.checked[p] = data, true
	return nil
}

// check refuses a file that is an alias bomb.
func (f *files) check(p place) error {
	if f.checked[p] {
		return nil
	}
	f.checked[p] = true
	bomb := anchors.CheckAliases(f.entry(p).Data)
	switch {
	case bomb == nil:
		return nil
	case p.tree == 0:
		return f.fail(bomb.At(p.path, bomb.Line))
	default:
		return f.fail(bomb.At("", 0))
	}
}

// reads returns the paths in the artifact that mattered so far.
func (f *files) reads(listed []place) []string {
	var paths []string
	for p, e := range f.entries {
		if p.tree == 0 && !e.IsFolder {
			paths = append(paths, p.path)
		}
	}
	for _, p := range listed {
		paths = append(paths, p.path+"/")
	}
	slices.Sort(paths)
	return paths
}

var (
	errOutside  = errors.New("lies outside the source")
	errIsFolder = errors.New("is a directory")
)

func (f *files) find(abs string) (place, Entry, error) {
	p, mounted := placeOf(abs)
	if !mounted {
		return p, Entry{}, &fs.PathError{Op: "open", Path: abs, Err: errOutside}
	}
	e := f.entry(p)
	if !e.Exists {
		return p, e, &fs.PathError{Op: "open", Path: abs, Err: fs.ErrNotExist}
	}
	return p, e, nil
}

func (f *files) ReadFile(abs string) ([]byte, error) {
	p, e, err := f.find(abs)
	switch {
	case err != nil:
		return nil, err
	case e.IsFolder:
		return nil, &fs.PathError{Op: "read", Path: abs, Err: errIsFolder}
	}
	if err := f.check(p); err != nil {
		return nil, err
	}
	return e.Data, nil
}

func (f *files) CleanedAbs(abs string) (filesys.ConfirmedDir, string, error) {
	p, e, err := f.find(abs)
	switch {
	case err != nil:
		return "", "", err
	case e.IsFolder:
		return filesys.ConfirmedDir(p.abs()), "", nil
	}
	return filesys.ConfirmedDir(p.parent().abs()), path.Base(p.path), nil
}

func (f *files) fetch(url string) ([]byte, error) {
	if data, ok := f.fetched[url]; ok {
		return data, nil
	}
	data, err := f.host.File(url)
	if err != nil {
		return nil, err
	}
	if bomb := anchors.CheckAliases(data); bomb != nil {
		return nil, f.fail(bomb.At("", 0))
	}
	f.fetched[url] = data
	return data, nil
}

// RoundTrip serves kustomize's requests for remote files.
func (f *files) RoundTrip(request *http.Request) (*http.Response, error) {
	data, err := f.fetch(request.URL.String())
	if err != nil {
		return nil, f.fail(err)
	}
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(bytes.NewReader(data)), Request: request}, nil
}
