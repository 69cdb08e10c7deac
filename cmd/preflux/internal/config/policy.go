package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/preflux/preflux/checks"
)

// A policy is a rule of the operator's own.
type policy struct {
	Name    string `yaml:"name"`
	When    string `yaml:"when"`
	Level   level  `yaml:"level"`
	Message string `yaml:"message"`
}

// compile makes the rule with a condition, so that a mistake in the policy's own can be told from the others.
func (p policy) compile(when string) (checks.Custom, error) {
	return checks.NewCustom(p.Name, when, cmp.Or(checks.Level(p.Level), checks.Warning), p.Message)
}

// policy returns how the repository's plans are judged.
func (r repository) policy() checks.Policy {
	judged := checks.Policy{CountsOnly: r.Detail == "counts", Levels: map[string]checks.Level{}, Review: r.Review}
	for rule, level := range r.Rules {
		judged.Levels[rule] = checks.Level(level)
	}
	for _, p := range r.Policies {
		custom, _ := p.compile(p.When) // checkRules has found no mistake.
		judged.Policies = append(judged.Policies, custom)
	}
	return judged
}

// checkRules finds the mistakes in the policies, and where rules are named. Fail takes a key within the repository.
func (r repository) checkRules(fail func(key string, err error)) {
	known := checks.Rules()
	for i, p := range r.Policies {
		key := fmt.Sprintf("policies[%d]", i)
		switch _, err := p.compile("true"); {
		case err != nil:
			fail(key, err)
		case slices.Contains(known, p.Name):
			fail(key, fmt.Errorf("a policy named %q is listed already; give each its own name", p.Name))
		case p.When == "":
			fail(key, errors.New("when is missing; give a CEL expression, such as change.kind == 'Ingress'"))
		default:
			_, err := p.compile(p.When)
			fail(key+".when", err)
		}
		known = append(known, p.Name)
	}
	for i, rule := range r.Review {
		fail(fmt.Sprintf("review[%d]", i), oneOf("rule", rule, known))
	}
	for _, rule := range slices.Sorted(maps.Keys(r.Rules)) {
		fail("rules."+rule, oneOf("rule", rule, known))
		if r.Rules[rule] == "" {
			fail("rules."+rule, errors.New("want error, warning, notice or off"))
		}
	}
}
