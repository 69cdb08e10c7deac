package kube

import (
	"cmp"
	"encoding/json"
	"reflect"
	"slices"

	"github.com/preflux/preflux/kube/internal/plan/engine"
	"github.com/preflux/preflux/kube/internal/plan/promotion"
	"github.com/preflux/preflux/kube/internal/plan/result"
	"github.com/preflux/preflux/kube/internal/secrecy/redact"
)

// A publication puts what the engine makes into words. No other code may seal a ledger,
// so every string of a [ClusterPlan] that planning made has passed its printer.
type publication struct {
	request Request
	// The lists follow the request's clusters.
	clusters []ClusterPlan
	inputs   [][]string
	running  []promotion.Cluster
}

func newPublication(request Request) *publication {
	n := len(request.Clusters)
	return &publication{request, make([]ClusterPlan, n), make([][]string, n), make([]promotion.Cluster, n)}
}

func (pub *publication) publisherOf(ledger *redact.Ledger) publisher {
	return publisher{ledger.Seal(pub.request.ShowLiveValues), pub.request.Audit}
}

// add publishes one cluster's plan. Several may be added at once.
func (pub *publication) add(i int, made engine.ClusterPlan) {
	p, asked := pub.publisherOf(made.Ledger), pub.request.Clusters[i]
	plan := p.cluster(made.Result)
	if made.Unapplied != nil {
		plan.startFrom(p.cluster(*made.Unapplied))
	}
	plan.Name, plan.Optional, plan.Marks = cmp.Or(asked.Name, made.Context, asked.Context, "cluster"), asked.Optional, marksOf(made.Marks)
	pub.clusters[i], pub.inputs[i], pub.running[i] = plan, p.all(made.Result.Inputs), made.Running
}

// finish returns the whole plan, once every cluster's is added.
func (pub *publication) finish(made engine.Plan) *Plan {
	plan := &Plan{Branch: made.Branch, Base: made.Base, Audit: pub.request.Audit, Clusters: pub.clusters}
	if pub.request.Head != "" {
		plan.Head = made.Head
	}
	plan.Inputs = distinct(slices.Concat(append(pub.inputs, made.Changed)...))
	everywhere := pub.publisherOf(redact.NewLedger()).facts(result.Cluster{Notes: made.Notes})
	for i := range plan.Clusters {
		plan.Clusters[i].Facts = append(plan.Clusters[i].Facts, everywhere...)
		sortFacts(plan.Clusters[i].Facts)
	}
	return plan
}

// A publisher turns the parts of one cluster's result into those of a [ClusterPlan].
type publisher struct {
	*redact.Printer
	// audit is set if there is no base, so that nothing is old.
	audit bool
}

var (
	outcomes = map[result.Outcome]Outcome{
		result.Applied: Applied, result.Failed: Failed, result.Blocked: Blocked,
		result.Suspended: Suspended, result.Removed: Removed, result.Unverified: Unverified,
	}
	actions       = map[result.Action]Action{result.Create: Create, result.Update: Update, result.Recreate: Recreate, result.Delete: Delete, result.Adopt: Adopt}
	verifications = map[result.Verification]string{result.ByNobody: "none", result.BySchema: "schema", result.ByServer: "server"}
)

func (p publisher) cluster(r result.Cluster) ClusterPlan {
	plan := ClusterPlan{Unchanged: r.Unchanged, Images: ImageCount(r.Images), Unversioned: p.all(r.Unversioned)}
	plan.Err, plan.Temporary = p.err(r)
	if len(r.Unchecked) > 0 {
		plan.UncheckedErrs = map[string]string{}
	}
	for _, unchecked := range r.Unchecked {
		// Owners whose names are masked can look alike, and their order must not show.
		owner := p.Show(unchecked.Owner)
		plan.Unchecked = append(plan.Unchecked, owner)
		plan.UncheckedErrs[owner] = max(plan.UncheckedErrs[owner], p.Show(unchecked.Err.Message))
	}
	for _, o := range r.Owners {
		plan.Owners = append(plan.Owners, Owner{ID: p.Show(o.ID), Outcome: outcomes[o.Outcome], Release: p.Show(o.Release), Hooks: p.all(o.Hooks)})
	}
	for _, change := range r.Changes {
		if change.Held {
			plan.Held = append(plan.Held, p.change(change))
		} else {
			plan.Changes = append(plan.Changes, p.change(change))
		}
	}
	for _, s := range r.Secrets {
		plan.Secrets = append(plan.Secrets, Secret{p.Show(s.Namespace), p.Show(s.Name), s.State.ExitCode(), s.State.Reason()})
	}
	plan.Facts = p.facts(r)
	plan.Temporary = plan.Temporary || plan.Err == "" && slices.ContainsFunc(plan.Facts, func(f Fact) bool { return f.Temporary })
	for _, stage := range r.Stages {
		plan.Stages = append(plan.Stages, slices.Sorted(slices.Values(p.all(stage))))
	}
	p.addNotable(&plan, r)
	plan.arrange()
	return plan
}

