package effect

import (
	"github.com/preflux/preflux/kube/fact"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/result"
)

// A Race is something that an owner may outrun, since nothing makes it wait, and what it then does.
type Race struct {
	// Case says what it may outrun, and Other whose change that is, if that is known.
	Case  fact.Case
	Other flux.ID
	// Then holds what it does only if it is quicker, and Fails is set if the race decides whether it fails.
	Then  []*Effect
	Fails bool
	// Orphans holds the planned deletions that do not happen if it is quicker.
	Orphans []*Effect
	// Unchecked is set if the outcome that the plan does not show may be the worse one.
	Unchecked bool
	Place     result.Place
}
