package checks

import (
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/preflux/preflux/checks/internal/condition"
	"github.com/preflux/preflux/checks/internal/jsonreport"
	"github.com/preflux/preflux/checks/internal/prose"
	"github.com/preflux/preflux/checks/internal/result"
	"github.com/preflux/preflux/kube"
)

// A Custom is a rule of the operator's own, over each element of the JSON's changes.
type Custom struct {
	name    string
	when    *condition.Condition
	level   Level
	message string
}

var ruleName = regexp.MustCompile(`^[a-z0-9]+(-[a-z0-9]+)*$`)

// NewCustom compiles a rule. when is a CEL expression over the variable change.
func NewCustom(name, when string, level Level, message string) (Custom, error) {
	switch {
	case !ruleName.MatchString(name):
		return Custom{}, fmt.Errorf("the name %q must be lower-case words joined by hyphens, such as ingress-team", name)
	case slices.Contains(Rules(), name), name == result.Unchecked, name == SecretUse:
		return Custom{}, fmt.Errorf("%s is one of preflux's own rules; give the policy another name", name)
	case level != Error && level != Warning && level != Notice:
		return Custom{}, errors.New("the level must be error, warning or notice")
	case message == "":
		return Custom{}, errors.New("the message is missing; say what the pull request's author should do")
	}
	compiled, err := condition.Compile(when)
	return Custom{name, compiled, level, message}, err
}

// Name returns the rule's name, as findings and the review list have it.
func (c Custom) Name() string { return c.name }

// judge reports the changes that meet the condition, and those for which it cannot be told whether they do.
func (c Custom) judge(plan kube.Plan, cluster kube.ClusterPlan) []finding {
	var facts []kube.Fact
	for _, change := range cluster.Changes {
		f := kube.Fact{Owner: change.Owner, Object: change.Object, File: change.File, Line: change.Line}
		met, err := c.when.Holds(jsonreport.ChangeOf(plan, cluster, change))
		if err != nil {
			f.Detail = err.Error()
		}
		if met || err != nil {
			facts = append(facts, f)
		}
	}
	return grouped(facts, func(f kube.Fact) string { return f.Detail }, func(group []kube.Fact) finding {
		message, hint := prose.Say("This repository's policy applies to {}.", objects(group)), prose.Sentence(c.message)
		if group[0].Detail != "" {
			message = prose.Say("This repository's policy cannot be evaluated for {}, so it is taken to apply.", objects(group))
			hint = hint.Then("Whoever runs preflux can guard the policy's expression with `has()`.")
		}
		found := aboutAll(group, c.level, message, hint)
		found.Blocks = false
		return found
	})
}