// err returns the cluster's own error, or else that of the first owner that was not checked.
func (p publisher) err(r result.Cluster) (message string, temporary bool) {
	if !r.Err.Message.IsZero() || len(r.Unchecked) == 0 {
		return p.Show(r.Err.Message), r.Err.Temporary
	}
	var messages []string
	for _, unchecked := range r.Unchecked {
		messages = append(messages, p.Show(unchecked.Owner)+": "+p.Show(unchecked.Err.Message))
	}
	return slices.Min(messages), !slices.ContainsFunc(r.Unchecked, func(u result.Unchecked) bool { return !u.Err.Temporary })
}

func (p publisher) change(c result.Change) Change {
	change := Change{
		Owner: p.Show(c.Owner), Object: p.object(c.Object), Action: actions[c.Action], Drift: c.Drift, Verified: verifications[c.Verified],
		Restarts: c.Restarts, Manifest: p.json(c.Manifest), Summary: p.all(c.Summary), File: p.Show(c.Place.File), Line: c.Place.Line,
	}
	change.Fields, change.Edits, change.Remote = p.fields(c.Fields), p.fields(c.Edits), p.Show(c.Remote)
	return change
}

func (p publisher) fields(fields []result.Field) (shown []Field) {
	for _, field := range fields {
		shown = append(shown, Field{
			Path: p.Show(field.Pointer), Name: p.Show(field.Name), Before: p.json(field.Before), After: p.json(field.After), Volatile: field.Volatile,
		})
	}
	return shown
}

// facts returns the notes, and then those that only a resumption adds.
func (p publisher) facts(r result.Cluster) (facts []Fact) {
	for _, note := range r.Notes {
		facts = append(facts, p.fact(note))
	}
	now := slices.Clip(facts)
	for _, note := range r.OnceResumed {
		if later := p.fact(note); !slices.ContainsFunc(now, func(f Fact) bool { return reflect.DeepEqual(f, later) }) {
			later.OnceResumed = true
			facts = append(facts, later)
		}
	}
	return facts
}

func (p publisher) fact(n result.Note) Fact {
	f := Fact{
		Kind: n.Kind, Case: n.Case, Cause: n.Cause, Owner: p.Show(n.Owner), Object: p.object(n.Object), File: p.Show(n.Place.File), Line: n.Place.Line,
		Old: n.OnBase && !p.audit, Temporary: n.Temporary, OptOut: p.all(n.OptOut.Rules), OptOutOnBase: p.all(n.OptOut.OnBase),
		Subject: p.Show(n.Subject), Other: p.Show(n.Other), Items: p.all(n.Items),
		Detail: p.Show(n.Detail), Hint: p.Show(n.Hint), Edits: p.fields(n.Edits),
	}
	switch n.Listing {
	case result.Sorted:
		slices.Sort(f.Items)
	case result.Distinct:
		f.Items = distinct(f.Items)
	case result.InOrder:
	}
	return f
}

func (p publisher) object(o result.Object) Object {
	return Object{APIVersion: p.Show(o.APIVersion), Kind: p.Show(o.Kind), Namespace: p.Show(o.Namespace), Name: p.Show(o.Name)}
}

func (p publisher) json(text redact.Text) json.RawMessage {
	if text.IsZero() {
		return nil
	}
	return json.RawMessage(p.Show(text))
}

// all returns the words of each Text that has any.
func (p publisher) all(texts []redact.Text) []string {
	var all []string
	for _, text := range texts {
		if shown := p.Show(text); shown != "" {
			all = append(all, shown)
		}
	}
	return all
}
