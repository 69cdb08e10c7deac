package source_test

import (
	"testing"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/source/remote/remotetest"
	"github.com/preflux/preflux/kube/internal/source/tree/treetest"
)

const fromFleet = "sources: [{alias: repo, kind: GitRepository, name: fleet}], "

func (w *world) generate(copies string) {
	w.propose("ArtifactGenerator/g", fromFleet+"artifacts: [{name: out, copy: ["+copies+"]}]")
}

func TestGeneratorCopies(t *testing.T) {
	const a, b = "{m: {p: 1, q: 1}}", "{m: {q: 2}}"
	w := newWorld(t, files{
		"base/v.yaml": a, "base/sub/w.yaml": "w", "base/sub/README.md": "r", "Prod/v.yaml": b,
		"dist/deep/x.tgz": string(treetest.Archive(files{"x/f": "x", "x/logo.png": ""})), "dist/notes": "",
	}, remotetest.Options{})
	for name, c := range map[string]struct {
		copies          string
		want, repoPaths files
	}{
		"the content of a folder": {
			`{from: "@repo/base/**", to: "@artifact/out/", exclude: ["*.md"]}`,
			files{"out/v.yaml": a, "out/sub/w.yaml": "w"}, files{"out/sub/w.yaml": "base/sub/w.yaml", "elsewhere": ""},
		},
		"a folder keeps its name": {
			`{from: "@repo/base/", to: "@artifact/", exclude: ["sub/**"]}`, files{"base/v.yaml": a}, files{"base": "base"},
		},
		"other globs keep the path": {
			`{from: "@repo/base/*/*.yaml", to: "@artifact/out"}`, files{"out/base/sub/w.yaml": "w"}, files{"out/base/sub/w.yaml": "base/sub/w.yaml"},
		},
		"files": {
			`{from: "@repo/base/v.yaml", to: "@artifact/d/renamed"}, {from: "@repo/Prod/v.yaml", to: "@artifact/d"}`,
			files{"d/renamed": a, "d/v.yaml": b}, files{"d/renamed": "base/v.yaml", "d/v.yaml": "Prod/v.yaml"},
		},
		"later copies win": {
			`{from: "@repo/base/**", to: "@artifact/", exclude: [base/sub/README.md]}, {from: "@repo/Prod/**", to: "@artifact/"}`,
			files{"v.yaml": b, "sub/w.yaml": "w"}, files{"v.yaml": "Prod/v.yaml", "sub/w.yaml": "base/sub/w.yaml"},
		},
		"merge": {
			`{from: "@repo/base/v.yaml", to: "@artifact/"}, {from: "@repo/Prod/**", to: "@artifact/", strategy: Merge}`,
			files{"v.yaml": "m:\n  p: 1\n  q: 2\n"}, nil,
		},
		"extract": {`{from: "@repo/dist/**", to: "@artifact/out", strategy: Extract}`, files{"out/x/f": "x"}, files{"out/x/f": ""}},
	} {
		t.Run(name, func(t *testing.T) {
			w.generate(c.copies)
			got := w.artifact("ExternalArtifact/out")
			treetest.Want(t, got.Files, c.want)
			wantRepoPaths(t, got, c.repoPaths)
		})
	}

	t.Run("a path pattern", func(t *testing.T) {
		w.propose("ArtifactGenerator/g", fromFleet+`pathPattern: "@repo/{env}", artifacts: [{name: "app-{env}", copy: [{from: "@repo/{env}/**", to: "@artifact/"}]}]`)
		treetest.Want(t, w.artifact("ExternalArtifact/app-prod").Files, files{"v.yaml": b})
		w.wantError("ExternalArtifact/app-absent", fault.Failed, "does not exist")
	})

	for copies, words := range (files{
		`{from: "@repo/absent/**", to: "@artifact/"}`:                     "nothing in the source matches",
		`{from: "@repo/../base", to: "@artifact/"}`:                       "nothing in the source matches",
		`{from: "@typo/base", to: "@artifact/"}`:                          `no source "@typo"`,
		`{from: "@repo/base", to: "@artifact/../out"}`:                    "outside the artifact",
		`{from: "@repo/base", to: "@artifact/", exclude: ["["]}`:          "is not valid",
		`{from: "@repo/dist/notes", to: "@artifact/", strategy: Extract}`: "takes only",
	}) {
		w.generate(copies)
		w.wantError("ExternalArtifact/out", fault.Failed, words)
	}
}

func TestArtifactGoesWithItsGenerator(t *testing.T) {
	w := newWorld(t, nil, remotetest.Options{})
	w.apply("ExternalArtifact/out", "")
	w.side[ref("ExternalArtifact/out")].SetLabels(files{"source.extensions.fluxcd.io/generator": "uid"})
	w.wantError("ExternalArtifact/out", fault.Failed, "no ArtifactGenerator makes")
}
