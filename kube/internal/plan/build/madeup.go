package build

import "github.com/preflux/preflux/kube/internal/fault"

// MadeUp says why some values are not those that Flux will have. It is zero if all are.
type MadeUp struct {
	// Undecrypted is set if preflux lacks a key.
	Undecrypted bool
	// Withheld is set if a new use of a secret waits for a second person.
	Withheld bool
}

// Any reports whether some values are made up.
func (m MadeUp) Any() bool { return m != MadeUp{} }

// And returns the reasons of both.
func (m MadeUp) And(other MadeUp) MadeUp {
	return MadeUp{m.Undecrypted || other.Undecrypted, m.Withheld || other.Withheld}
}

// Doubt turns a failure that made-up values may have caused into a lasting limit.
func (m MadeUp) Doubt(err error) error {
	switch {
	case !fault.Is(err, fault.Failed):
		return err
	case m.Withheld:
		f := fault.Of(err)
		f.Class, f.Message = fault.Unverified, "with stand-ins for its secrets, "+f.Message
		return f
	case m.Undecrypted:
		return fault.Unverifiedf("it cannot be rendered without values that are encrypted to a key that preflux lacks")
	default:
		return err
	}
}
