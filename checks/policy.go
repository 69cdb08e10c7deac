package checks

import "github.com/preflux/preflux/checks/internal/result"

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

// A Policy is the operator's choices for one repository. The zero value is ready for use.
type Policy struct {
	// Levels gives every finding of the named rules another level.
	Levels map[string]Level
	// CountsOnly keeps field values and manifests out of every form of the report.
	CountsOnly bool
}
