package build_test

import (
	"testing"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/plan/build"
	"github.com/preflux/preflux/kube/internal/plan/secretuse"
	"github.com/preflux/preflux/kube/internal/render"
)

func TestARenderIsRefusedIfASecretGetsAroundItsGate(t *testing.T) {
	closed, err := new(secretuse.Keeper).Gate(t.Context(), secretuse.Use{})
	if err != nil {
		t.Fatal(err)
	}
	for name, gate := range map[string]*secretuse.Gate{"no gate": nil, "a closed gate": closed} {
		// A render may have its secret from the start, or come across it.
		for _, atOnce := range []bool{true, false} {
			ran := false
			rendered, err := build.Renders{
				Gate:            gate,
				Real:            func() (*render.Output, error) { ran = true; return &render.Output{}, nil },
				HasSecretInputs: func() bool { return atOnce || ran },
			}.Run()
			if !fault.Is(err, fault.Unverified) || rendered.Real != nil || ran == atOnce {
				t.Errorf("with %s, the render ran: %t, and gave %v and %v", name, ran, rendered.Real, err)
			}
		}
	}
}
