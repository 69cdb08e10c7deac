package checks

import (
	"slices"

	"github.com/preflux/preflux/checks/internal/result"
)

// Level is the weight of a finding: "error", "warning" or "notice".
type Level = result.Level

// The levels. Only an Error fails the check.
const (
	Error   = result.Error
	Warning = result.Warning
	Notice  = result.Notice
	// Off turns a rule off in a [Policy]. No finding has it.
	Off Level = "off"
)

// SecretUse is the rule whose findings only a second person may accept.
const SecretUse = result.SecretUse

// A Policy is the operator's choices for one repository. The zero value is ready for use.
type Policy struct {
	// Levels gives every finding of the named rules another level.
	Levels map[string]Level
	// Review names the rules whose findings wait for a person. Nil means [DefaultReview].
	Review []string
	// Policies are the operator's own rules.
	Policies []Custom
	// CountsOnly keeps field values and manifests out of every form of the report.
	CountsOnly bool
}

// DefaultReview returns the rules whose findings keep a green check from being a proof.
func DefaultReview() []string {
	return []string{"unverified", notAppliedRule, "data-loss", "missing-reference", SecretUse}
}

func (p Policy) reviews(rule string) bool {
	if p.Review == nil {
		return slices.Contains(DefaultReview(), rule)
	}
	return slices.Contains(p.Review, rule)
}
