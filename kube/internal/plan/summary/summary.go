// Package summary says what the verdicts come to, as a [result.Cluster].
package summary

import (
	"cmp"
	"context"
	"reflect"
	"slices"

	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/after"
	"github.com/preflux/preflux/kube/internal/plan/effect"
	"github.com/preflux/preflux/kube/internal/plan/result"
	"github.com/preflux/preflux/kube/internal/secrecy/redact"
)

// Of returns the owners, changes, Secrets and notes of a cluster. After an error, it still holds what was checked.
// alters reports whether the change itself has a bearing on what an owner applies.
func Of(ctx context.Context, c *after.Cluster, alters func(*effect.Verdict) (bool, error)) (sum result.Cluster, err error) {
	listed := map[effect.Key]*effect.Effect{}
	for _, v := range c.Outcome.Verdicts {
		outcome, notes, proofErr := proofOf(c, v, alters)
		if err = cmp.Or(err, proofErr); outcome == result.Unverified && len(notes)+len(v.Effects) == 0 {
			continue // Nothing is known of it, and the change has no bearing on it.
		}
		sum.Owners = append(sum.Owners, result.Owner{
			ID: redact.Object(v.Owner.ID), Outcome: outcome, OptOut: v.OptOut(),
			Release: v.Release, Hooks: v.Hooks, Charts: v.Charts,
		})
		for _, e := range v.Effects {
			switch {
			case e.Action == result.NoAction && e.Status != effect.Refused && e.Status != effect.Unjudged:
				sum.Unchanged++
			case repeats(c, e, listed[e.Key]):
				continue
			case e.Action != result.NoAction && e.GroupKind != flux.HelmChartKind:
				listed[e.Key] = e
				change, changeErr := changeOf(ctx, v, e)
				change.Held = c.Outcome.Held(e)
				sum.Changes, err = append(sum.Changes, change), cmp.Or(err, changeErr)
			}
			if e.Secret != result.SecretUnlisted {
				sum.Secrets = append(sum.Secrets, result.Secret{Namespace: redact.Namespace(e.ID), Name: redact.Name(e.ID), State: e.Secret})
			}
		}
		sum.Notes = append(sum.Notes, placed(ctx, c, v, notes)...)
	}
	if c.Env.Mode.Fresh {
		evaluated := slices.DeleteFunc(c.Overlay.OwnerIDs(), func(id flux.ID) bool { return c.Outcome.Verdict(id) == nil })
		for _, stage := range c.Overlay.FreshOrder().Stages(evaluated) {
			sum.Stages = append(sum.Stages, redact.Objects(stage...))
		}
	}
	return sum, err
}

// repeats reports whether an effect makes the same change as one of another owner that declares the object too. earlier may be nil.
func repeats(c *after.Cluster, e, earlier *effect.Effect) bool {
	return earlier != nil && earlier.Owner != e.Owner && earlier.Action == e.Action &&
		c.Outcome.Held(earlier) == c.Outcome.Held(e) && reflect.DeepEqual(earlier.Fields, e.Fields)
}
