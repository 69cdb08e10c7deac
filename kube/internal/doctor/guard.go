package doctor

import (
	"context"

	"github.com/preflux/preflux/kube/internal/cluster/guard"
	"github.com/preflux/preflux/kube/internal/cluster/live"
	"github.com/preflux/preflux/kube/internal/plan/engine"
)

// Guard checks the write guard alone. It fails if the cluster does not answer.
func Guard(ctx context.Context, e *engine.Engine, target engine.Target) (Diagnosis, error) {
	conn, err := e.Connect(target)
	if err != nil {
		return Diagnosis{}, err
	}
	catalog, err := conn.Client.Catalog(ctx)
	if err != nil {
		return Diagnosis{}, err
	}
	state, err := guard.Read(ctx, &live.Cluster{Client: conn.Client, Catalog: catalog})
	return diagnoseGuard(state), err
}

func diagnoseGuard(state guard.State) Diagnosis {
	const check = "write guard"
	switch {
	case state.Fault == "":
		return Diagnosis{Check: check, Detail: "the policy " + state.Policy + " denies this identity every write that is not a dry run"}
	case state.Required():
		return Diagnosis{Check: check, Err: state.Fault + "; preflux does not plan here until that is mended", Fix: state.Fix()}
	}
	return Diagnosis{Check: check, Detail: state.Fault, Fix: state.Fix()}
}
