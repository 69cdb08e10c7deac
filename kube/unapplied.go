package kube

import (
	"bytes"
	"encoding/json"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/preflux/preflux/kube/fact"
	"github.com/preflux/preflux/kube/internal/diff"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/notable"
	"github.com/preflux/preflux/kube/internal/plan/result"
	"github.com/preflux/preflux/kube/internal/secrecy/mask"
)

// startFrom turns a plan from the live cluster into one from the cluster as it will be once Flux has applied
// the base. base is the plan of that step. Both are masked already, so the outcome can tell nothing of a secret.
func (p *ClusterPlan) startFrom(base ClusterPlan) {
	p.Unapplied = len(base.Changes)
	undone := p.undoneOf(base)
	earlier := slices.Concat(base.Changes, base.Held)
	p.Changes, p.Held = append(changesAfter(earlier, p.Changes), undone...), changesAfter(earlier, p.Held)
	p.Versions = versionsAfter(base.Versions, p.Versions)
	p.Secrets = p.secretsAfter(base)

	p.Facts = p.factsAfter(base.Facts)
	for _, c := range undone {
		if c.Action == Delete && flux.HoldsData(schema.FromAPIVersionAndKind(c.Object.APIVersion, c.Object.Kind).GroupKind()) {
			p.Facts = append(p.Facts, Fact{Kind: fact.DataDeleted, Owner: c.Owner, Object: c.Object})
		}
	}
	p.Owners = subtract(p.Owners, base.Owners, func(o, other Owner) bool { return reflect.DeepEqual(o, other) && !p.mentions(o.ID) })
	for _, o := range base.Owners {
		if p.mentions(o.ID) && !slices.ContainsFunc(p.Owners, func(other Owner) bool { return other.ID == o.ID }) {
			p.Owners = append(p.Owners, Owner{ID: o.ID, Outcome: Applied})
		}
	}
	p.arrange()
}

// subtract takes one item away for each of the others that it is like. Masked items that look alike need not be the same.
func subtract[T any](items, others []T, like func(item, other T) bool) []T {
	items = slices.Clone(items)
	for _, other := range others {
		if i := slices.IndexFunc(items, func(item T) bool { return like(item, other) }); i >= 0 {
			items = slices.Delete(items, i, i+1)
		}
	}
	return items
}

// factsAfter leaves out the facts that the base brings by itself. What holds the change back or keeps it from being
// judged stays. So does each new fact of an owner that is not applied, since it may differ in what is masked.
func (p *ClusterPlan) factsAfter(earlier []Fact) []Fact {
	heldBack := slices.ContainsFunc(p.Facts, func(f Fact) bool { return f.Kind == fact.HeldBack })
	return subtract(p.Facts, earlier, func(f, other Fact) bool {
		stopped := slices.ContainsFunc(p.Owners, func(o Owner) bool { return o.ID == f.Owner && !o.goesThrough() })
		stays := f.Temporary || f.Kind == fact.NotVerified || f.Old && heldBack || !f.Old && stopped
		f.File, f.Line = other.File, other.Line
		return !stays && reflect.DeepEqual(f, other)
	})
}

func (o Owner) goesThrough() bool { return o.Outcome == Applied || o.Outcome == Removed }

func (p *ClusterPlan) mentions(owner string) bool {
	owns := func(c Change) bool { return c.Owner == owner }
	return slices.ContainsFunc(p.Changes, owns) || slices.ContainsFunc(p.Held, owns) ||
		slices.ContainsFunc(p.Facts, func(f Fact) bool { return f.Owner == owner })
}

// changesAfter returns what is left of some changes once the earlier ones are made.
func changesAfter(earlier, changes []Change) (left []Change) {
	byObject := map[Object]Change{}
	for _, c := range earlier {
		byObject[c.Object] = c
	}
	var hooks []Change // of an upgrade that the base brings, which are no drift there either
	for _, c := range changes {
		switch first, known := byObject[c.Object]; {
		case !known:
			left = append(left, c)
		case !first.Drift:
			hooks = append(hooks, c)
		case !c.Drift:
			left = append(left, c.after(first))
		}
	}
	upgraded := map[string]bool{}
	for _, c := range left {
		upgraded[c.Owner] = true
	}
	return append(left, slices.DeleteFunc(hooks, func(c Change) bool {
		first := byObject[c.Object]
		first.File, first.Line = c.File, c.Line
		return !upgraded[c.Owner] && reflect.DeepEqual(c, first)
	})...)
}

