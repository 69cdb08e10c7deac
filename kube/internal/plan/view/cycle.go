package view

import (
	"context"
	"reflect"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/preflux/preflux/kube/internal/diff"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/memo"
	"github.com/preflux/preflux/kube/internal/secrecy/mask"
	"github.com/preflux/preflux/kube/internal/secrecy/redact"
)

// Cycles traces the live objects that their own producer is built from, as a root that manages itself is.
//
// It starts from what Git says whatever the variables are, and builds again until nothing changes.
// So a value that only the cycle itself keeps alive, as in TOKEN: ${TOKEN}, stays secret.
type Cycles struct {
	// drafts has a ledger of its own, since its builds take some public values for secret.
	drafts *Env
	ledger *redact.Ledger
	traced memo.Group[flux.ID, mask.Object]
}

// NewCycles returns the Cycles for an Env that is otherwise complete.
func NewCycles(env *Env) *Cycles {
	drafts := *env
	drafts.Ledger, drafts.Draft = redact.NewLedger(), true
	return &Cycles{drafts: &drafts, ledger: env.Ledger}
}

// maxRounds bounds the chains of variables within a cycle that are followed to their end.
const maxRounds = 16

func (c *Cycles) trace(ctx context.Context, object *unstructured.Unstructured) (mask.Object, error) {
	return c.traced.Do(ctx, flux.IDOf(object), func() (mask.Object, error) {
		traced, err := (&assumptions{env: c.drafts}).settle(ctx, object)
		if err != nil {
			c.ledger.AddSecretsOf(c.drafts.Ledger) // The error may quote them.
		}
		return traced, err
	})
}

// assumptions hold, for each object at which a cycle closes, the origin of its values as far as it is known.
type assumptions struct {
	env     *Env
	objects []mask.Object
}

func (a *assumptions) settle(ctx context.Context, object *unstructured.Unstructured) (mask.Object, error) {
	if _, err := a.of(ctx, object); err != nil {
		return mask.Object{}, err
	}
	for range maxRounds {
		settled := true
		for i := 0; i < len(a.objects); i++ { // A build may add more.
			draft := OfLive(a.env)
			draft.tracing.assumed = a
			traced, err := draft.traceToProducer(ctx, a.objects[i].Real)
			if err != nil {
				return mask.Object{}, err
			}
			settled = settled && reflect.DeepEqual(traced.StandIn, a.objects[i].StandIn)
			a.objects[i] = traced
		}
		if settled {
			return a.objects[0], nil
		}
	}
	return mask.PropagateTaint(object, mask.Object{}, diff.Keys("spec"), diff.Keys("data")), nil
}

func (a *assumptions) of(ctx context.Context, object *unstructured.Unstructured) (mask.Object, error) {
	for _, assumed := range a.objects {
		if flux.IDOf(assumed.Real) == flux.IDOf(object) {
			return assumed, nil
		}
	}
	draft := OfLive(a.env)
	draft.tracing.shallow = true
	first, err := draft.traceToProducer(ctx, object)
	if err == nil {
		a.objects = append(a.objects, first)
	}
	return first, err
}
