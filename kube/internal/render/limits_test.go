package render_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	fluxapi "github.com/fluxcd/pkg/apis/kustomize"
	"golang.org/x/sync/errgroup"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/render"
)

const endless = "{{ range until 100000 }}{{ range until 100000 }}{{ end }}{{ end }}"

func aliasBomb() string {
	bomb := configMap("a") + "data:\n  a0: &a0 [x, x]\n"
	for i := 1; i < 40; i++ {
		bomb += fmt.Sprintf("  a%d: &a%[1]d [*a%d, *a%[2]d]\n", i, i-1)
	}
	return bomb
}

func newPool(t *testing.T, size int, limits render.Limits) *render.Pool {
	p := render.NewPool(size, limits)
	t.Cleanup(p.Close)
	return p
}

func buildSmall(ctx context.Context, p *render.Pool) error {
	_, err := p.Kustomize(ctx, render.KustomizeJob{}, render.KustomizeHost{Files: files("-- a.yaml --\n" + configMap("a"))})
	return err
}

func TestAliasBombsAreRefused(t *testing.T) {
	for name, c := range map[string]struct{ files, patch string }{
		"manifest":        {files: "-- a.yaml --\n" + aliasBomb()},
		"alias to itself": {files: "-- a.yaml --\n" + configMap("a") + "data: &a {b: *a}\n"},
		"kustomization":   {files: "-- kustomization.yaml --\n" + aliasBomb()},
		"nested":          {files: "-- a/kustomization.yaml --\n" + aliasBomb()},
		"patch file":      {files: "-- kustomization.yaml --\npatches: [{path: p}]\n-- p --\n" + aliasBomb()},
		"spec's patch":    {files: "-- a.yaml --\n" + configMap("a"), patch: aliasBomb()},
	} {
		t.Run(name, func(t *testing.T) {
			var job render.KustomizeJob
			if c.patch != "" {
				job.Spec.Patches = []fluxapi.Patch{{Patch: c.patch}}
			}
			_, err := pool.Kustomize(t.Context(), job, render.KustomizeHost{Files: files(c.files)})
			wantError(t, err, fault.Failed, "aliases expand")
		})
	}
	_, err := pool.Helm(t.Context(), release(aliasBomb()), render.HelmHost{})
	wantError(t, err, fault.Failed, "aliases expand")
}

// layers returns kustomizations in the folders 0 to last, each of which includes the next in the given way.
func layers(last int, include string) (render.KustomizeJob, render.KustomizeHost) {
	archive := fmt.Sprintf("-- %d/kustomization.yaml --\nresources: [a.yaml]\n-- %[1]d/a.yaml --\n%s", last, configMap("a"))
	for i := range last {
		archive += fmt.Sprintf("-- %d/kustomization.yaml --\n%s\n", i, strings.ReplaceAll(include, "NEXT", fmt.Sprint("../", i+1)))
	}
	var job render.KustomizeJob
	job.Spec.Path = "0"
	return job, render.KustomizeHost{Files: files(archive)}
}

func TestNestingIsLimited(t *testing.T) {
	job, host := layers(32, "resources: [NEXT]")
	build(t, job, host)
	job, host = layers(33, "resources: [NEXT]")
	_, err := pool.Kustomize(t.Context(), job, host)
	wantError(t, err, fault.Failed, "limit of 32 levels")
}

func TestObjectsAreLimited(t *testing.T) {
	job, host := layers(30, "resources: [NEXT, NEXT]")
	_, err := pool.Kustomize(t.Context(), job, host)
	wantError(t, err, fault.Failed, "limit of 20000 objects")

	p := newPool(t, 1, render.Limits{Objects: 1})
	_, err = p.Kustomize(t.Context(), render.KustomizeJob{}, render.KustomizeHost{Files: files("-- kustomization.yaml --\nconfigMapGenerator: [{name: a}, {name: b}]")})
	wantError(t, err, fault.Failed, "limit of 1 objects")
	_, err = p.Helm(t.Context(), release(configMap("a")+"---\n"+configMap("b")), render.HelmHost{})
	wantError(t, err, fault.Failed, "limit of 1 objects")
}

