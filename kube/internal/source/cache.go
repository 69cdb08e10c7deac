package source

import (
	"context"
	"crypto/sha256"
	"fmt"

	"github.com/preflux/preflux/kube/internal/memo"
	"github.com/preflux/preflux/kube/internal/source/git"
	"github.com/preflux/preflux/kube/internal/source/tree"
)

// cachedEntries bounds the folder members that a Cache holds.
const cachedEntries = 300_000

// A Cache keeps filtered folders between plans, by content id. It is safe for concurrent use.
type Cache struct {
	folders *memo.Cache[folderKey, *tree.Tree]
	// patterns says whether a folder has an ignore pattern at any depth.
	patterns *memo.Cache[string, bool]
}

// A folderKey holds the repository because a tree reads its files from there.
type folderKey struct {
	repo   *git.Repo
	recipe digest
}

type digest = [sha256.Size]byte

func digestOf(parts ...string) digest {
	var text []byte
	for _, part := range parts {
		text = append(append(text, part...), 0)
	}
	return sha256.Sum256(text)
}

// NewCache returns an empty cache.
func NewCache() *Cache {
	return &Cache{
		folders:  memo.NewCache[folderKey, *tree.Tree](cachedEntries),
		patterns: memo.NewCache[string, bool](cachedEntries / 3),
	}
}

// Sweep drops what has not been used since the sweep before.
func (c *Cache) Sweep() {
	c.folders.Sweep()
	c.patterns.Sweep()
}

// derive returns the tree that a recipe makes from the files of an artifact, and keeps it while those can be read.
func (r *Resolver) derive(ctx context.Context, from *Artifact, recipe digest, build func() (*tree.Tree, error)) (*tree.Tree, error) {
	if from.fetched {
		return r.Remote.Derive(ctx, fmt.Sprintf("%x", recipe), build)
	}
	key := folderKey{r.Repo, recipe}
	if t, ok := r.Cache.folders.Get(key); ok {
		return t, nil
	}
	t, err := build()
	if err != nil {
		return nil, err
	}
	r.Cache.folders.Add(key, t, int64(t.Len())+1)
	return t, nil
}
