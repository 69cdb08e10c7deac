package render_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/render"
	"github.com/preflux/preflux/kube/internal/source/tree"
)

// remoteHost serves URLs and one repository, whose folder is the last word of a spec's path. It logs what is asked.
func remoteHost(source string, urls map[string]string, repository string, asked *[]string) render.KustomizeHost {
	return render.KustomizeHost{
		Files: files(source),
		File: func(_ context.Context, url string) ([]byte, error) {
			*asked = append(*asked, "file "+url)
			if text, ok := urls[url]; ok {
				return []byte(text), nil
			}
			return nil, fault.Failf("not found")
		},
		Base: func(_ context.Context, spec string) (*tree.Tree, string, error) {
			*asked = append(*asked, "base "+spec)
			location, _, _ := strings.Cut(spec, "?")
			return files(repository), location[strings.LastIndex(location, "/")+1:], nil
		},
	}
}

func TestRemoteContentComesThroughTheHost(t *testing.T) {
	var asked []string
	host := remoteHost(`
-- kustomization.yaml --
resources:
- https://example.com/acme/lib/install.yaml
- https://example.com/acme/lib//one?ref=v1
- https://example.com/acme/lib/two
patches:
- path: https://example.com/patch.yaml`,
		map[string]string{
			"https://example.com/acme/lib/install.yaml": configMap("file"),
			"https://example.com/acme/lib/two":          "<html>",
			"https://example.com/patch.yaml":            configMap("file") + "data: {patched: a}",
		}, `
-- one/kustomization.yaml --
resources: [../inner, "git@example.com:acme/lib/three"]
-- inner/kustomization.yaml --
configMapGenerator: [{name: one, options: {disableNameSuffixHash: true}}]
-- two/kustomization.yaml --
resources: [a.yaml]
-- two/a.yaml --
`+configMap("two")+`-- three/kustomization.yaml --
resources: [a.yaml]
-- three/a.yaml --
`+configMap("three"), &asked)

	out := build(t, render.KustomizeJob{Lint: true}, host)
	if got := names(t, out.Objects); got != "file one three two" || !out.Remote || field(t, out.Objects[0], "data.patched") != "a" {
		t.Errorf("objects = %s, first %s, Remote = %t", got, out.Objects[0].JSON, out.Remote)
	}
	for _, o := range out.Objects {
		if o.File != "kustomization.yaml" {
			t.Errorf("%s is traced to %q", o.JSON, o.File)
		}
	}
	want := []string{
		"file https://example.com/acme/lib/install.yaml", "base https://example.com/acme/lib//one?ref=v1", "base git@example.com:acme/lib/three",
		"file https://example.com/acme/lib/two", "base https://example.com/acme/lib/two", "file https://example.com/patch.yaml",
	}
	if !slices.Equal(asked, want) {
		t.Errorf("asked for %q, want %q", asked, want)
	}
}

func TestOriginsNameTheRemoteRepository(t *testing.T) {
	host := remoteHost("-- kustomization.yaml --\nbases: ['github.com/acme/lib/app?ref=v1']", nil,
		"-- app/kustomization.yaml --\nresources: [a.yaml]\n-- app/a.yaml --\n"+configMap("a"), new([]string))
	got := decode(t, build(t, render.KustomizeJob{}, host).Objects[0]).GetAnnotations()["config.kubernetes.io/origin"]
	if want := "path: app/a.yaml\nrepo: https://github.com/acme/lib\nref: v1\n"; got != want {
		t.Errorf("origin = %q, want %q", got, want)
	}
}

func TestBadRemoteBasesFailAtTheirEntry(t *testing.T) {
	for says, repository := range map[string]string{
		"no folder app":      "-- other/a --",
		"includes itself":    "-- app/kustomization.yaml --\nresources: [github.com/acme/lib/app]",
		"outside its folder": "-- app/kustomization.yaml --\nresources: [../a.yaml]\n-- a.yaml --\n" + configMap("a"),
		"outside the source": "-- app/kustomization.yaml --\nresources: [../../preflux.tree.0/a.yaml]",
		"does not exist":     "-- app/kustomization.yaml --\nresources: [gone.yaml]",
	} {
		t.Run(says, func(t *testing.T) {
			host := remoteHost("-- kustomization.yaml --\nresources:\n- github.com/acme/lib/app", nil, repository, new([]string))
			_, err := pool.Kustomize(t.Context(), render.KustomizeJob{}, host)
			if got := wantError(t, err, fault.Failed, says); got.File != "kustomization.yaml" || got.Line != 2 {
				t.Errorf("error is at %s:%d", got.File, got.Line)
			}
		})
	}
}

type brokenStore struct{}

func (brokenStore) ReadBlobs(...string) ([][]byte, error) { return nil, errors.New("the disk is gone") }

func TestTheClassOfAHostsErrorSurvives(t *testing.T) {
	for class, cause := range map[fault.Class]error{
		fault.Temporary:  errors.New("the cause"),
		fault.Failed:     fault.Failf("the cause"),
		fault.Unverified: fmt.Errorf("wrapped: %w", fault.Unverifiedf("the cause")),
	} {
		for _, kustomization := range []string{
			"resources: [github.com/acme/lib]",
			"resources: ['https://example.com/a.yaml']",
			`generators: ['{apiVersion: builtin, kind: ConfigMapGenerator, metadata: {name: a}, files: ["https://example.com/a"]}']`,
		} {
			_, err := pool.Kustomize(t.Context(), render.KustomizeJob{}, render.KustomizeHost{
				Files: files("-- kustomization.yaml --\n" + kustomization),
				File:  func(context.Context, string) ([]byte, error) { return nil, cause },
				Base:  func(context.Context, string) (*tree.Tree, string, error) { return nil, "", cause },
			})
			wantError(t, err, class, "the cause")
		}
	}

	_, err := pool.Kustomize(t.Context(), render.KustomizeJob{}, render.KustomizeHost{Files: files("-- kustomization.yaml --\nresources: [github.com/acme/lib]")})
	wantError(t, err, fault.Unverified, "remote content")

	unreadable := files("-- a.yaml --\n"+configMap("a")).With("kustomization.yaml", tree.Entry{ID: "1", Store: brokenStore{}})
	_, err = pool.Kustomize(t.Context(), render.KustomizeJob{}, render.KustomizeHost{Files: unreadable})
	wantError(t, err, fault.Temporary, "the disk is gone")
}
