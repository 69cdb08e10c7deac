package remote

import (
	"context"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/source/chart"
	"github.com/preflux/preflux/kube/internal/source/tree"
)

// An archive is an unpacked chart or artifact.
type archive struct {
	files *tree.Tree
	// packed is its size before it was unpacked.
	packed int64
}

// weight estimates the memory that it takes.
func (a archive) weight() int64 {
	const entryBytes = 256
	count, size := a.files.Count()
	return size + int64(count+a.files.Folders()+1)*entryBytes
}

// Hold counts bytes that stay in memory for as long as the plan runs, and returns an error once they are too many.
func (s *Session) Hold(bytes int64) error {
	if limit := s.client.options.Limits.Bytes; s.held.Add(bytes) > limit {
		return fault.Failf("the charts, artifacts and files of this plan are together past the limit of %d bytes", limit).
			Fix("Split the change, or raise limits.treeBytes in preflux's configuration.")
	}
	return nil
}

// Unpack returns the members of an archive that lies in a tree, and keeps them for the session.
// It bounds them as a chart, or else as a source's tree.
func (s *Session) Unpack(ctx context.Context, file tree.Entry, isChart bool) (*tree.Tree, error) {
	key := "artifact " + file.ID
	if isChart {
		key = "chart " + file.ID
	}
	return s.Derive(ctx, key, func() (*tree.Tree, error) {
		data, err := file.Read()
		if err != nil {
			return nil, err
		}
		a, err := s.unpack(data, isChart)
		if err != nil {
			return nil, err
		}
		return a.files, s.Hold(a.weight())
	})
}

func (s *Session) unpack(data []byte, isChart bool) (archive, error) {
	check := s.client.options.Limits.Check
	if isChart {
		check = chart.CheckSize
	}
	files, err := tree.FromArchive(data, check)
	return archive{files, int64(len(data))}, err
}

// cached returns the archive that an earlier plan got under the same key.
// Otherwise it calls download, and keeps the result if that is told to.
func (s *Session) cached(key contentKey, download func() (_ archive, keep bool, _ error)) (archive, error) {
	a, ok := s.client.archives.Get(key)
	if !ok {
		var keep bool
		var err error
		if a, keep, err = download(); err != nil {
			return archive{}, err
		}
		if keep {
			s.client.archives.Add(key, a, a.weight())
		}
	}
	if err := s.Hold(a.weight()); err != nil {
		return archive{}, err
	}
	return a, nil
}
