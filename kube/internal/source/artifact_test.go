package source_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/source"
	"github.com/preflux/preflux/kube/internal/source/git"
	"github.com/preflux/preflux/kube/internal/source/git/gittest"
	"github.com/preflux/preflux/kube/internal/source/remote/remotetest"
	"github.com/preflux/preflux/kube/internal/source/tree"
	"github.com/preflux/preflux/kube/internal/source/tree/treetest"
)

func TestFiltering(t *testing.T) {
	w := newWorld(t, files{"app/a.yaml": "", "app/logo.png": "", "apps/a.yaml": "", "b/a.yaml": "", ".github/ci": "", ".gitattributes": "", "link": "-> b"}, remotetest.Options{})
	plain := w.Tree
	// The cases share one cache, which must not mix their results up.
	for name, c := range map[string]struct {
		more       files
		spec, want string
	}{
		"defaults":           {nil, "", "app/a.yaml apps/a.yaml b/a.yaml"},
		"only a comment":     {files{".sourceignore": "# nothing"}, "", ".sourceignore app/a.yaml apps/a.yaml b/a.yaml"},
		"spec.ignore":        {nil, "ignore: a.yaml", ".github/ci app/logo.png"},
		"a nested file":      {files{"b/.sourceignore": "a.yaml"}, "", ".github/ci app/a.yaml app/logo.png apps/a.yaml b/.sourceignore"},
		"a recovered file":   {files{".sourceignore": "/*\n!/app/a.yaml"}, "", "app/a.yaml"},
		"another recovered":  {files{".sourceignore": "/*\n!/apps/a.yaml"}, "", "apps/a.yaml"},
		"spec.ignore wins":   {files{".sourceignore": "/*", "b/.sourceignore": "!*"}, "ignore: b/.*", "b/a.yaml"},
		"sparse by prefix":   {nil, "sparseCheckout: [./app]", "app/a.yaml apps/a.yaml"},
		"sparse with slash":  {nil, "sparseCheckout: [app/, b]", "app/a.yaml b/a.yaml"},
		"sparse hides rules": {files{".sourceignore": "/*"}, "sparseCheckout: [b]", "b/a.yaml"},
	} {
		t.Run(name, func(t *testing.T) {
			w.Tree = tree.Overlay(plain, treetest.New(c.more))
			w.propose("GitRepository/fleet", "url: $FLEET, ref: {branch: main}, "+c.spec)
			treetest.WantPaths(t, w.artifact("GitRepository/fleet").Files, strings.Fields(c.want)...)
		})
	}
}

// An empty folder builds to nothing, which prunes, while a missing one fails the build.
func TestEmptiedFolderStaysUnlessItIsIgnored(t *testing.T) {
	w := newWorld(t, files{"emptied/a": "", "ignored/a": "", ".sourceignore": "a\nignored/"}, remotetest.Options{})
	if got := w.artifact("GitRepository/fleet").Files; got.ID("emptied") == "" || got.ID("ignored") != "" {
		t.Errorf("got the ids %q and %q, want only the first", got.ID("emptied"), got.ID("ignored"))
	}
}

func TestUnchangedFoldersAreNotFilteredAgain(t *testing.T) {
	w := newWorld(t, files{"a/logo.png": "", "a/f": "1", "b/f": "1"}, remotetest.Options{})
	before := w.artifact("GitRepository/fleet").Files
	w.repo.Commit(files{"b/f": "2"})
	w.reload()
	after := w.artifact("GitRepository/fleet").Files
	treetest.Want(t, after, files{"a/f": "1", "b/f": "2"})
	if before.Sub("a") != after.Sub("a") {
		t.Error("the folder was made anew")
	}
}

