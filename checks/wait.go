package checks

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/preflux/preflux/checks/internal/result"
	"github.com/preflux/preflux/kube"
)

// A Conclusion is a report's verdict, as GitHub and the JSON name it.
type Conclusion = result.Conclusion

// The conclusions.
const (
	// Success says that a bot may merge.
	Success = result.Success
	// ActionRequired says that there is no error, and that a finding waits for a person.
	ActionRequired = result.ActionRequired
	// Failure says that the change brings an error, or could not be checked.
	Failure = result.Failure
)

// Conclusion returns the verdict.
func (r *Report) Conclusion() Conclusion { return r.result.Conclusion() }

// A Wait is one thing that needs a person.
type Wait struct {
	// Key is the same in every plan that has the same thing. It is made from the masked report alone.
	Key  string
	Rule string
}

// Waits lists all that needs a person, whether or not it has been accepted.
func (r *Report) Waits() []Wait {
	var waits []Wait
	for _, f := range r.result.Findings {
		waits = append(waits, waitsOf(f)...)
	}
	return waits
}

// Accepted returns the report once some waits have been accepted. by holds who accepted each, by its key.
// A finding is accepted only if all its waits are.
func (r *Report) Accepted(by map[string]string) *Report {
	accepted := *r
	accepted.result.Findings = slices.Clone(r.result.Findings)
	for i, f := range accepted.result.Findings {
		var people []string
		for _, wait := range waitsOf(f) {
			people = append(people, by[wait.Key])
		}
		if !slices.Contains(people, "") {
			accepted.result.Findings[i].AcceptedBy = distinct(people)
		}
	}
	return &accepted
}

func waitsOf(f finding) []Wait {
	if !f.Review {
		return nil
	}
	waits := make([]Wait, len(f.Keys))
	for i, key := range f.Keys {
		sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %s", f.Cluster, f.Rule, key))
		waits[i] = Wait{Key: fmt.Sprintf("%x", sum[:16]), Rule: f.Rule}
	}
	return waits
}

// keyed gives a finding the places of its facts, and a key for each fact and item. Files and lines
// are no part of a key, since a move of the base branch may shift them.
func keyed(found finding, facts ...kube.Fact) finding {
	for _, f := range facts {
		found.Places = append(found.Places, result.Place{
			ID: cmp.Or(f.Object.String(), f.Owner), File: f.File, Line: f.Line, Topic: fmt.Sprintf("%s %q %q", f.Kind, f.Subject, f.Other),
		})
		key := fmt.Sprintf("%q", []string{fmt.Sprint(f.Kind, f.Case), f.Owner, f.Object.String(), f.Subject, f.Other, f.Detail})
		if len(f.Items) == 0 {
			found.Keys = append(found.Keys, key)
		}
		for _, item := range f.Items {
			found.Keys = append(found.Keys, key+item)
		}
	}
	return found
}
