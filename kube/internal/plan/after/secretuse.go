package after

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/preflux/preflux/kube/internal/cluster/policy"
	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/effect"
	"github.com/preflux/preflux/kube/internal/plan/result"
	"github.com/preflux/preflux/kube/internal/plan/secretuse"
	"github.com/preflux/preflux/kube/internal/plan/view"
	"github.com/preflux/preflux/kube/internal/secrecy/mask"
	"github.com/preflux/preflux/kube/internal/secrecy/redact"
)

// A withheld is the lasting limit that a policy may not judge an object. [Unverified] turns it into its note.
type withheld struct {
	error
	note result.Note
}

func (w withheld) Unwrap() error { return w.error }

// Admits returns [policy.Request.Admit] for a request that is made from an object.
// A policy that the change brings, or gives new parameters, may see no secret.
func (r Reader) Admits(subject flux.ID) func(context.Context, policy.Binding, []flux.ID) error {
	return func(ctx context.Context, b policy.Binding, params []flux.ID) error {
		return r.admit(ctx, b, subject, params)
	}
}

func (r Reader) admit(ctx context.Context, b policy.Binding, subject flux.ID, params []flux.ID) error {
	var causes []flux.ID
	for _, id := range append([]flux.ID{b.ID(), b.Policy()}, params...) {
		if e := r.Changed(id); e != nil && !e.Drift && e.Action != result.Adopt {
			causes = append(causes, e.Owner)
		}
	}
	v := view.New(r.from.Env, r.from.Overlay, view.Merge, flux.ID{})
	if len(causes) == 0 || r.from.before || v.Secrets.Accepted {
		return nil
	}
	gate, err := v.Secrets.Gate(ctx, secretuse.Use{
		By: redact.Sprintf("%s, as this change has it", secretuse.Name(b.Policy())),
		Known: func(ctx context.Context) (known bool, err error) {
			for _, owner := range causes {
				if known, err = v.OnlyBumped(ctx, owner); !known {
					break
				}
			}
			return known, err
		},
	})
	if err != nil || gate.Open() {
		return err
	}
	for _, id := range append([]flux.ID{subject, flux.NewID(flux.NamespaceKind, "", subject.Namespace)}, params...) {
		fields, err := r.secretsIn(ctx, id)
		if err != nil {
			return err
		}
		gate.Withholds(secretuse.NamesIn(id, fields)...)
	}
	if !gate.Withheld() {
		return nil
	}
	return withheld{fault.Unverifiedf("a new use of a secret waits for a second person"), v.Secrets.Notes()[0]}
}

// secretsIn returns the secret fields of an object that a policy can see.
func (r Reader) secretsIn(ctx context.Context, id flux.ID) ([]secretuse.Field, error) {
	if id.Name == "" {
		return nil, nil
	}
	live, forms, err := r.formsOf(ctx, id)
	if id.GroupKind == flux.NamespaceKind && len(forms) == 0 {
		live = nil // The labels of a namespace that was made by hand are no secret.
	}
	return slices.DeleteFunc(secretuse.FieldsOver(live, forms...), func(f secretuse.Field) bool {
		return id.GroupKind == flux.SecretKind && f.Path.Under("data") // A policy is given a Secret without it.
	}), err
}

// formsOf returns a live object, or nil, and what its owners render of it.
func (r Reader) formsOf(ctx context.Context, id flux.ID) (live *unstructured.Unstructured, forms []mask.Object, err error) {
	for v, e := range r.from.Effects(func(e *effect.Effect) bool {
		return e.Key == effect.Key{Host: r.Live.Host, ID: id} && e.Manifest != nil
	}) {
		base, err := v.BaseOf(ctx, e)
		return e.Live, e.Forms(base), err
	}
	for _, v := range r.from.Outcome.Verdicts {
		if hook := v.Merge.Find(id); hook != nil {
			return nil, []mask.Object{hook.Object}, nil
		}
	}
	if live, err = r.Live.Get(ctx, id); live == nil {
		return nil, nil, err
	}
	if producer := flux.OwnerIn(live.GetLabels()); r.from.Env.Flux.Owners[producer] != nil {
		built, err := view.OfLive(r.from.Env).BuildLive(ctx, producer, id.Name)
		if fault.Is(err, fault.Temporary) {
			return nil, nil, err
		}
		if m := built.Find(id); m != nil {
			forms = append(forms, m.Object)
		}
	}
	return live, forms, nil
}