func TestPinnedAndSuspendedSourcesKeepTheirCommit(t *testing.T) {
	w := newWorld(t, files{"a": "1"}, remotetest.Options{})
	old := w.Commit
	w.repo.Git("tag", "v1.0.0")
	w.repo.Commit(files{"a": "2"})
	w.reload()
	w.apply("GitRepository/range", "url: $FLEET, ref: {semver: 1.x}")
	w.apply("GitRepository/paused", "url: $FLEET, ref: {branch: main}").Object["status"] = map[string]any{"artifact": map[string]any{"revision": "main@sha1:" + old}}
	w.propose("GitRepository/paused", "url: $FLEET, ref: {branch: other}, suspend: true")
	for id, want := range (files{"GitRepository/fleet": "2", "GitRepository/range": "1", "GitRepository/paused": "1"}) {
		treetest.Want(t, w.artifact(id).Files, files{"a": want})
	}
}

func TestIncludeInAnotherRepository(t *testing.T) {
	w := newWorld(t, files{"shared/a": "ours", "other": ""}, remotetest.Options{})
	w.server.AddGit("acme/lib", gittest.New(t, files{"lib/a": "theirs", "logo.png": ""}).Dir)
	const lib = "url: '$SERVER/acme/lib.git', ref: {branch: main}, include: [{repository: {name: fleet}, "
	w.propose("GitRepository/lib", lib+"fromPath: ./shared, toPath: lib/in}]")
	a := w.artifact("GitRepository/lib")
	treetest.Want(t, a.Files, files{"lib/a": "theirs", "lib/in/a": "ours"})
	wantRepoPaths(t, a, files{"./lib/in/a": "shared/a", "lib/in/absent": "shared/absent", "lib/a": ""})

	w.propose("GitRepository/lib", lib+"toPath: lib}]")
	w.wantError("GitRepository/lib", fault.Failed, `toPath "lib" already exists`)
	w.propose("GitRepository/lib", lib+"fromPath: absent}]")
	w.wantError("GitRepository/lib", fault.Failed, `fromPath "absent" does not exist`)
}

func TestMappedSources(t *testing.T) {
	w := newWorld(t, files{"kubernetes/a": "1", "kubernetes/b": "1", "docs/a": ""}, remotetest.Options{})
	w.Mapped = files{}
	const tagged = "url: '$SERVER/elsewhere', ref: {tag: stable}"
	for id, spec := range (files{"OCIRepository/m": tagged, "GitRepository/m": tagged, "Bucket/m": "bucketName: fleet"}) {
		w.apply(id, spec+", ignore: b")
		w.Mapped[ref(id).String()] = "./kubernetes"
		a := w.artifact(id)
		treetest.Want(t, a.Files, files{"a": "1"})
		wantRepoPaths(t, a, files{"a": "kubernetes/a", ".": "kubernetes"})
	}
}

func TestOCIRepository(t *testing.T) {
	w := newWorld(t, nil, remotetest.Options{})
	layer := func(mediaType, content string) remotetest.Layer {
		return remotetest.Layer{MediaType: mediaType, Data: treetest.Archive(files{"a": content, "logo.png": ""})}
	}
	digests := files{}
	for _, tag := range []string{"latest", "v1.0.0", "1.1.0-rc.1", "1.1.0"} {
		digests[tag] = w.server.Push("fleet", tag, layer(remotetest.FluxMediaType, tag), layer("x/second", "second"))
	}
	for spec, want := range (files{
		"":                                     "latest",
		"ref: {tag: v1.0.0}":                   "v1.0.0",
		"ref: {tag: latest, semver: 1.x}":      "1.1.0",
		"layerSelector: {mediaType: x/second}": "second",
		"ref: {semver: '>=1.0.0-0', semverFilter: '-rc'}":         "1.1.0-rc.1",
		"ref: {semver: 1.x, digest: '" + digests["v1.0.0"] + "'}": "v1.0.0",
	}) {
		w.propose("OCIRepository/o", "url: '$REGISTRY/fleet', "+spec)
		treetest.Want(t, w.artifact("OCIRepository/o").Files, files{"a": want})
	}
	w.propose("OCIRepository/o", "url: '$REGISTRY/fleet', layerSelector: {operation: copy}")
	treetest.WantPaths(t, w.artifact("OCIRepository/o").Files, "a", "logo.png")
}