// after returns the change as it is once another has been made to the same object.
func (c Change) after(first Change) Change {
	switch {
	case first.Action == Create && c.Action == Create && first.Manifest != nil && c.Manifest != nil:
		c.Action, c.Fields, c.Manifest = Update, fieldsBetween(first.Manifest, c.Manifest), nil
	case first.Action == Create && c.Action == Create && c.Summary == nil:
		c.Action = Update
	case first.Action == Update && c.Action == Update:
		fields, earlier := []Field(nil), slices.Clone(first.Fields)
		for _, f := range c.Fields {
			if i := slices.IndexFunc(earlier, func(other Field) bool { return other.Path == f.Path }); i >= 0 {
				f.Before = earlier[i].After
				earlier = slices.Delete(earlier, i, i+1)
			}
			if !bytes.Equal(f.Before, f.After) || bytes.Contains(f.After, []byte(mask.Hidden)) {
				fields = append(fields, f)
			}
		}
		c.Fields = append(fields, reversed(earlier)...)
	}
	return c
}

func fieldsBetween(before, after json.RawMessage) (fields []Field) {
	var first, second any
	_, _ = json.Unmarshal(before, &first), json.Unmarshal(after, &second) // The printer has made them.
	encode := func(value any) (text json.RawMessage) {
		if value != nil {
			text, _ = json.Marshal(diff.Plain(value))
		}
		return text
	}
	for _, d := range diff.Values(first, second) {
		f := Field{Path: d.Path.Pointer(), Before: encode(d.Before), After: encode(d.After)}
		if slices.ContainsFunc(d.Path, func(step diff.Step) bool { return step.Name != "" }) {
			f.Name = d.Path.Named()
		}
		fields = append(fields, f)
	}
	return fields
}

func reversed(fields []Field) []Field {
	fields = slices.Clone(fields)
	for i, f := range fields {
		fields[i].Before, fields[i].After = f.After, f.Before
	}
	return fields
}

// undoneOf returns the changes by which the plan takes back those of the base. From the live cluster, they look like none.
// A value that one restores may stay masked until Flux has caught up.
func (p *ClusterPlan) undoneOf(base ClusterPlan) (undone []Change) {
	for _, o := range p.Owners {
		alike := func(other Owner) bool { return other.ID == o.ID && other.Outcome == o.Outcome }
		if !o.goesThrough() && !slices.ContainsFunc(base.Owners, alike) {
			return nil // What that owner would have done is not known.
		}
	}
	planned := map[Object]bool{}
	for _, c := range slices.Concat(p.Changes, p.Held) {
		planned[c.Object] = true
	}
	opposite := map[Action]Action{Create: Delete, Delete: Create, Update: Update, Recreate: Recreate}
	for _, c := range base.Changes {
		if action := opposite[c.Action]; c.Drift && action != "" && !planned[c.Object] {
			undone = append(undone, Change{Owner: c.Owner, Object: c.Object, Action: action, Verified: c.Verified, Restarts: c.Restarts, Fields: reversed(c.Fields)})
		}
	}
	return undone
}

// versionsAfter has each move start where the base's move of the same thing ends.
func versionsAfter(earlier, versions []Version) (left []Version) {
	for _, v := range versions {
		if i := slices.IndexFunc(earlier, func(e Version) bool { return e.Kind == v.Kind && e.Name == v.Name && e.Object == v.Object }); i >= 0 {
			v.Before, v.Major = earlier[i].After, notable.Move{Before: earlier[i].After, After: v.After}.Major()
			if v.Before == v.After {
				continue
			}
		}
		left = append(left, v)
	}
	return left
}

// secretsAfter leaves out the Secrets that only the base changes, and tells of the others as the changes do.
func (p *ClusterPlan) secretsAfter(base ClusterPlan) []Secret {
	states := map[Action]result.SecretState{Create: result.SecretCreated, Delete: result.SecretDeleted, Update: result.SecretChanged, Recreate: result.SecretChanged}
	var changed []Secret
	for _, c := range slices.Concat(p.Changes, p.Held) {
		inBase := slices.ContainsFunc(base.Changes, func(other Change) bool { return other.Object == c.Object })
		if state, known := states[c.Action]; known && inBase && c.Object.Kind == "Secret" && c.Object.APIVersion == "v1" {
			changed = append(changed, Secret{c.Object.Namespace, c.Object.Name, state.ExitCode(), state.Reason()})
		}
	}
	left := subtract(p.Secrets, base.Secrets, func(s, other Secret) bool { return s == other && s.ExitCode != 2 })
	left = subtract(left, changed, func(s, other Secret) bool {
		return s.Namespace == other.Namespace && s.Name == other.Name && s.ExitCode != 2
	})
	return append(left, changed...)
}
