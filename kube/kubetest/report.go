package kubetest

import (
	"path"
	"slices"
)

// report is the part of the JSON contract that a case judges.
type report struct {
	Conclusion string
	Owners     []struct{ ID, Outcome string }
	Findings   []struct {
		Rule, Level, Message, Owner, Object string
		Objects, Items                      []string
		Old                                 bool
	}
	Changes, Held []reportedChange
	Secrets       []struct {
		Namespace, Name string
		ExitCode        int
	}
}

type reportedChange struct {
	Owner, Kind, Namespace, Name, Action, Cause string
	Restarts                                    bool
	Fields                                      []struct{ Path string }
}

func (c reportedChange) id() string { return path.Join(c.Kind, c.Namespace, c.Name) }

// outcomeOf returns "" for an owner that the change does not reach.
func (r report) outcomeOf(id string) string {
	for _, owner := range r.Owners {
		if names(owner.ID, id) {
			return owner.Outcome
		}
	}
	return ""
}

// listedBy returns the items of a rule's findings.
func (r report) listedBy(rule string) (items []string) {
	for _, f := range r.Findings {
		if f.Rule == rule {
			items = append(items, f.Items...)
		}
	}
	return items
}

// callsOld reports whether the plan has an old finding on an owner.
func (r report) callsOld(owner string) bool {
	for _, f := range r.Findings {
		if f.Old && names(f.Owner, owner) {
			return true
		}
	}
	return false
}

// refused returns the workloads that have a pod-refused finding of a level, sorted.
func (r report) refused(level string) []string {
	var workloads []string
	for _, f := range r.Findings {
		if f.Rule != "pod-refused" || f.Level != level {
			continue
		}
		if workloads = append(workloads, f.Objects...); len(f.Objects) == 0 {
			workloads = append(workloads, f.Object)
		}
	}
	slices.Sort(workloads)
	return slices.Compact(workloads)
}
