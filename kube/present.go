package kube

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/preflux/preflux/kube/internal/cluster/crd"
	"github.com/preflux/preflux/kube/internal/cluster/dryrun"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/secrecy/mask"
)

// present turns verdicts into a plan. This is the wall: values pass only through a lens, and names through [names].
func (c *conclusion) present(ctx context.Context, plan *ClusterPlan) {
	c.spareNames()
	for _, v := range c.all {
		plan.Owners = append(plan.Owners, Owner{ID: c.names.owner(v.owner.ID), Outcome: c.outcome(v), Release: c.references.Scrub(v.release), Hooks: v.hooks})
		for _, e := range v.effects {
			switch {
			case e.action == "" && !e.refused && !e.unjudged:
				plan.Unchanged++
			case e.action == "" || e.GroupKind == flux.HelmChartKind:
			case c.held(e):
				plan.Held = append(plan.Held, c.change(v, e))
			default:
				plan.Changes = append(plan.Changes, c.change(v, e))
			}
			if e.secret != nil {
				name := c.names.object(e.ID, "")
				plan.Secrets = append(plan.Secrets, Secret{name.Namespace, name.Name, e.secret.code, e.secret.reason})
			}
		}
		plan.Facts = append(plan.Facts, v.facts...)
	}
	for id, fact := range c.pinned {
		if c.verdicts[id] == nil {
			fact.Owner, fact.Other = c.ownerName(ctx, id), c.names.owner(c.world.owner(id).Source)
			plan.Facts = append(plan.Facts, fact)
		}
	}
	for i := range plan.Facts {
		c.scrubFact(&plan.Facts[i])
	}
	plan.Unchecked = c.shown(ctx, slices.Collect(maps.Keys(c.unchecked)))
	if c.request.Fresh {
		for _, stage := range c.world.lasting.Stages(slices.DeleteFunc(c.world.ownerIDs(), func(id flux.ID) bool { return c.verdicts[id] == nil })) {
			plan.Stages = append(plan.Stages, slices.Sorted(slices.Values(c.shown(ctx, stage))))
		}
	}
	plan.sort()
}

func (c *conclusion) change(v *verdict, e *effect) Change {
	change := Change{
		Owner: c.names.owner(e.owner), Object: c.names.object(e.ID, e.resource.Version),
		Action: e.action, Drift: e.drift, Verified: e.verified,
	}
	change.File, change.Line = v.merge.place(e.manifest, "")
	if change.File = c.references.Scrub(change.File); e.GroupKind == flux.SecretKind || e.action == Delete || e.manifest == nil {
		return change
	}
	lens := v.lens(c.run, e)
	lens.Net = &c.net
	if e.GroupKind == flux.CRDKind && !e.manifest.Tainted() {
		if change.Summary = e.summary; e.action == Create {
			change.Summary = crd.Summary(nil, e.manifest.Real)
		}
	}
	if e.action == Create && change.Summary == nil {
		change.Manifest = encode(lens.Value(nil, withoutEmpty(dryrun.Content(e.manifest.Real))))
	}
	for _, field := range e.fields {
		shown := Field{Path: lens.Path(field.Path).Pointer(), Volatile: lens.Volatile(field.Path, field.After)}
		if field.Before != nil {
			shown.Before = encode(lens.Value(field.Path, field.Before))
		}
		if field.After != nil {
			shown.After = encode(lens.Value(field.Path, field.After))
		}
		change.Fields = append(change.Fields, shown)
	}
	// Secret keys would show in the order of the fields.
	if slices.ContainsFunc(change.Fields, func(f Field) bool { return strings.HasSuffix(f.Path, mask.Hidden) }) {
		slices.SortStableFunc(change.Fields, func(a, b Field) int {
			return cmp.Or(strings.Compare(a.Path, b.Path), bytes.Compare(a.Before, b.Before), bytes.Compare(a.After, b.After))
		})
	}
	return change
}

// withoutEmpty returns fields without the nulls, empty structs and zero ports that normalising adds.
func withoutEmpty(value any) any {
	switch v := value.(type) {
	case map[string]any:
		kept := make(map[string]any, len(v))
		for key, child := range v {
			fields, isMap := child.(map[string]any)
			emptyStruct := isMap && len(fields) == 0 && slices.Contains([]string{"metadata", "resources", "spec", "status", "strategy", "updateStrategy"}, key)
			if child != nil && !emptyStruct && (key != "targetPort" || child != int64(0)) {
				kept[key] = withoutEmpty(child)
			}
		}
		return kept
	case []any:
		kept := make([]any, len(v))
		for i, child := range v {
			kept[i] = withoutEmpty(child)
		}
		return kept
	default:
		return value
	}
}

