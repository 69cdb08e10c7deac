package chart

import (
	"bytes"
	"errors"
	"io/fs"

	"helm.sh/helm/v4/pkg/ignore"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/source/tree"
)

const (
	// MaxSize bounds a chart's unpacked files together, as Helm does.
	MaxSize  = 100 << 20
	maxFiles = 100_000
)

var byteOrderMark = []byte("\xef\xbb\xbf")

// CheckSize returns an error that names the limit, if a chart of this size is past one.
func CheckSize(files int, size int64) error {
	const fix = "Leave what the templates do not need out of the chart, with .helmignore."
	switch {
	case size > MaxSize:
		return fault.Failf("the chart unpacks past the limit of %d MiB", MaxSize>>20).Fix(fix)
	case files > maxFiles:
		return fault.Failf("the chart unpacks past the limit of %d files", maxFiles).Fix(fix)
	}
	return nil
}

// Unpack returns the files of a packaged chart.
func Unpack(archive []byte) (*tree.Tree, error) {
	members, err := tree.FromArchive(archive, CheckSize)
	if err != nil {
		return nil, err
	}
	return Unwrap(members)
}

// Unwrap returns a chart's files, given the members of its archive. Helm drops the first folder of each path.
func Unwrap(members *tree.Tree) (*tree.Tree, error) {
	var files *tree.Tree
	for e := range members.Entries() {
		if e.Kind != tree.Folder {
			return nil, fault.Failf("the chart's archive holds %q outside the chart's folder", e.Name).
				Fix("Put all of the chart's files in one folder of the archive, as `helm package` does.")
		}
		files = tree.Overlay(files, e.Tree)
	}
	return load(files)
}

// open returns the files of the chart at a path of an artifact, which is a folder or an archive.
func open(artifact *tree.Tree, name string) (*tree.Tree, error) {
	e, found := artifact.Lookup(name)
	if !found {
		return nil, fault.Failf("the source has no chart at %q", name).Fix("Check the path, and that no ignore rule of the source hides it.")
	}
	if e.Kind != tree.Folder {
		archive, err := e.Read()
		if err != nil {
			return nil, err
		}
		return Unpack(archive)
	}
	files, err := dropIgnored(e.Tree)
	if err != nil {
		return nil, err
	}
	return load(files)
}

func dropIgnored(folder *tree.Tree) (*tree.Tree, error) {
	text, err := folder.ReadFile(ignore.HelmIgnore)
	if err != nil && !errors.Is(err, fs.ErrNotExist) && folder.Sub(ignore.HelmIgnore) == nil {
		return nil, err
	}
	rules, err := ignore.Parse(bytes.NewReader(text))
	if err != nil {
		return nil, fault.Failf("%s is not valid: %v", ignore.HelmIgnore, err).Fix("Mend or remove the pattern.")
	}
	rules.AddDefaults()
	return folder.Rewrite(func(name string, e tree.Entry) (tree.Entry, bool, error) {
		info, err := folder.Stat(name)
		return e, err == nil && !rules.Ignore(name, info), err
	})
}

// load bounds a chart's files, and takes their byte order marks off, as Helm's loaders do.
func load(files *tree.Tree) (*tree.Tree, error) {
	if err := CheckSize(files.Count()); err != nil {
		return nil, err
	}
	return files.Rewrite(func(_ string, e tree.Entry) (tree.Entry, bool, error) {
		if e.Kind != tree.File {
			return e, true, nil
		}
		data, err := e.Read()
		if rest, marked := bytes.CutPrefix(data, byteOrderMark); marked {
			e = tree.NewFile(rest)
		}
		return e, true, err
	})
}