func TestSourcesThatCannotBeRead(t *testing.T) {
	w := newWorld(t, nil, remotetest.Options{})
	w.repo.Git("update-index", "--add", "--cacheinfo", "160000,"+strings.Repeat("1", 40)+",vendor")
	w.repo.Git("commit", "-qm", "Add a submodule")
	w.reload()
	w.secret[ref("GitRepository/hidden")] = true
	const fleet = "url: $FLEET, ref: {branch: main}, "
	for _, c := range []struct {
		id, spec string
		class    fault.Class
		words    string
	}{
		{"GitRepository/sparse", fleet + "sparseCheckout: [absent]", fault.Failed, `"absent" does not exist`},
		{"GitRepository/cycle", fleet + "include: [{repository: {name: cycle}}]", fault.Failed, "made from itself"},
		{"GitRepository/dangling", fleet + "include: [{repository: {name: absent}}]", fault.Failed, "GitRepository/flux/absent: the source does not exist"},
		{"GitRepository/paused", fleet + "suspend: true", fault.Failed, "has no artifact"},
		{"GitRepository/malformed", "url: [1]", fault.Failed, "not that of a GitRepository"},
		{"HelmRepository/h", "", fault.Failed, "serves no files"},
		{"GitRepository/modules", fleet + "recurseSubmodules: true", fault.Unverified, "submodule vendor"},
		{"GitRepository/hidden", "url: '$SERVER/s3cret'", fault.Unverified, "made from a secret"},
		{"GitRepository/ssh", "url: 'ssh://git@127.0.0.1/acme/lib', secretRef: {name: forbidden}", fault.Unverified, "SSH"},
		{"GitRepository/unfetched", "url: 'ssh://git@127.0.0.1/acme/fleet', ref: {tag: v9}, secretRef: {name: forbidden}", fault.Unverified, "has no tag v9"},
		{"GitRepository/cloud", "url: '$SERVER/a', provider: aws", fault.Unverified, "aws workload identity"},
		{"Bucket/b", "", fault.Unverified, "this Bucket"},
		{"ExternalArtifact/e", "", fault.Unverified, "this ExternalArtifact"},
	} {
		w.propose(c.id, c.spec)
		w.wantError(c.id, c.class, c.words)
	}
	if got := w.server.Requests(); len(got) > 0 {
		t.Errorf("the server got %v", got)
	}
}

func TestIncludesThatDoubleMeetTheLimit(t *testing.T) {
	w := newWorld(t, files{"a": ""}, remotetest.Options{})
	var err error
	if w.Repo, err = git.Open(t.Context(), w.repo.Dir, git.Limits{Files: 100}); err != nil {
		t.Fatal(err)
	}
	defer w.Repo.Close()
	previous := "fleet"
	for i := range 30 {
		w.propose(fmt.Sprint("GitRepository/n", i), strings.ReplaceAll(
			"url: $FLEET, ref: {branch: main}, include: [{repository: {name: NAME}, toPath: l}, {repository: {name: NAME}, toPath: r}]", "NAME", previous))
		previous = fmt.Sprint("n", i)
	}
	w.wantError("GitRepository/"+previous, fault.Failed, "limit of 100 files")
}

// BenchmarkArtifact filters a tree of 2,000 folders, of which one has changed.
func BenchmarkArtifact(b *testing.B) {
	fleet := files{}
	for i := range 2000 {
		for _, name := range []string{"kustomization.yaml", "objects.yaml", "logo.png"} {
			fleet[fmt.Sprintf("apps/app%d/%s", i, name)] = fmt.Sprint(name, i)
		}
	}
	w, base := newWorld(b, nil, remotetest.Options{}), treetest.New(fleet)
	for _, mode := range []string{"cold", "warm"} {
		b.Run(mode, func(b *testing.B) {
			for i := 0; b.Loop(); i++ {
				if mode == "cold" {
					w.Cache = source.NewCache()
				}
				w.Tree = base.With("apps/app7/objects.yaml", tree.NewFile(fmt.Append(nil, mode, i)))
				w.artifact("GitRepository/fleet")
			}
		})
	}
}
