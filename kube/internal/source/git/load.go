package git

import (
	"bytes"
	"context"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/source/tree"
)

// maxDepth bounds folders within folders; a path can hardly hold more.
const maxDepth = 1024

// Tree returns the files of the commit or tree with the given id.
func (r *Repo) Tree(ctx context.Context, id string) (*tree.Tree, error) {
	root, err := r.objects.read(ctx, "info", id+"^{tree}")
	if err != nil {
		return nil, err
	}
	l := loader{repo: r, built: map[string]*tree.Tree{}, listed: map[string][]tree.Entry{}}
	if err := l.list(ctx, root[0].id); err != nil {
		return nil, err
	}
	return l.build(root[0].id)
}

// A loader reads the folders of one tree that the cache lacks, by their Git ids.
type loader struct {
	repo   *Repo
	built  map[string]*tree.Tree
	listed map[string][]tree.Entry
}

// list reads a level of folders per round trip, and then the sizes of all their files.
func (l *loader) list(ctx context.Context, root string) error {
	var files []*tree.Entry
	level := l.want(nil, root)
	for depth := 0; len(level) > 0; depth++ {
		if depth > maxDepth {
			return fault.Failf("the tree is past the limit of %d nested folders", maxDepth).Fix("Remove the deepest folders.")
		}
		folders, err := l.repo.objects.read(ctx, "contents", level...)
		if err != nil {
			return err
		}
		level = nil
		for _, folder := range folders {
			entries, err := parseFolder(folder.data, len(folder.id)/2)
			if err != nil {
				return err
			}
			l.listed[folder.id] = entries
			for i, e := range entries {
				if e.Kind == tree.Folder {
					level = l.want(level, e.ID)
				} else if e.Kind != tree.Submodule {
					files = append(files, &entries[i])
				}
			}
			if err := l.repo.limits.Check(max(len(files), len(level)), 0); err != nil {
				return err
			}
		}
	}
	return l.measure(ctx, files)
}

// want adds a folder to those to read, unless it is known.
func (l *loader) want(ids []string, id string) []string {
	if _, seen := l.listed[id]; seen {
		return ids
	}
	l.listed[id] = nil
	if t, ok := l.repo.folders.Get(id); ok {
		l.built[id] = t
		return ids
	}
	return append(ids, id)
}

func (l *loader) measure(ctx context.Context, files []*tree.Entry) error {
	ids := make([]string, len(files))
	for i, file := range files {
		ids[i] = file.ID
	}
	blobs, err := l.repo.objects.read(ctx, "info", ids...)
	for i, blob := range blobs {
		files[i].Size, files[i].Store = blob.size, l.repo.objects
	}
	return err
}

// build checks the limits at every folder, so that one repeated within itself cannot grow far.
func (l *loader) build(id string) (*tree.Tree, error) {
	if t, ok := l.built[id]; ok {
		return t, nil
	}
	entries := l.listed[id]
	for i, e := range entries {
		if e.Kind == tree.Folder {
			sub, err := l.build(e.ID)
			if err != nil {
				return nil, err
			}
			entries[i] = sub.AsEntry(e.Name)
		}
	}
	t := tree.New(slices.DeleteFunc(entries, func(e tree.Entry) bool { return e.Kind == tree.Folder && e.Tree.Empty() }))
	files, size := t.Count()
	if err := l.repo.limits.Check(max(files, t.Folders()), size); err != nil {
		return nil, err
	}
	l.built[id] = t
	l.repo.folders.Add(id, t, int64(len(entries))+1)
	return t, nil
}

// parseFolder decodes a Git tree object, whose ids have idSize bytes.
func parseFolder(data []byte, idSize int) ([]tree.Entry, error) {
	var entries []tree.Entry
	seen := map[string]bool{}
	for len(data) > 0 {
		head, rest, _ := bytes.Cut(data, []byte{0})
		mode, name, _ := strings.Cut(string(head), " ")
		if len(rest) < idSize || seen[name] || !validName(name) {
			return nil, fault.Failf("the commit holds an entry named %.255q, which Git cannot check out", name).
				Fix("Remove it; `git fsck` says where it is.")
		}
		seen[name] = true
		entries = append(entries, tree.Entry{Name: name, Kind: kindOf(mode), ID: hex.EncodeToString(rest[:idSize])})
		data = rest[idSize:]
	}
	return entries, nil
}

func validName(name string) bool {
	const maxName = 255
	return name != "" && len(name) <= maxName && name != "." && name != ".." && !strings.EqualFold(name, ".git") && !strings.Contains(name, "/")
}

func kindOf(mode string) tree.Kind {
	switch strings.TrimLeft(mode, "0") {
	case "40000":
		return tree.Folder
	case "120000":
		return tree.Symlink
	case "160000":
		return tree.Submodule
	default:
		return tree.File
	}
}

// commitTime returns when a commit was made, in seconds.
func (r *Repo) commitTime(ctx context.Context, id string) (int64, error) {
	out, err := r.git(ctx, "rev-list", "--max-count=1", "--timestamp", id, "--")
	if err != nil {
		return 0, err
	}
	var seconds int64
	_, err = fmt.Sscan(out, &seconds)
	return seconds, err
}
