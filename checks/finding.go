package checks

import (
	"fmt"
	"slices"
	"strings"

	"github.com/preflux/preflux/checks/internal/fielddiff"
	"github.com/preflux/preflux/checks/internal/prose"
	"github.com/preflux/preflux/checks/internal/result"
	"github.com/preflux/preflux/kube"
	"github.com/preflux/preflux/kube/fact"
)

// This file has what the rules share: ways to pick and group facts, and to name things.

type finding = result.Finding

// about starts a finding at a fact's place, with the fact's own hint if it has
// one, and else with hint. A rule's error is a fault at which Flux stops.
func about(given kube.Fact, level Level, message, hint prose.Text) finding {
	if given.Hint != "" {
		hint = prose.Sentence(given.Hint)
	}
	return finding{
		Level: level, Blocks: level == Error,
		Owner: given.Owner, Object: given.Object.String(), File: given.File, Line: given.Line,
		Message: message, Quote: given.Detail, Hint: hint, Items: given.Items, Edits: given.Edits,
	}
}

// aboutAll is [about] for facts with one cause. It points at the first, and lists the objects of all.
func aboutAll(facts []kube.Fact, level Level, message, hint prose.Text) finding {
	f := about(facts[0], level, message, hint)
	if len(facts) > 1 {
		f.Objects = objectIDs(facts)
	}
	return f
}

// ofKind returns the facts of the given kinds.
func ofKind(facts []kube.Fact, kinds ...fact.Kind) []kube.Fact {
	var picked []kube.Fact
	for _, f := range facts {
		if slices.Contains(kinds, f.Kind) {
			picked = append(picked, f)
		}
	}
	return picked
}

// each judges the facts of one kind one by one.
func each(facts []kube.Fact, kind fact.Kind, judge func(kube.Fact) finding) []finding {
	var findings []finding
	for _, f := range ofKind(facts, kind) {
		findings = append(findings, keyed(judge(f), f))
	}
	return findings
}

// together judges the facts of one kind in groups that differ only in their
// objects and places, so that one cause gives one finding.
func together(facts []kube.Fact, kind fact.Kind, judge func([]kube.Fact) finding) []finding {
	return grouped(ofKind(facts, kind), cause, judge)
}

func cause(f kube.Fact) string {
	return strings.Join(append([]string{fmt.Sprint(f.Case, f.Cause), f.Owner, f.Subject, f.Other, f.Detail, f.Hint}, f.Items...), "\x00")
}

// causeAndKind is [cause] for a finding that speaks of the objects' kind.
func causeAndKind(f kube.Fact) string { return cause(f) + "\x00" + kindOf(f.Object) }

// grouped judges the facts that share a key together.
func grouped(facts []kube.Fact, key func(kube.Fact) string, judge func([]kube.Fact) finding) []finding {
	var findings []finding
	for _, group := range result.Group(facts, key) {
		findings = append(findings, keyed(judge(group), group...))
	}
	return findings
}

func kindOf(o kube.Object) string { return o.APIVersion + " " + o.Kind }

// owner names a fact's owner, as the subject of a sentence.
func owner(f kube.Fact) prose.Text {
	if f.Owner == "" {
		return prose.Say("Flux")
	}
	return prose.Object(f.Owner)
}

// object names a fact's object, or its owner if it has none.
func object(f kube.Fact) prose.Text {
	if f.Object.Kind == "" {
		return owner(f)
	}
	return prose.Object(f.Object.String())
}

// objects names the objects of some facts.
func objects(facts []kube.Fact) prose.Text {
	if ids := objectIDs(facts); len(ids) > 0 {
		return prose.Objects(ids)
	}
	return owner(facts[0])
}

// objectIDs lists the objects of some facts kind by kind, so that a list names each kind once.
func objectIDs(facts []kube.Fact) []string {
	var ids []string
	for _, f := range slices.Concat(result.Group(facts, func(f kube.Fact) string { return f.Object.Kind })...) {
		if f.Object.Kind != "" {
			ids = append(ids, f.Object.String())
		}
	}
	return ids
}

// fields names fields, which may be given as JSON pointers.
func fields(paths []string) prose.Text {
	if len(paths) == 0 {
		return prose.Say("some fields")
	}
	names := make([]string, len(paths))
	for i, path := range paths {
		names[i] = fielddiff.Path(path)
	}
	return prose.List(names)
}

// manifest names the place where a fact's object is declared.
func manifest(f kube.Fact) prose.Text {
	switch {
	case isRelease(f.Owner):
		return prose.Say("the release's values")
	case f.File != "":
		return prose.Code(f.File)
	default:
		return prose.Say("its manifest")
	}
}

// isOperators reports whether Flux Operator reconciles an owner.
func isOperators(ownerID string) bool {
	return strings.HasPrefix(ownerID, "ResourceSet/") || strings.HasPrefix(ownerID, "FluxInstance/")
}

func isRelease(ownerID string) bool { return strings.HasPrefix(ownerID, "HelmRelease/") }

// ownerIDs lists the owners of some facts, each once.
func ownerIDs(facts []kube.Fact) []string {
	var ids []string
	for _, f := range facts {
		ids = append(ids, f.Owner)
	}
	return distinct(ids)
}

// distinct sorts names, and drops repeats and the spaces around them.
func distinct(names []string) []string {
	trimmed := make([]string, len(names))
	for i, name := range names {
		trimmed[i] = strings.TrimSpace(name)
	}
	slices.Sort(trimmed)
	return slices.Compact(trimmed)
}
