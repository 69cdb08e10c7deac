package tree

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"time"
)

var (
	errNotFile   = errors.New("is not a file")
	errNotFolder = errors.New("is not a directory")
)

func (t *Tree) find(op, name string) (Entry, error) {
	if !fs.ValidPath(name) {
		return Entry{}, &fs.PathError{Op: op, Path: name, Err: fs.ErrInvalid}
	}
	e, found := t.Lookup(name)
	if !found {
		return Entry{}, &fs.PathError{Op: op, Path: name, Err: fs.ErrNotExist}
	}
	return e, nil
}

// Open implements [fs.FS].
func (t *Tree) Open(name string) (fs.File, error) {
	e, err := t.find("open", name)
	if err != nil {
		return nil, err
	}
	if e.Kind == Folder {
		return &openFolder{handle: handle{e}, unread: e.Tree.dirEntries()}, nil
	}
	data, err := t.ReadFile(name)
	if err != nil {
		return nil, err
	}
	return &openFile{handle: handle{e}, Reader: bytes.NewReader(data)}, nil
}

// ReadFile implements [fs.ReadFileFS].
func (t *Tree) ReadFile(name string) ([]byte, error) {
	e, err := t.find("open", name)
	if err != nil {
		return nil, err
	}
	data, err := e.Read()
	if err != nil {
		return nil, &fs.PathError{Op: "read", Path: name, Err: err}
	}
	return data, nil
}

// Stat implements [fs.StatFS].
func (t *Tree) Stat(name string) (fs.FileInfo, error) {
	e, err := t.find("stat", name)
	if err != nil {
		return nil, err
	}
	return info{e}, nil
}

// ReadDir implements [fs.ReadDirFS].
func (t *Tree) ReadDir(name string) ([]fs.DirEntry, error) {
	e, err := t.find("open", name)
	if err != nil {
		return nil, err
	}
	if e.Kind != Folder {
		return nil, &fs.PathError{Op: "readdir", Path: name, Err: errNotFolder}
	}
	return e.Tree.dirEntries(), nil
}

func (t *Tree) dirEntries() []fs.DirEntry {
	list := make([]fs.DirEntry, len(t.entries))
	for i, e := range t.entries {
		list[i] = fs.FileInfoToDirEntry(info{e})
	}
	return list
}

type info struct{ entry Entry }

func (i info) Name() string     { return i.entry.Name }
func (i info) Size() int64      { return i.entry.Size }
func (i info) IsDir() bool      { return i.entry.Kind == Folder }
func (info) ModTime() time.Time { return time.Time{} }
func (info) Sys() any           { return nil }

func (i info) Mode() fs.FileMode {
	switch i.entry.Kind {
	case Folder:
		return fs.ModeDir | 0o555
	case Symlink:
		return fs.ModeSymlink | 0o444
	case Submodule:
		return fs.ModeIrregular
	default:
		return 0o444
	}
}

type handle struct{ entry Entry }

func (h handle) Stat() (fs.FileInfo, error) { return info(h), nil }
func (handle) Close() error                 { return nil }

type openFile struct {
	handle
	*bytes.Reader
}

type openFolder struct {
	handle
	unread []fs.DirEntry
}

func (f *openFolder) Read([]byte) (int, error) {
	return 0, &fs.PathError{Op: "read", Path: f.entry.Name, Err: errNotFile}
}

func (f *openFolder) ReadDir(n int) ([]fs.DirEntry, error) {
	if n > 0 && len(f.unread) == 0 {
		return nil, io.EOF
	}
	if n <= 0 || n > len(f.unread) {
		n = len(f.unread)
	}
	list := f.unread[:n:n]
	f.unread = f.unread[n:]
	return list, nil
}
