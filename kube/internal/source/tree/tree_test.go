package tree_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/source/tree"
	"github.com/preflux/preflux/kube/internal/source/tree/treetest"
)

type files = map[string]string

func TestIsAFileSystem(t *testing.T) {
	if err := fstest.TestFS(treetest.New(files{"a": "1", "b/c": "2", "b/d/e": ""}), "a", "b/c", "b/d/e"); err != nil {
		t.Error(err)
	}
}

func TestIDFollowsContent(t *testing.T) {
	a := treetest.New(files{"x/f": "1", "y/f": "1", "z/g": "1"})
	b := a.With("y/f", tree.NewFile([]byte("2")))
	for _, c := range []struct {
		name, left, right string
		equal             bool
	}{
		{"equal folders", a.ID("x"), a.ID("./y/"), true},
		{"an untouched folder", a.ID("x"), b.ID("x"), true},
		{"a renamed file", a.ID("x"), a.ID("z"), false},
		{"an edited folder", a.ID("y"), b.ID("y"), false},
		{"the root", a.ID("."), b.ID("."), false},
		{"an absent path", a.ID("x/f/g"), "", true},
		{"a path above the root", a.ID("../x"), "", true},
	} {
		if (c.left == c.right) != c.equal {
			t.Errorf("%s: ids %q and %q, want equal: %t", c.name, c.left, c.right, c.equal)
		}
	}
}

func TestChanged(t *testing.T) {
	a := treetest.New(files{"same/f": "1", "edited": "1", "gone/f": "1", "swap": "1"})
	b := treetest.New(files{"same/f": "1", "edited": "2", "new/f": "1", "swap/f": "1"})
	want := []string{"edited", "gone/f", "new/f", "swap", "swap/f"}
	for _, got := range [][]string{tree.Changed(a, b), tree.Changed(b, a)} {
		if diff := cmp.Diff(want, got); diff != "" {
			t.Error(diff)
		}
	}
	if got := tree.Changed(nil, a.Sub("same")); !cmp.Equal(got, []string{"f"}) {
		t.Errorf("against a nil tree: %v", got)
	}
}

func TestOverlay(t *testing.T) {
	bottom := treetest.New(files{"d/a": "1", "d/b": "1", "swap": "1"})
	treetest.Want(t, tree.Overlay(bottom, treetest.New(files{"d/b": "2", "c": "2", "swap/f": "2"})),
		files{"d/a": "1", "d/b": "2", "c": "2", "swap/f": "2"})
	treetest.Want(t, bottom, files{"d/a": "1", "d/b": "1", "swap": "1"})
}

func TestFromArchive(t *testing.T) {
	errLimit := errors.New("past the limit")
	check := func(members int, size int64) error {
		if members > 3 || size > 10 {
			return errLimit
		}
		return nil
	}
	got, err := tree.FromArchive(treetest.Archive(files{"./a/b": "1", "c": "2"}), check)
	if err != nil {
		t.Fatal(err)
	}
	treetest.Want(t, got, files{"a/b": "1", "c": "2"})

	whole := treetest.Archive(files{"a": "0123456789"})
	for name, c := range map[string]struct {
		archive []byte
		class   fault.Class
		words   string
	}{
		"text":         {[]byte("<html>"), fault.Failed, "not an archive"},
		"cut short":    {whole[:len(whole)/2], fault.Failed, "not an archive"},
		"climbing":     {treetest.Archive(files{"a/../../b": ""}), fault.Failed, "leaves its folder"},
		"backslashes":  {treetest.Archive(files{`a\..\..\b`: ""}), fault.Failed, "leaves its folder"},
		"absolute":     {treetest.Archive(files{"/b": ""}), fault.Failed, "leaves its folder"},
		"large":        {treetest.Archive(files{"a": strings.Repeat("x", 11)}), fault.Temporary, errLimit.Error()},
		"many files":   {treetest.Archive(files{"a": "", "b": "", "c": "", "d": ""}), fault.Temporary, errLimit.Error()},
		"many folders": {treetest.Archive(files{"a/b/c/d/e": ""}), fault.Temporary, errLimit.Error()},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := tree.FromArchive(c.archive, check)
			treetest.WantError(t, err, c.class, c.words)
		})
	}
}

func TestLargeFileIsNotRead(t *testing.T) {
	e := tree.NewFile(nil)
	e.Size = tree.MaxFile + 1
	_, err := e.Read()
	treetest.WantError(t, err, fault.Unverified, "past preflux's limit")
}

func TestLargeArchiveIsNotUnpacked(t *testing.T) {
	var start bytes.Buffer
	zipped := gzip.NewWriter(&start)
	if err := errors.Join(tar.NewWriter(zipped).WriteHeader(&tar.Header{Name: "big", Size: tree.MaxUnpacked}), zipped.Close()); err != nil {
		t.Fatal(err)
	}
	_, err := tree.FromArchive(start.Bytes(), func(int, int64) error { return nil })
	treetest.WantError(t, err, fault.Unverified, "256 MiB")
}
