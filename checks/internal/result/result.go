// Package result holds a judged plan as plain data, between the rules and the report's forms.
package result

import (
	"slices"
	"strings"
	"time"

	"github.com/preflux/preflux/checks/internal/fielddiff"
	"github.com/preflux/preflux/checks/internal/prose"
	"github.com/preflux/preflux/kube"
)

// Level is the weight of a finding.
type Level string

// The levels, from the heaviest.
const (
	Error   Level = "error"
	Warning Level = "warning"
	Notice  Level = "notice"
)

// Unchecked stands in [Finding.Rule] for a fault that kept preflux from checking.
const Unchecked = "unchecked"

// The rules that the layout knows.
const (
	// Caution is the one rule whose notices a title counts.
	Caution = "caution"
	// SecretUse is the one rule whose wait the author cannot end.
	SecretUse = "secret-use"
)

// A Conclusion is a report's verdict, in GitHub's words.
type Conclusion string

// The conclusions.
const (
	Success        Conclusion = "success"
	ActionRequired Conclusion = "action_required"
	Failure        Conclusion = "failure"
)

// A Result is a plan with its findings, errors first.
type Result struct {
	Plan     kube.Plan
	Findings []Finding
	// Page is the address at which the report is served as a web page, if it is.
	Page string
	// Time is when the plan was made, if the report is to say so.
	Time time.Time
	// Origin is what the plan is about on GitHub, if it is about anything there.
	Origin Origin
	// Diffs is shared by all forms of the report.
	Diffs *fielddiff.Memo
}

// A Finding says what will happen, where, and how to mend it.
type Finding struct {
	Rule                   string
	Level                  Level
	Cluster, Owner, Object string
	File                   string
	Line                   int
	// Old is set if the base has the finding too.
	Old bool
	// Review is set if the finding needs a person, and AcceptedBy names those who have accepted all of it.
	Review     bool
	AcceptedBy []string
	// Keys has a stable key for each thing that the finding tells of.
	Keys []string
	// Blocks is set if Flux stops at this fault, whatever its level.
	Blocks bool
	// InVersions is set if the table of versions says all that the finding does.
	InVersions bool

	Message prose.Text
	// Quote is another program's words for the cause.
	Quote string
	Hint  prose.Text
	// Edits are what the change does to an object that is refused.
	Edits []kube.Field
	// Example is YAML that shows the fix.
	Example string
	// Objects are all that the finding is about, if there are several, and Items
	// all the fields or other things that it lists. Message may name only the first.
	Objects, Items []string
	// Places has an element for each fact behind the finding.
	Places []Place
}

// A Place is one object or owner that a finding is about, and where that is written.
type Place struct {
	ID, File string
	Line     int
	// Topic tells it from others with that ID and rule. It stays the same while the fault does, whatever else is edited.
	Topic string
}

// PlainMessage returns the message and the quote as plain text.
func (f Finding) PlainMessage() string { return paragraphs(f.Message.String(), f.Quote) }

// PlainHint returns the hint and the example as plain text.
func (f Finding) PlainHint() string { return paragraphs(f.Hint.String(), f.Example) }

func paragraphs(first, second string) string {
	return strings.TrimSpace(first + "\n" + prose.VisibleLines(second))
}

// Waits reports whether the finding still needs a person.
func (f Finding) Waits() bool { return f.Review && len(f.AcceptedBy) == 0 }

// Conclusion returns the verdict.
func (r *Result) Conclusion() Conclusion {
	switch {
	case slices.ContainsFunc(r.Findings, func(f Finding) bool { return f.Level == Error }):
		return Failure
	case slices.ContainsFunc(r.Findings, Finding.Waits):
		return ActionRequired
	default:
		return Success
	}
}

// Complete reports whether every required cluster was checked to the end.
func (r *Result) Complete() bool {
	return !slices.ContainsFunc(r.Findings, func(f Finding) bool { return f.Rule == Unchecked && f.Level == Error })
}

// Empty reports whether there is nothing to say.
func (r *Result) Empty() bool {
	return len(r.Findings) == 0 && !slices.ContainsFunc(r.Plan.Clusters, func(c kube.ClusterPlan) bool {
		return len(c.Owners)+len(c.Changes)+len(c.Held)+len(c.Secrets) > 0
	})
}

// Actions lists the actions in the order in which they are shown.
var Actions = []kube.Action{kube.Create, kube.Update, kube.Recreate, kube.Delete, kube.Adopt}

// Counts is the number of changes for each action.
type Counts struct {
	Create   int `json:"create"`
	Update   int `json:"update"`
	Recreate int `json:"recreate"`
	Delete   int `json:"delete"`
	Adopt    int `json:"adopt"`
}

// Add counts one change.
func (c *Counts) Add(action kube.Action) {
	switch action {
	case kube.Create:
		c.Create++
	case kube.Update:
		c.Update++
	case kube.Recreate:
		c.Recreate++
	case kube.Delete:
		c.Delete++
	case kube.Adopt:
		c.Adopt++
	}
}

// GroupVersions gathers the objects that make the same move.
func GroupVersions(versions []kube.Version) [][]kube.Version {
	return Group(versions, func(v kube.Version) kube.Version {
		v.Object = kube.Object{}
		return v
	})
}

// Group gathers the items that share a key. Groups and items keep their order.
func Group[T any, K comparable](items []T, key func(T) K) [][]T {
	var groups [][]T
	index := map[K]int{}
	for _, item := range items {
		k := key(item)
		i, seen := index[k]
		if !seen {
			i = len(groups)
			index[k] = i
			groups = append(groups, nil)
		}
		groups[i] = append(groups[i], item)
	}
	return groups
}
