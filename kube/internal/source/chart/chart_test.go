package chart_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"helm.sh/helm/v4/pkg/chart/loader/archive"
	"helm.sh/helm/v4/pkg/chart/v2/loader"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/source/chart"
	"github.com/preflux/preflux/kube/internal/source/tree"
	"github.com/preflux/preflux/kube/internal/source/tree/treetest"
)

type files = map[string]string

func metadata(name, version, dependencies string) string {
	return fmt.Sprintf("{apiVersion: v2, name: %s, version: %s, appVersion: '7', dependencies: [%s]}", name, version, dependencies)
}

// download serves any chart, at the very version that is asked for.
func download(_, name, version string) (*tree.Tree, error) {
	return treetest.New(files{"Chart.yaml": metadata(name, version, "")}), nil
}

var builder = chart.Builder{Download: download, Unpack: func(archive tree.Entry) (*tree.Tree, error) {
	data, err := archive.Read()
	if err != nil {
		return nil, err
	}
	return tree.FromArchive(data, chart.CheckSize)
}}

func unpack(archive []byte) (*tree.Tree, error) {
	return builder.Build(context.Background(), tree.FromFiles(map[string][]byte{"app.tgz": archive}), "app.tgz")
}

func TestUnpack(t *testing.T) {
	got, err := unpack(treetest.Archive(files{"app/Chart.yaml": "a", "app/templates/x.yaml": "\xef\xbb\xbfb"}))
	if err != nil {
		t.Fatal(err)
	}
	treetest.Want(t, got, files{"Chart.yaml": "a", "templates/x.yaml": "b"})

	for words, archive := range map[string][]byte{
		"not an archive":             []byte("apiVersion: v2"),
		"leaves its folder":          treetest.Archive(files{"app/../x": ""}),
		"outside the chart's folder": treetest.Archive(files{"Chart.yaml": ""}),
		"past the limit of 100 MiB":  claiming(t, chart.MaxSize+1),
	} {
		_, err := unpack(archive)
		treetest.WantError(t, err, fault.Failed, words)
	}
}

// claiming returns the start of an archive whose one file has the given size.
func claiming(t *testing.T, size int64) []byte {
	var start bytes.Buffer
	zipped := gzip.NewWriter(&start)
	if err := errors.Join(tar.NewWriter(zipped).WriteHeader(&tar.Header{Name: "app/big", Size: size}), zipped.Close()); err != nil {
		t.Fatal(err)
	}
	return start.Bytes()
}

func TestHelmIgnore(t *testing.T) {
	got, err := builder.Build(t.Context(), treetest.New(files{
		"app/Chart.yaml": metadata("app", "1.0.0", ""), "app/.helmignore": "*.md\nci/\n",
		"app/docs/a.md": "", "app/ci/values.yaml": "", "app/templates/.swap": "", "app/templates/a.yaml": "",
	}), "./app")
	if err != nil {
		t.Fatal(err)
	}
	treetest.WantPaths(t, got, ".helmignore", "Chart.yaml", "templates/a.yaml")
}

func TestDependencies(t *testing.T) {
	packaged := string(treetest.Archive(files{"db/Chart.yaml": metadata("db", "1.0.0", "")}))
	const db, lib = "{name: db, version: 2.0.0, repository: 'https://example.com'}", "{name: lib, version: 1.x, repository: 'file://../lib'}"
	for name, c := range map[string]struct {
		dependencies string
		more         files
		want         []string
	}{
		"remote and local":  {db + "," + lib, nil, []string{"db 2.0.0", "lib 1.5.0"}},
		"vendored":          {db + "," + lib, files{"app/charts/x.tgz": packaged}, []string{"db 1.0.0", "lib 1.5.0"}},
		"as many as needed": {lib, files{"app/charts/x.tgz": packaged}, []string{"db 1.0.0"}},
		"aliased":           {lib + ",{name: lib, alias: other, version: 1.x, repository: 'file://../lib'}", nil, []string{"lib 1.5.0", "other 1.5.0"}},
		"locked":            {db, files{"app/Chart.lock": "dependencies: [" + strings.Replace(db, "2.0.0", "2.0.1", 1) + "]"}, []string{"db 2.0.1"}},
	} {
		t.Run(name, func(t *testing.T) {
			artifact := treetest.New(files{"app/Chart.yaml": metadata("app", "1.0.0", c.dependencies), "lib/Chart.yaml": metadata("lib", "1.5.0", "")})
			built, err := builder.Build(t.Context(), tree.Overlay(artifact, treetest.New(c.more)), "app")
			if err != nil {
				t.Fatal(err)
			}
			var buffered []*archive.BufferedFile
			for name, content := range treetest.Read(t, built) {
				buffered = append(buffered, &archive.BufferedFile{Name: name, Data: []byte(content)})
			}
			loaded, err := loader.LoadFiles(buffered)
			if err != nil {
				t.Fatal(err)
			}
			var got []string
			for _, dep := range loaded.Dependencies() {
				got = append(got, dep.Name()+" "+dep.Metadata.Version)
			}
			if slices.Sort(got); !slices.Equal(got, c.want) {
				t.Errorf("Helm loads %v, want %v", got, c.want)
			}
		})
	}
}

func TestBrokenCharts(t *testing.T) {
	for words, artifact := range map[string]files{
		`no chart at "app"`:         {"other/Chart.yaml": ""},
		"has no Chart.yaml":         {"app/values.yaml": ""},
		"Chart.yaml is not valid":   {"app/Chart.yaml": "name: app"},
		".helmignore is not valid":  {"app/.helmignore": "**/x"},
		`no chart at "etc"`:         {"app/Chart.yaml": metadata("app", "1.0.0", "{name: x, version: 1.x, repository: 'file://../../../etc'}")},
		`which is not within "2.x"`: {"app/Chart.yaml": metadata("app", "1.0.0", "{name: app, version: 2.x, repository: 'file://.'}")},
	} {
		built, err := builder.Build(t.Context(), treetest.New(artifact), "app")
		if err == nil {
			_, err = chart.New(built, "")
		}
		treetest.WantError(t, err, fault.Failed, words)
	}
}

func TestBuildMetadata(t *testing.T) {
	c, err := chart.New(treetest.New(files{"Chart.yaml": metadata("app", "v1.0.0+old", "")}), "abc.2")
	if err != nil {
		t.Fatal(err)
	}
	if c.Name != "app" || c.Version != "1.0.0+abc.2" || c.AppVersion != "7" || !strings.Contains(treetest.Read(t, c.Files)["Chart.yaml"], c.Version) {
		t.Errorf("got %+v", c)
	}
}

func TestValuesFilesReplaceTheDefaults(t *testing.T) {
	own := treetest.New(files{"values.yaml": "dropped: true"})
	from := treetest.New(files{"a.yaml": "{m: {x: 1, z: 1}, l: [1]}", "b.yaml": "{m: {z: 2}, l: [2]}"})
	values := chart.ValuesFiles{Paths: []string{"./a.yaml", "absent.yaml", "b.yaml"}}
	_, err := values.Apply(own, from)
	treetest.WantError(t, err, fault.Failed, `"absent.yaml" does not exist`)

	values.IgnoreMissing = true
	got, err := values.Apply(own, from)
	if err != nil {
		t.Fatal(err)
	}
	treetest.Want(t, got, files{"values.yaml": "l:\n- 2\nm:\n  x: 1\n  z: 2\n"})
}
