// Package treetest writes and reads trees and archives as plain maps, for tests.
package treetest

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/source/tree"
)

// New returns the tree of the files, by path.
func New(files map[string]string) *tree.Tree {
	data := map[string][]byte{}
	for name, content := range files {
		data[name] = []byte(content)
	}
	return tree.FromFiles(data)
}

// Archive returns the files as a gzipped tar archive, with their paths as they are.
func Archive(files map[string]string) []byte {
	// Writing regular files to memory cannot fail.
	var archive bytes.Buffer
	zipped, _ := gzip.NewWriterLevel(&archive, gzip.BestSpeed)
	w := tar.NewWriter(zipped)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		_ = w.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(files[name]))})
		_, _ = w.Write([]byte(files[name]))
	}
	_ = w.Close()
	_ = zipped.Close()
	return archive.Bytes()
}

// Read returns a tree's files, by path.
func Read(t testing.TB, files *tree.Tree) map[string]string {
	t.Helper()
	contents := map[string]string{}
	for name, e := range files.Files() {
		data, err := e.Read()
		if err != nil {
			t.Fatalf("reading %s: %v", name, err)
		}
		contents[name] = string(data)
	}
	return contents
}

// Want fails the test unless the tree has just these files.
func Want(t testing.TB, got *tree.Tree, want map[string]string) {
	t.Helper()
	if diff := cmp.Diff(want, Read(t, got)); diff != "" {
		t.Errorf("files (-want +got):\n%s", diff)
	}
}

// WantPaths fails the test unless the tree has files at just these paths.
func WantPaths(t testing.TB, got *tree.Tree, want ...string) {
	t.Helper()
	if diff := cmp.Diff(slices.Sorted(slices.Values(want)), slices.Sorted(maps.Keys(Read(t, got))), cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("paths (-want +got):\n%s", diff)
	}
}

// WantError fails the test unless err, which came in place of a tree, has the class and holds the words.
func WantError(t testing.TB, err error, class fault.Class, words string) {
	t.Helper()
	if !fault.Is(err, class) || !strings.Contains(err.Error(), words) {
		t.Errorf("got error %#v, want one of class %d with %q", fault.Of(err), class, words)
	}
}
