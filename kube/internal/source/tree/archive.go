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

// MaxUnpacked bounds an archive's files and their paths together, since they are kept in memory.
const MaxUnpacked = 256 << 20

// FromArchive returns the regular files of a gzipped tar archive. Before it
// unpacks each member, it asks check about the count and size that it would reach.
func FromArchive(archive []byte, check func(members int, size int64) error) (*Tree, error) {
	unzipped, err := gzip.NewReader(bytes.NewReader(archive))
	if err != nil {
		return nil, notArchive()
	}
	var (
		reader  = tar.NewReader(io.LimitReader(unzipped, 2*MaxUnpacked)) // The reader skips extended headers unseen.
		files   = map[string][]byte{}
		folders = map[string]bool{".": true}
		size    int64
		paths   int64
	)
	for members := 1; ; members++ {
		header, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return FromFiles(files), nil
		}
		if err != nil || len(header.Name) > MaxPath || header.Size < 0 || header.Size > 1<<50 {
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
		if paths += int64(len(name)); size+paths > MaxUnpacked {
			return nil, fault.Unverifiedf("the archive unpacks past preflux's limit of %d MiB", MaxUnpacked>>20).
				Fix("Leave what Flux does not need out of it to have it checked.")
		}
		if header.Typeflag != tar.TypeReg {
			continue
		}
		files[name] = make([]byte, header.Size)
		if _, err := io.ReadFull(reader, files[name]); err != nil {
			return nil, notArchive()
		}
	}
}

func notArchive() error {
	return fault.Failf("the file is not an archive in tar.gz form, or is damaged").
		Fix("Check that the address names a packaged chart or artifact, and publish it again.")
}
