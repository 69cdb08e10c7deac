package tree

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/preflux/preflux/kube/internal/fault"
)

// maxPath is the longest path that Linux can open.
const maxPath = 4096

// FromArchive returns the regular files of a gzipped tar archive. Before it
// unpacks each member, it asks check about the count and size that it would reach.
func FromArchive(archive []byte, check func(members int, size int64) error) (*Tree, error) {
	unzipped, err := gzip.NewReader(bytes.NewReader(archive))
	if err != nil {
		return nil, notArchive()
	}
	var (
		reader  = tar.NewReader(unzipped)
		files   = map[string][]byte{}
		folders = map[string]bool{".": true}
		size    int64
	)
	for members := 1; ; members++ {
		header, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return FromFiles(files), nil
		}
		if err != nil || len(header.Name) > maxPath || header.Size > 1<<50 {
			return nil, notArchive()
		}
		name := strings.ReplaceAll(header.Name, `\`, "/")
		if path.IsAbs(name) || slices.Contains(strings.Split(name, "/"), "..") {
			return nil, fault.Failf("the archive holds the path %q, which leaves its folder", header.Name).
				Fix("Package it again from a folder that holds all of its files.")
		}
		for dir := path.Dir(name); !folders[dir]; dir = path.Dir(dir) {
			folders[dir] = true
		}
		size += header.Size
		if err := check(max(members, len(folders)-1), size); err != nil {
			return nil, err
		}
		if header.Typeflag != tar.TypeReg {
			continue
		}
		if files[name], err = io.ReadAll(reader); err != nil {
			return nil, notArchive()
		}
	}
}

func notArchive() error {
	return fault.Failf("the file is not an archive in tar.gz form, or is damaged").
		Fix("Check that the address names a packaged chart or artifact, and publish it again.")
}
