package kube

import (
	"path"
	"slices"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/preflux/preflux/kube/fact"
	"github.com/preflux/preflux/kube/internal/plan/notable"
	"github.com/preflux/preflux/kube/internal/plan/result"
)

// addNotable adds the versions that move, and the facts that deserve a second look.
// Both are read from what has been masked already, so they can tell nothing of a secret.
func (p publisher) addNotable(plan *ClusterPlan, r result.Cluster) {
	// rendered holds the owners whose objects tell more than their specs do, or that Flux leaves alone.
	rendered := map[string]bool{}
	for _, o := range r.Owners {
		rendered[p.Show(o.ID)] = !o.Release.IsZero() || o.Outcome == result.Applied || o.Outcome == result.Suspended
		p.addCharts(plan, o)
	}
	created := map[string]bool{}
	for _, c := range slices.Concat(plan.Changes, plan.Held) {
		created[c.Object.String()] = c.Action == Create
	}
	for _, c := range r.Changes {
		object := p.object(c.Object)
		if c.Before.IsZero() && c.After.IsZero() || rendered[object.String()] {
			continue
		}
		change := notable.Change{Kind: schema.FromAPIVersionAndKind(object.APIVersion, object.Kind).GroupKind()}
		_ = json.Unmarshal(p.json(c.Before), &change.Before) // A side that is absent, or hidden as a whole, stays nil.
		_ = json.Unmarshal(p.json(c.After), &change.After)
		if change.After == nil && c.Action != result.Delete {
			continue
		}

		about := Fact{Owner: p.Show(c.Owner), Object: object, File: p.Show(c.Place.File), Line: c.Place.Line}
		about.OptOut, about.OptOutOnBase = p.all(c.OptOut.Rules), p.all(c.OptOut.OnBase)
		version := Version{Object: object, Drift: c.Drift, Held: c.Held}
		plan.addMoves(about, version, ChartVersion, change.Chart())
		plan.addMoves(about, version, SourceVersion, change.Source())
		plan.addMoves(about, version, ImageVersion, change.Images())
		if !c.Drift {
			plan.Facts = append(plan.Facts, cautions(about, change, created)...)
		}
	}
}

// addCharts adds the move from the chart that a release has to the one that it gets.
func (p publisher) addCharts(plan *ClusterPlan, o result.Owner) {
	before, after := o.Charts.Before, o.Charts.After
	moves := notable.Charts(p.Show(before.Name), p.Show(before.Version), p.Show(after.Name), p.Show(after.Version))
	if len(moves) == 0 {
		return
	}
	about := Fact{Owner: p.Show(o.ID), OptOut: p.all(o.OptOut.Rules), OptOutOnBase: p.all(o.OptOut.OnBase)}
	kindAndNamespace, name := path.Split(about.Owner)
	about.Object = Object{APIVersion: helmv2.GroupVersion.String(), Kind: helmv2.HelmReleaseKind, Namespace: path.Base(kindAndNamespace), Name: name}
	// A range may select a newer chart without the pull request, and then all that the release does is drift.
	has := func(drift bool) bool {
		return slices.ContainsFunc(slices.Concat(plan.Changes, plan.Held), func(c Change) bool { return c.Owner == about.Owner && c.Drift == drift })
	}
	version := Version{Object: about.Object, Drift: has(true) && !has(false), Held: o.Outcome == result.Failed || o.Outcome == result.Blocked}
	plan.addMoves(about, version, ChartVersion, moves)
}

// addMoves adds a Version like the given one for each move, and a Fact like the given one for each that is major.
func (p *ClusterPlan) addMoves(about Fact, version Version, kind VersionKind, moves []notable.Move) {
	for _, m := range moves {
		version.Kind, version.Name, version.Before, version.After, version.Major = kind, m.Name, m.Before, m.After, m.Major()
		p.Versions = append(p.Versions, version)
		if version.Major && !version.Drift {
			about.Kind, about.Subject, about.Items = fact.MajorVersion, m.Name, []string{m.Before, m.After}
			p.Facts = append(p.Facts, about)
		}
	}
}

// cautions returns a Fact like the given one for each side of a change that deserves a second look.
func cautions(about Fact, change notable.Change, created map[string]bool) []Fact {
	var facts []Fact
	add := func(holds bool, kind fact.Kind, subject string, items []string) {
		if holds {
			about.Kind, about.Subject, about.Items = kind, subject, items
			facts = append(facts, about)
		}
	}
	privileges, level, rights := change.Privileges(), change.PodSecurityLowered(), change.Rights()
	add(len(privileges) > 0, fact.PrivilegeGained, "", privileges)
	add(level != "", fact.PodSecurityLowered, level, nil)
	add(len(rights) > 0, fact.RightsGained, "", rights)
	add(change.Removes(), fact.NotableRemoved, "", nil)
	add(change.ScalesToZero(), fact.ScaledToZero, "", nil)
	add(change.SuspendsCronJob(), fact.CronJobSuspended, "", nil)

	// A role that arrives with its binding is judged by its rights.
	role, subjects := change.Grants()
	kind, name := path.Split(role)
	add(len(subjects) > 0 && !created[role] && !created[kind+about.Object.Namespace+"/"+name], fact.RoleGranted, role, subjects)
	return facts
}
