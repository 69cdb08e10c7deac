package git_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/source/git"
	"github.com/preflux/preflux/kube/internal/source/git/gittest"
	"github.com/preflux/preflux/kube/internal/source/tree"
	"github.com/preflux/preflux/kube/internal/source/tree/treetest"
)

type files = gittest.Files

const url = "https://example.com/acme/fleet"

func open(t testing.TB, dir string, limits git.Limits) *git.Repo {
	t.Helper()
	repo, err := git.Open(t.Context(), dir, limits)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(repo.Close)
	return repo
}

func merge(t testing.TB, repo *git.Repo, revs git.Revisions) *git.Merged {
	t.Helper()
	m, err := repo.Merge(t.Context(), revs)
	if err != nil {
		t.Fatal(err)
	}
	return m
}

// diverged returns a repository on main, which has moved on since the branch change left it.
func diverged(t *testing.T) *gittest.Repo {
	r := gittest.New(t, files{"apps/a": "1", "apps/b": "1"})
	r.Git("switch", "-qc", "change")
	r.Commit(files{"apps/a": "2"})
	r.Git("switch", "-q", "main")
	r.Commit(files{"apps/b": "2"})
	return r
}

func TestStaleBranchShowsOnlyItsOwnEffect(t *testing.T) {
	r := diverged(t)
	mirror := t.TempDir()
	r.Git("clone", "-q", "--mirror", ".", mirror)
	for name, dir := range map[string]string{"checkout": r.Dir, "subfolder": filepath.Join(r.Dir, "apps"), "mirror": mirror} {
		t.Run(name, func(t *testing.T) {
			m := merge(t, open(t, dir, git.Limits{}), git.Revisions{Head: "change", URL: url})
			treetest.Want(t, m.Base, files{"apps/a": "1", "apps/b": "2"})
			treetest.Want(t, m.Head, files{"apps/a": "2", "apps/b": "1"})
			treetest.Want(t, m.Merge, files{"apps/a": "2", "apps/b": "2"})
			if m.Branch != "main" || m.BaseCommit != r.Git("rev-parse", "main") || m.HeadCommit != r.Git("rev-parse", "change") {
				t.Errorf("got %+v", m)
			}
		})
	}
}

func TestDefaultsComeFromOrigin(t *testing.T) {
	r := gittest.New(t, files{"a": "1"})
	r.Git("branch", "-m", "trunk")
	clone := t.TempDir()
	r.Git("clone", "-q", ".", clone)
	r.Git("-C", clone, "remote", "set-url", "origin", "https://user:token@example.com/acme/fleet")
	if m := merge(t, open(t, clone, git.Limits{}), git.Revisions{}); m.Branch != "trunk" || m.URL != url {
		t.Errorf("got branch %q at %q, want trunk at %s", m.Branch, m.URL, url)
	}
}

func TestWorkingTreeIsReadAndLeftAlone(t *testing.T) {
	r := gittest.New(t, files{".gitignore": "*.log", "edited": "1", "deleted": "1", "staged": "1"})
	r.Write(files{"staged": "2"})
	r.Git("add", "staged")
	r.Write(files{"edited": "2", "deleted": gittest.Deleted, "new/file": "2", "build.log": "2"})
	snapshot := func() (listing []string) {
		for name, e := range readFolder(t, filepath.Join(r.Dir, ".git")).Files() {
			listing = append(listing, name+" "+e.ID)
		}
		return listing
	}
	before := snapshot()

	m := merge(t, open(t, r.Dir, git.Limits{}), git.Revisions{URL: url})
	treetest.Want(t, m.Merge, files{".gitignore": "*.log", "edited": "2", "staged": "2", "new/file": "2"})
	if after := snapshot(); !slices.Equal(before, after) {
		t.Errorf(".git changed from %v to %v", before, after)
	}
}