func encode(value any) json.RawMessage {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // It came from JSON.
	return bytes.TrimSpace(text.Bytes())
}

// scrub passes free text through the nets.
func (r *run) scrub(text string) string { return r.net.Scrub(r.references.Scrub(text)) }

// spareNames takes the plan's own paths and names out of the net. A secret such
// as a user name may equal one, and a gap in its place would give that away.
func (c *conclusion) spareNames() {
	for input := range c.inputs {
		c.net.Remove(strings.Split(input, "/")...)
	}
	for _, v := range c.all {
		for _, e := range v.effects {
			if e.manifest != nil {
				c.net.Remove(e.manifest.Names())
			}
		}
	}
}

// shownInputs returns the paths that the plan rests on. One that is made of a secret is widened to the folder above.
func (r *run) shownInputs() []string {
	var shown []string
	for input := range r.inputs {
		if open, _, hidden := strings.Cut(r.references.Scrub(input), mask.Hidden); hidden {
			input = path.Dir(open+"x") + "/"
		}
		shown = append(shown, input)
	}
	return shown
}

func (c *conclusion) scrubFact(fact *Fact) {
	fact.Detail, fact.Hint, fact.File = c.scrub(fact.Detail), c.scrub(fact.Hint), c.references.Scrub(fact.File)
	switch fact.Kind {
	case SourcePinned, DependencyMissing:
		fact.Subject = c.scrub(fact.Subject)
	case HandEditReverted, HandEditRemoved, HandEditStays, AdoptionStrips, RefusedOnceStripped, Adopted:
		for i, item := range fact.Items {
			fact.Items[i] = c.scrub(item)
		}
	case NotVerified:
		slices.Sort(fact.Items)
		fact.Items = slices.Compact(fact.Items)
	}
}

// placeFacts points the facts that have no place at their owner's own manifest.
func (c *conclusion) placeFacts(ctx context.Context) {
	for _, v := range c.all {
		var parent *build
		for i := range v.facts {
			fact := &v.facts[i]
			if fact.File != "" || c.world.owner(v.owner.Parent) == nil {
				continue
			}
			if known := c.verdicts[v.owner.Parent]; known != nil {
				parent = known.merge
			} else if parent == nil {
				parent, _ = c.build(ctx, v.owner.Parent) // A fact can do without a place.
			}
			field := map[FactKind]string{DependencyMissing: "spec.dependsOn", DependencyCycle: "spec.dependsOn", DependencyStuck: "spec.dependsOn"}[fact.Kind]
			fact.File, fact.Line = parent.place(parent.find(v.owner.ID), field)
		}
	}
}

// sort orders every list by what it shows, so that the order tells nothing about what is masked.
func (p *ClusterPlan) sort() {
	slices.Sort(p.Unchecked)
	sortShown(p.Owners, func(o Owner) string { return o.ID })
	for _, changes := range [][]Change{p.Changes, p.Held} {
		sortShown(changes, func(c Change) string { return c.Owner + "\x00" + c.Object.String() })
	}
	sortShown(p.Facts, func(f Fact) string { return f.Owner + "\x00" + f.Object.String() })
	sortShown(p.Secrets, func(s Secret) string { return s.Namespace + "\x00" + s.Name })
	// A generated Secret that changes is one deletion and one creation under the same masked name.
	for i := 1; i < len(p.Secrets); i++ {
		first, second := &p.Secrets[i-1], p.Secrets[i]
		if first.Namespace == second.Namespace && first.Name == second.Name && first.Reason == secretCreated.reason && second.Reason == secretDeleted.reason {
			first.Reason, p.Secrets = secretChanged.reason, slices.Delete(p.Secrets, i, i+1)
		}
	}
}

// sortShown sorts by a key, and then by all that the items hold.
func sortShown[T any](items []T, key func(T) string) {
	slices.SortFunc(items, func(a, b T) int {
		if order := strings.Compare(key(a), key(b)); order != 0 {
			return order
		}
		return bytes.Compare(encode(a), encode(b))
	})
}
