package main

import (
	"path"
	"regexp"
	"slices"
	"strings"
)

// plan is the part of a plan's JSON that decides what it is held to.
type plan struct {
	Conclusion string
	Owners     []owner
	Changes    []struct {
		Kind, Namespace, Name string
		Restarts              bool
		Fields                []struct{ Path string }
	}
	Findings []struct {
		Rule, Level, Owner, Object, Message string
		Objects, Items                      []string
	}
}

type owner struct{ ID, Outcome string }

// warnsOfTwoOwners reports whether the plan says that two owners declare an object, which then belongs to the one that applied last.
func (p plan) warnsOfTwoOwners() bool {
	for _, f := range p.Findings {
		if f.Rule == "ownership" && strings.Contains(f.Message, " both declare ") {
			return true
		}
	}
	return false
}

// raceWithParent matches the warnings that an owner may apply before a parent updates, deletes or suspends an owner.
var raceWithParent = regexp.MustCompile(`before it (gets the new one|is deleted|is suspended)|meanwhile applies the changed files`)

// racingWithParent returns the objects of those warnings. It is empty only if there is none.
func (p plan) racingWithParent() (objects []string) {
	for _, f := range p.Findings {
		if f.Rule == "unverified" && raceWithParent.MatchString(f.Message) {
			objects = append(slices.Concat(objects, f.Objects, f.Items), f.Object)
		}
	}
	return objects
}

func (p plan) reaches(id string) bool {
	return slices.ContainsFunc(p.Owners, func(o owner) bool { return o.ID == id })
}

func (p plan) raises(rule, level string) bool {
	for _, f := range p.Findings {
		if f.Rule == rule && f.Level == level {
			return true
		}
	}
	return false
}

func (p plan) refuses(workload string) bool {
	for _, f := range p.Findings {
		if f.Rule == "pod-refused" && f.Level == "error" && (f.Object == workload || slices.Contains(f.Objects, workload)) {
			return true
		}
	}
	return false
}

func (p plan) restarts(workload string) bool {
	for _, c := range p.Changes {
		if c.Restarts && path.Join(c.Kind, c.Namespace, c.Name) == workload {
			return true
		}
	}
	return false
}

// lists reports whether the plan has a change to an object at a field, or beneath it.
func (p plan) lists(object, field string) bool {
	for _, c := range p.Changes {
		for _, f := range c.Fields {
			if path.Join(c.Kind, c.Namespace, c.Name) == object && strings.HasPrefix(f.Path+"/", field+"/") {
				return true
			}
		}
	}
	return false
}
