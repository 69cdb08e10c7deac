package reads_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"golang.org/x/tools/txtar"

	"github.com/preflux/preflux/kube/internal/render/reads"
	"github.com/preflux/preflux/kube/internal/source/tree"
)

// The tests of package render hold these sets against what real builds read.

func files(archive string) *tree.Tree {
	byName := map[string][]byte{}
	for _, file := range txtar.Parse([]byte(archive)).Files {
		byName[file.Name] = file.Data
	}
	return tree.FromFiles(byName)
}

func TestTouches(t *testing.T) {
	source := files(`
-- app/kustomization.yaml --
resources: [a.yaml, ../lib, ../missing]
configMapGenerator: [{name: a, files: [key=../conf/a.ini]}]
-- app/a.yaml --
-- lib/kustomization.yaml --
resources: [b.yaml, ../app]
-- lib/b.yaml --
-- plain/a.yaml --
-- plain/own/kustomization.yaml --
resources: [listed.yaml]
-- bare/README.md --
-- broken/kustomization.yaml --
resources: [`)
	for _, c := range []struct{ path, component, touched, untouched string }{
		{"./app/", "", "app/a.yaml app/Kustomization lib/b.yaml conf/a.ini missing missing/kustomization.yaml", "app/unlisted.yaml app/README.md lib/c.yaml conf/b.ini apps/a.yaml"},
		{"plain", "", "plain/new.yml plain/new/deep/a.yaml plain/new/Kustomization plain/own/listed.yaml plain/own/kustomization.yaml", "plain/README.md plain/own/unlisted.yaml other.yaml"},
		{"plain", "../extra", "extra/README.md extra/kustomization.yaml", "extras/a.yaml"},
		{"", "", "new.yaml plain/a.yaml lib/b.yaml", "README.md lib/c.yaml"},
		{"bare", "", "bare/README.md bare/a.yaml", "README.md"},
		{"absent", "", "absent/README.md", "a.yaml"},
		{"broken", "", "broken/kustomization.yaml", "broken/a.yaml"},
	} {
		set := reads.NewIndex().Of(source, c.path, strings.Fields(c.component))
		for want, names := range map[bool]string{true: c.touched, false: c.untouched} {
			for name := range strings.FieldsSeq(names) {
				if set.Touches([]string{name}) != want {
					t.Errorf("%q: Touches(%s) is not %t; paths are %q", c.path, name, want, set.Paths())
				}
			}
		}
	}
}

func TestPathsMarkTheSearchedFolder(t *testing.T) {
	got := reads.NewIndex().Of(files("-- app/a.yaml --"), "app", nil).Paths()
	if want := []string{"app/", "app/Kustomization", "app/kustomization.yaml", "app/kustomization.yml"}; !slices.Equal(got, want) {
		t.Errorf("paths = %q, want %q", got, want)
	}
}

func TestRemote(t *testing.T) {
	for target, want := range map[string]bool{
		"github.com/acme/lib?ref=v1": true, "git@example.com:acme/lib": true, "https://example.com/a.yaml": true, "git::ssh://example.com/a/b": true,
		"app@v1": false, "../lib": false,
	} {
		if got := reads.NewIndex().Of(files("-- kustomization.yaml --\nresources: ['"+target+"']"), ".", nil).Remote(); got != want {
			t.Errorf("%s: Remote() = %t", target, got)
		}
	}
}

func TestAnIndexFollowsChangesOutsideThePath(t *testing.T) {
	const app = "-- app/kustomization.yaml --\nresources: [../lib]\n-- lib/kustomization.yaml --\n"
	const deep = app + "resources: [../deep]\n-- deep/kustomization.yaml --\n"
	trees := []*tree.Tree{files(app + "resources: [a.yaml]"), files(deep + "resources: [b.yaml]"), files(deep + "resources: [c.yaml]"), files(deep)}
	index := reads.NewIndex()
	for range 2 {
		for i, source := range trees {
			if got, want := index.Of(source, "app", nil).Paths(), reads.NewIndex().Of(source, "app", nil).Paths(); !slices.Equal(got, want) {
				t.Errorf("tree %d: paths = %q, want %q", i, got, want)
			}
		}
	}
}

type flakyStore struct{ reads int }

func (s *flakyStore) ReadBlobs(...string) ([][]byte, error) {
	if s.reads++; s.reads == 1 {
		return nil, errors.New("not now")
	}
	return [][]byte{[]byte("resources: [a.yaml]")}, nil
}

func TestAnUnreadableFileTouchesEverythingUntilItIsRead(t *testing.T) {
	store, index := &flakyStore{}, reads.NewIndex()
	source := files("").With("app/kustomization.yaml", tree.Entry{ID: "1", Store: store})
	for _, want := range []bool{true, false, false} {
		if got := index.Of(source, "app", nil).Touches([]string{"README.md"}); got != want {
			t.Errorf("after %d reads: Touches = %t", store.reads, got)
		}
	}
	if store.reads != 2 {
		t.Errorf("the file was read %d times, want 2", store.reads)
	}
}

// BenchmarkFleet finds which of 2,000 Kustomizations a change reaches, with a warm index.
func BenchmarkFleet(b *testing.B) {
	var archive strings.Builder
	archive.WriteString("-- components/common/kustomization.yaml --\nkind: Component\n")
	paths := make([]string, 2000)
	for i := range paths {
		paths[i] = fmt.Sprint("./apps/", i)
		fmt.Fprintf(&archive, "-- apps/%d/kustomization.yaml --\nresources: [a.yaml]\ncomponents: [../../components/common]\n", i)
	}
	source, index, changed := files(archive.String()), reads.NewIndex(), []string{"apps/7/a.yaml"}
	reached := func() (count int) {
		for _, path := range paths {
			if index.Of(source, path, nil).Touches(changed) {
				count++
			}
		}
		return count
	}
	reached()
	for b.Loop() {
		if count := reached(); count != 1 {
			b.Fatalf("reached %d", count)
		}
	}
}

func TestKustomizationTooLargeToParseReadsEverything(t *testing.T) {
	source := files("-- a/kustomization.yaml --\nresources: [" + strings.Repeat("a,", 500_000) + "]\n-- b/b.yaml --\n")
	if !reads.NewIndex().Of(source, "a", nil).Touches([]string{"b/b.yaml"}) {
		t.Error("a file that the build may read does not count")
	}
}
