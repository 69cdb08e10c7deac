package chart

import (
	"bytes"
	"cmp"
	"context"
	"fmt"

	"helm.sh/helm/v4/pkg/ignore"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/source/tree"
)

var byteOrderMark = []byte("\xef\xbb\xbf")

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
	return load(files, maxFile)
}

// open returns the files of the chart at a path of an artifact, which is a folder or an archive.
func (b Builder) open(ctx context.Context, artifact *tree.Tree, name string) (*tree.Tree, error) {
	if err := context.Cause(ctx); err != nil {
		return nil, err
	}
	e, found := artifact.Lookup(name)
	if !found {
		return nil, fault.Failf("the source has no chart at %q", name).Fix("Check the path, and that no ignore rule of the source hides it.")
	}
	if e.Kind != tree.Folder {
		members, err := b.Unpack(e)
		if err != nil {
			return nil, err
		}
		return Unwrap(members)
	}
	files, err := dropIgnored(ctx, e.Tree)
	if err != nil {
		return nil, err
	}
	return load(files, min(b.Limits.OrDefault().File, maxFile))
}

func dropIgnored(ctx context.Context, folder *tree.Tree) (_ *tree.Tree, err error) {
	var text []byte
	if e, found := folder.Lookup(ignore.HelmIgnore); found && e.Kind == tree.File {
		if text, err = e.ReadUpTo(maxIgnoreFile); err != nil {
			return nil, fmt.Errorf("%s: %w", ignore.HelmIgnore, err)
		}
	}
	rules, err := ignore.Parse(bytes.NewReader(text))
	if err != nil {
		return nil, fault.Failf("%s is not valid: %v", ignore.HelmIgnore, err).Fix("Mend or remove the pattern.")
	}
	rules.AddDefaults()
	return folder.Rewrite(func(name string, e tree.Entry) (tree.Entry, bool, error) {
		info, err := folder.Stat(name)
		return e, err == nil && !rules.Ignore(name, info), cmp.Or(err, context.Cause(ctx))
	})
}

// load bounds a chart's files, and takes their byte order marks off, as Helm's loaders do.
func load(files *tree.Tree, fileLimit int64) (*tree.Tree, error) {
	if err := CheckSize(files.Count()); err != nil {
		return nil, err
	}
	return files.Rewrite(func(name string, e tree.Entry) (tree.Entry, bool, error) {
		if e.Kind != tree.File {
			return e, true, nil
		}
		if e.Size > fileLimit {
			return e, false, fault.Failf("the chart's %s is past Flux's limit of %d bytes for one file", name, fileLimit).
				Fix("Split the file, or leave it out of the chart with .helmignore.")
		}
		data, err := e.Read()
		if rest, marked := bytes.CutPrefix(data, byteOrderMark); marked {
			e = tree.NewFile(rest)
		}
		return e, true, err
	})
}
