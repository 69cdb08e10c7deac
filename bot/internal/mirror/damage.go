package mirror

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

// damage matches what is said of a repository that only a new copy mends, or that belongs to another user.
var damage = regexp.MustCompile(`corrupt|bad object|bad config|object file .* is empty|no such object|unable to (read|unpack)|not a git repository|` +
	`reading the Git repository|did not send all necessary objects|unresolved deltas|[Pp]ermission denied|insufficient permission`)

// looseObject matches the end of the path of an object that is in no pack.
var looseObject = regexp.MustCompile(`objects/[0-9a-f]{2}/[0-9a-f]+$`)

// prepare makes the repository, or clears it of what a killed git or a power cut left.
func (m *Mirror) prepare(ctx context.Context) error {
	var hollow bool
	err := filepath.WalkDir(m.Dir, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil, entry.IsDir():
		case strings.HasSuffix(path, ".lock"), strings.HasPrefix(entry.Name(), "tmp_pack_"):
			err = os.Remove(path)
		case looseObject.MatchString(path):
			// A fetch takes an empty object for one that it has.
			info, _ := entry.Info()
			hollow = hollow || info != nil && info.Size() == 0
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	})
	if err == nil && hollow {
		err = m.discard()
	}
	if err == nil {
		err = os.MkdirAll(m.Dir, 0o700)
	}
	if err == nil {
		_, err = m.git(ctx, "", "", "init", "--quiet", "--bare", "--template=")
	}
	return err
}

// Mend takes the words of a failure in reading the mirror. If that turns out to be
// damaged, it is given up for the next fetch to replace, and Mend reports true.
func (m *Mirror) Mend(ctx context.Context, failure string) bool {
	if !damage.MatchString(failure) || m.turn.Acquire(ctx, 1) != nil {
		return false
	}
	defer m.turn.Release(1)
	if !m.ready {
		return true // Another plan has met the damage first.
	}
	// A pull request can choose those words, so git is asked. It reads every object.
	if _, err := m.git(ctx, "", "", "fsck", "--no-dangling", "--no-progress"); err == nil || ctx.Err() != nil || !fsckDamage.MatchString(err.Error()) {
		return false
	}
	return m.discard() == nil
}

// fsckDamage leaves out fsck's complaints about commits that are only ill-formed, which a new copy would have too.
var fsckDamage = regexp.MustCompile(damage.String() + `|checksum|hash mismatch|exit status 2\b`)

// discard moves the repository out of the way first, which works also if its files belong to another user.
func (m *Mirror) discard() error {
	m.ready = false
	aside := strings.TrimSuffix(m.Dir, ".git") + "+" + rand.Text() + ".git"
	if err := os.Rename(m.Dir, aside); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("give preflux's user the folder dataDir, or empty it: %w", err)
	}
	_ = os.RemoveAll(aside) // The next start tries again.
	return nil
}