func TestTimeIsLimited(t *testing.T) {
	_, err := newPool(t, 1, render.Limits{Time: 300 * time.Millisecond}).Helm(t.Context(), release(endless), render.HelmHost{})
	wantError(t, err, fault.Failed, "time limit of 300ms")
}

func TestMemoryIsLimitedAndThePoolLivesOn(t *testing.T) {
	p := newPool(t, 1, render.Limits{Memory: 128 << 20})
	_, err := p.Helm(t.Context(), release(`{{ $all := list }}{{ range until 400 }}{{ $all = append $all (repeat 1000000 "x") }}{{ end }}`+endless), render.HelmHost{})
	wantError(t, err, fault.Failed, "memory limit of 128MiB")
	if err := buildSmall(t.Context(), p); err != nil {
		t.Error(err)
	}
}

func TestAValueThatHoldsItselfIsStopped(t *testing.T) {
	_, err := pool.Helm(t.Context(), release(`{{ $a := dict }}{{ $_ := set $a "a" $a }}{{ $a }}`), render.HelmHost{})
	wantError(t, err, fault.Failed, "stack limit")
}

func TestAPanicIsNotQuoted(t *testing.T) {
	_, err := pool.Kustomize(t.Context(), render.KustomizeJob{}, render.KustomizeHost{Files: files(`
-- kustomization.yaml --
openapi: {path: schema.yaml}
resources: [a.yaml]
-- schema.yaml --
*hunter2
-- a.yaml --
{apiVersion: example.com/v1, kind: Thing, metadata: {name: a}}`)})
	if got := wantError(t, err, fault.Failed, "panics"); strings.Contains(got.Message, "hunter2") {
		t.Errorf("%q quotes the input", got.Message)
	}
	if err := buildSmall(t.Context(), pool); err != nil {
		t.Error(err)
	}
}

func TestARenderEndsWithItsContextOrItsPool(t *testing.T) {
	p := newPool(t, 1, render.Limits{})
	interrupted := func(ctx context.Context, interrupt func()) error {
		_, err := p.Helm(ctx, release(`{{ $_ := lookup "v1" "Pod" "" "" }}`+endless), render.HelmHost{
			Lookup: func(context.Context, string, string, string, string) ([]byte, error) {
				go interrupt()
				return nil, nil
			},
		})
		return err
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	if err := interrupted(ctx, cancel); !errors.Is(err, context.Canceled) {
		t.Errorf("error = %v, want a cancellation", err)
	}
	if err := buildSmall(t.Context(), p); err != nil {
		t.Error(err)
	}
	wantError(t, interrupted(t.Context(), p.Close), fault.Temporary, "stopped")
	wantError(t, buildSmall(t.Context(), p), fault.Temporary, "stopped")
}

func TestConcurrentBuildsKeepApart(t *testing.T) {
	p := newPool(t, 2, render.Limits{})
	var group errgroup.Group
	for i := range 20 {
		group.Go(func() error {
			name := fmt.Sprintf("n%dn", i)
			out, err := p.Kustomize(t.Context(), render.KustomizeJob{}, render.KustomizeHost{Files: files("-- a.yaml --\n" + configMap(name))})
			if err == nil && !strings.Contains(string(out.Objects[0].JSON), name) {
				err = fmt.Errorf("build %d gave %s", i, out.Objects[0].JSON)
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		t.Error(err)
	}
}

func TestOutputIsLimited(t *testing.T) {
	job := release(`{{ range until 17 }}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: a{{ . }}}, data: {a: {{ repeat 1000000 "x" }}}}
{{ end }}`)
	_, err := newPool(t, 1, render.Limits{Memory: 256 << 20}).Helm(t.Context(), job, render.HelmHost{})
	wantError(t, err, fault.Failed, "output exceeds the limit of 16MiB")
}