func readFolder(t *testing.T, dir string) *tree.Tree {
	contents := map[string][]byte{}
	err := filepath.WalkDir(dir, func(name string, e os.DirEntry, err error) error {
		if err == nil && !e.IsDir() {
			contents[name], err = os.ReadFile(name)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return tree.FromFiles(contents)
}

func TestOpenRepoSeesLaterCommitsAndSharesFolders(t *testing.T) {
	r := gittest.New(t, files{"same/f": "1", "edited/f": "1"})
	repo := open(t, r.Dir, git.Limits{})
	first := merge(t, repo, git.Revisions{Head: "main", URL: url})
	r.Commit(files{"edited/f": "2"})
	r.Git("gc", "-q", "--prune=now")
	second := merge(t, repo, git.Revisions{Head: "main", URL: url})
	treetest.Want(t, second.Merge, files{"same/f": "1", "edited/f": "2"})
	if first.Merge.Sub("same") != second.Merge.Sub("same") {
		t.Error("an unchanged folder was read again")
	}
}

func TestAtNeedsNoRemote(t *testing.T) {
	m, err := open(t, diverged(t).Dir, git.Limits{}).At(t.Context(), git.Revisions{Head: "change"})
	if err != nil {
		t.Fatal(err)
	}
	treetest.Want(t, m.Merge, files{"apps/a": "2", "apps/b": "1"})
	if m.Base != m.Merge || m.Branch != "main" {
		t.Errorf("got %+v", m)
	}
}

func TestErrorsNameTheFix(t *testing.T) {
	r := diverged(t)
	r.Git("switch", "-qc", "clash", "main~")
	r.Commit(files{"apps/b": "3"})
	shallow := t.TempDir()
	r.Git("clone", "-q", "--depth=1", "--no-single-branch", "file://"+r.Dir, shallow)
	for name, c := range map[string]struct {
		dir   string
		revs  git.Revisions
		words string
	}{
		"conflict":     {r.Dir, git.Revisions{Head: "clash", URL: url}, "conflicts with main in apps/b: merge or rebase"},
		"unknown head": {r.Dir, git.Revisions{Head: "nope", URL: url}, `head "nope" is not a commit`},
		"unknown base": {r.Dir, git.Revisions{Base: "nope", URL: url}, `base "nope" is not a commit`},
		"option":       {r.Dir, git.Revisions{Head: "--all", URL: url}, "is not a commit"},
		"bare commit":  {r.Dir, git.Revisions{Base: r.Git("rev-parse", "main"), URL: url}, "--branch"},
		"no origin":    {r.Dir, git.Revisions{Head: "change"}, "--repo-url"},
		"shallow":      {shallow, git.Revisions{Base: "main", Head: "origin/change"}, "git fetch --unshallow"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := open(t, c.dir, git.Limits{}).Merge(t.Context(), c.revs)
			treetest.WantError(t, err, fault.Temporary, c.words)
		})
	}
}

func TestOpenRefuses(t *testing.T) {
	_, err := git.Open(t.Context(), t.TempDir(), git.Limits{})
	treetest.WantError(t, err, fault.Temporary, "cannot open a Git repository")

	bin := t.TempDir()
	if err := os.WriteFile(filepath.Join(bin, "git"), []byte("#!/bin/sh\necho git version 2.37.1\n"), 0o700); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", bin)
	_, err = git.Open(t.Context(), ".", git.Limits{})
	treetest.WantError(t, err, fault.Temporary, "needs git 2.38 or later")
}

func TestLimits(t *testing.T) {
	r := gittest.New(t, files{"a/1": "12345", "b/2": "12345", "b/3": ""})
	for words, limits := range map[string]git.Limits{"limit of 2 files": {Files: 2}, "limit of 9 bytes": {Bytes: 9}} {
		_, err := open(t, r.Dir, limits).At(t.Context(), git.Revisions{Head: "main"})
		treetest.WantError(t, err, fault.Failed, words)
	}

	t.Run("a folder repeated within itself", func(t *testing.T) {
		id := r.Git("rev-parse", "main:a")
		for range 40 {
			id = r.Git("-c", "alias.twice=!printf '040000 tree "+id+"\\t%s\\n' x y | git mktree", "twice")
		}
		_, err := open(t, r.Dir, git.Limits{}).Tree(t.Context(), id)
		treetest.WantError(t, err, fault.Failed, "limit of 200000 files")
	})
}

func TestFind(t *testing.T) {
	r := gittest.New(t, nil)
	first := r.Git("rev-parse", "HEAD")
	r.Git("tag", "-am", "Release", "v1.2.0")
	second := r.Commit(files{"a": "1"})
	r.Git("tag", "v1.10.0")
	r.Git("update-ref", "refs/remotes/origin/main", first)
	repo := open(t, r.Dir, git.Limits{})
	for ref, want := range map[git.Ref]string{
		{Kind: git.Tag, Value: "v1.2.0"}:                   first,
		{Kind: git.SemVer, Value: "1.x"}:                   second,
		{Kind: git.Branch, Value: "main"}:                  first,
		{Kind: git.Commit, Value: second}:                  second,
		{Kind: git.Name, Value: "refs/tags/v1.10.0"}:       second,
		{Kind: git.Tag, Value: "main"}:                     "",
		{Kind: git.Commit, Value: strings.Repeat("1", 40)}: "",
	} {
		if got, err := repo.Find(t.Context(), ref); got != want || err != nil {
			t.Errorf("Find(%s) = %q, %v, want %q", ref, got, err, want)
		}
	}
}

// BenchmarkMerge merges a new one-file change into a packed mirror.
func BenchmarkMerge(b *testing.B) {
	for _, folders := range []int{200, 2000} {
		fleet := files{}
		for i := range folders {
			for _, name := range []string{"kustomization.yaml", "objects.yaml"} {
				fleet[fmt.Sprintf("apps/app%d/%s", i, name)] = fmt.Sprint(name, i)
			}
		}
		r := gittest.New(b, fleet)
		r.Git("gc", "-q")
		r.Git("switch", "-qc", "change")
		dir, revs := filepath.Join(r.Dir, ".git"), git.Revisions{Base: "main", Head: "change", Branch: "main", URL: url}
		r.Commit(files{"apps/app7/objects.yaml": "new"})

		b.Run(fmt.Sprint("cold/", folders), func(b *testing.B) {
			for b.Loop() {
				repo := open(b, dir, git.Limits{})
				merge(b, repo, revs)
				repo.Close()
			}
		})
		b.Run(fmt.Sprint("warm/", folders), func(b *testing.B) {
			repo := open(b, dir, git.Limits{})
			merge(b, repo, revs)
			for i := 0; b.Loop(); i++ {
				b.StopTimer()
				r.Commit(files{"apps/app7/objects.yaml": fmt.Sprint(i)})
				b.StartTimer()
				merge(b, repo, revs)
			}
		})
	}
}
