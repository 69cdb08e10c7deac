package engine

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/memo"
	"github.com/preflux/preflux/kube/internal/plan/effect"
	"github.com/preflux/preflux/kube/internal/plan/overlay"
	"github.com/preflux/preflux/kube/internal/plan/reach"
	"github.com/preflux/preflux/kube/internal/plan/view"
)

// A basis is the owners that a plan rests on. Its lists are sorted.
type basis struct {
	evaluated []flux.ID
	// restsOn adds the owners of the CRDs and the objects that the plan used, and all that make or precede any of these.
	restsOn []flux.ID
	// saw holds the version of each of the evaluated owners' objects, which is empty for one that did not exist.
	saw map[effect.Key]string
}

// sawSame reports whether two plans found the objects that they share in the same state.
func (b basis) sawSame(other basis) bool {
	for key, version := range b.saw {
		if theirs, shared := other.saw[key]; shared && theirs != version {
			return false
		}
	}
	return true
}

// versionOf leaves out the changes of an object's status, where it can. The object may be nil.
func versionOf(live *unstructured.Unstructured) string {
	switch {
	case live == nil:
		return ""
	case live.GetGeneration() > 0:
		return fmt.Sprint(live.GetGeneration())
	}
	return live.GetResourceVersion()
}

func (b basis) hasEvaluated(owners []flux.ID) bool {
	return !slices.ContainsFunc(owners, func(id flux.ID) bool { return !slices.Contains(b.evaluated, id) })
}

// basis returns what the loop's verdicts rest on, and records the files of all that as the plan's inputs.
func (l *loop) basis(ctx context.Context, o *overlay.Overlay) basis {
	b := basis{evaluated: slices.SortedFunc(maps.Keys(l.verdicts), flux.ID.Compare), saw: map[effect.Key]string{}}
	wanted, definitions := append(l.env.Flux.OwnersOfRead(), b.evaluated...), map[flux.ID]bool{}
	for _, v := range l.verdicts {
		for _, e := range v.Effects {
			wanted, b.saw[e.Key] = append(wanted, e.FormerOwner()), versionOf(e.Live)
			definitions[flux.NewID(flux.CRDKind, "", e.Resource.Name+"."+e.Group)] = true
		}
	}
	for id, live := range l.env.Flux.Owners {
		for definition := range definitions {
			if live.Holds(definition) {
				wanted = append(wanted, id)
			}
		}
	}
	found := map[flux.ID]bool{}
	for i := 0; i < len(wanted); i++ {
		if owner := o.Owner(wanted[i]); owner != nil && !found[owner.ID] {
			found[owner.ID] = true
			wanted = append(append(wanted, owner.Parent), owner.DependsOn...)
			l.finder.RecordInputs(ctx, o, owner)
		}
	}
	b.restsOn = slices.SortedFunc(maps.Keys(found), flux.ID.Compare)
	return b
}

// unreachable is the mark of a plan for which the cluster did not answer. It never holds.
var unreachable memo.Digest

// An owner has two marks. One leaves out the commit, which moves with every push. That one will do for an
// owner that has applied all that the base has for it, since the plan's inputs then tell which pushes matter.
func markOf(o *flux.Owner, withCommit bool) memo.Digest {
	if withCommit && o.ID.GroupKind == flux.KustomizationKind {
		return memo.DigestOf(o.Progress, o.Failing, o.Suspended, o.Commit)
	}
	return memo.DigestOf(o.Progress, o.Failing, o.Suspended)
}

func marksOf(ctx context.Context, env *view.Env, finder *reach.Finder, owners []flux.ID) (marks []memo.Digest, err error) {
	for _, id := range owners {
		o := env.Flux.Owners[id]
		if o == nil {
			continue // The owner that will make it is among the others.
		}
		var current bool
		if o.Commit != "" {
			follows, err := finder.Follows(ctx, o)
			if err != nil {
				return nil, err
			}
			lags, err := finder.Lags(ctx, o)
			if err != nil {
				return nil, err
			}
			current = follows && !lags
		}
		marks = append(marks, markOf(o, !current))
	}
	return marks, nil
}

// Marks returns all marks that hold on a cluster now.
func (e *Engine) Marks(ctx context.Context, target Target) (marks []memo.Digest, err error) {
	connection, err := e.Connect(target)
	if err != nil {
		return nil, err
	}
	found, err := connection.Rediscover(ctx)
	if err != nil {
		return nil, err
	}
	for _, o := range found.Owners {
		marks = append(marks, markOf(o, false), markOf(o, true))
	}
	return marks, nil
}
