package render

import (
	"context"
	"slices"
	"testing"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/source/tree"
)

func TestWorkersAreReusedUntilTheyDie(t *testing.T) {
	p := NewPool(2, Limits{})
	defer p.Close()
	job := HelmJob{Chart: tree.FromFiles(map[string][]byte{
		"Chart.yaml":       []byte("{name: a, version: 1.0.0}"),
		"templates/a.yaml": []byte(`{{ $_ := lookup "v1" "Pod" "" "" }}`),
	})}
	render := func(meanwhile func()) error {
		_, err := p.Helm(t.Context(), job, HelmHost{Lookup: func(context.Context, string, string, string, string) ([]byte, error) {
			meanwhile()
			return nil, nil
		}})
		return err
	}

	p.Warm()
	first := p.idle[0]
	if err := render(func() {}); err != nil || len(p.idle) != 1 || p.idle[0] != first {
		t.Fatalf("error = %v, idle = %v, want the warmed worker %p", err, p.idle, first)
	}
	if environment := first.cmd.Environ(); !slices.Equal(environment, []string{"GOGC=400"}) {
		t.Errorf("the worker has the environment %q", environment)
	}

	if err := render(first.kill); !fault.Is(err, fault.Temporary) || len(p.idle) != 0 {
		t.Errorf("killed at work: error = %#v, idle = %v", err, p.idle)
	}

	p.Warm()
	p.idle[0].kill()
	<-p.idle[0].exited
	if err := render(func() {}); err != nil {
		t.Errorf("killed while idle: %v", err)
	}
}
