package after

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/preflux/preflux/kube/fact"
	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/plan/effect"
	"github.com/preflux/preflux/kube/internal/plan/order"
	"github.com/preflux/preflux/kube/internal/plan/result"
	"github.com/preflux/preflux/kube/internal/secrecy/redact"
)

// A Check asks one question about the cluster. It fails only on a temporary error, which leaves the plan unfinished.
type Check func(ctx context.Context, c *Cluster) ([]Finding, error)

// A Finding is a note on an owner or, if Effect is set, on that effect's object.
// The note's owner, object, opt-outs and, if it has none, its place are filled in from them.
type Finding struct {
	result.Note
	Verdict *effect.Verdict
	Effect  *effect.Effect
	Failure Failure
	// Key, if set, is the same for findings that tell of one thing.
	Key string
	// Race is set if another owner may fail in its place.
	Race *effect.Race
}

// A Failure says whether a finding makes its owner fail.
type Failure int

// The failures.
const (
	NoFailure Failure = iota
	// FailsAtEffect stops the owner at the effect's stage.
	FailsAtEffect
	// FailsPartway is a refusal that no dry run foresees, so that the objects ahead of it in the stage are applied.
	FailsPartway
	// FailsAfterwards lets it apply the change, and fails it from then on.
	FailsAfterwards
)

// Record adds the finding to its verdict, unless stand-ins for withheld secrets may have caused it.
func (f Finding) Record() {
	if f.Effect != nil && f.Effect.Manifest != nil && f.Effect.Manifest.Withheld {
		return
	}
	v := f.Verdict
	v.Add(f.Note, f.Effect)
	if f.Race != nil {
		v.Races = append(v.Races, *f.Race)
	}
	switch f.Failure {
	case FailsAtEffect:
		v.Fail(f.Effect.At.Stage)
	case FailsPartway:
		v.FailPartway(f.Effect)
	case FailsAfterwards:
		v.Fail(order.Next)
	case NoFailure:
	}
}

// Unverified returns the finding that a lasting limit kept a check from judging an effect's object.
func Unverified(limit error, v *effect.Verdict, e *effect.Effect) Finding {
	if use, ok := errors.AsType[withheld](limit); ok {
		use.note.Place = v.Merge.Place(e.Manifest, "")
		return Finding{Note: use.note, Verdict: v}
	}
	note := result.NoteOf(fault.Of(limit))
	note.Kind, note.Items, note.Place = fact.NotVerified, redact.Objects(e.ID), v.Merge.Place(e.Manifest, "")
	note.OnBase = e.Drift
	return Finding{Note: note, Verdict: v}
}

// Run runs checks side by side. It returns their findings in the order of the checks, even after an error.
func Run(ctx context.Context, c *Cluster, checks []Check) ([]Finding, error) {
	findings, errs := make([][]Finding, len(checks)), make([]error, len(checks))
	var running sync.WaitGroup
	for i, check := range checks {
		running.Go(func() {
			errs[i] = fault.RecoverPanic(func() (err error) {
				findings[i], err = check(ctx, c)
				return err
			})
		})
	}
	running.Wait()
	return slices.Concat(findings...), cmp.Or(errs...)
}
