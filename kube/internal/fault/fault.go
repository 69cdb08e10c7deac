// Package fault sorts errors by what they mean for a plan.
//
// An error that is neither [Failed] nor [Unverified] is [Temporary]: it
// says nothing about the change, and leaves the plan unfinished.
package fault

import (
	"errors"
	"fmt"
)

// Class is the meaning of an error.
type Class int

const (
	// Temporary means that preflux could not check this time.
	Temporary Class = iota
	// Failed means that Flux would fail in the same way, or that a limit is exceeded.
	Failed
	// Unverified means that a lasting limit keeps preflux from knowing.
	Unverified
)

// An Error is a cause with its fix. It is plain data, so it can cross a worker's pipe.
type Error struct {
	Class   Class
	Message string
	Hint    string
	// Cause, if set, is a digest of what Message leaves out, so that two errors can still be told apart.
	Cause string
	// File and Line locate the cause in the source's tree, where that is known.
	File string
	Line int
	// Missing is the path in that tree whose absence is the cause, if that is it.
	Missing string
}

func (e *Error) Error() string { return e.Message }

// Failf returns an error of class [Failed].
func Failf(format string, args ...any) *Error {
	return &Error{Class: Failed, Message: fmt.Sprintf(format, args...)}
}

// Unverifiedf returns an error of class [Unverified].
func Unverifiedf(format string, args ...any) *Error {
	return &Error{Class: Unverified, Message: fmt.Sprintf(format, args...)}
}

// Fix returns a copy of e that says how to mend it.
func (e *Error) Fix(format string, args ...any) *Error {
	fixed := *e
	fixed.Hint = fmt.Sprintf(format, args...)
	return &fixed
}

// At returns a copy of e that points at a place.
func (e *Error) At(file string, line int) *Error {
	placed := *e
	placed.File, placed.Line = file, line
	return &placed
}

// Lacking returns a copy of e whose cause is that a path is absent.
func (e *Error) Lacking(path string) *Error {
	lacking := *e
	lacking.Missing = path
	return &lacking
}

// Of returns err as an Error, with the context that wrapping has added. It returns nil for nil.
func Of(err error) *Error {
	if err == nil {
		return nil
	}
	var flat Error
	if inner, ok := errors.AsType[*Error](err); ok {
		flat = *inner
	}
	flat.Message = err.Error()
	return &flat
}

// Is reports whether err is not nil and of the given class.
func Is(err error, class Class) bool {
	return err != nil && Of(err).Class == class
}

type permanent struct{ error }

func (p permanent) Unwrap() error { return p.error }

// Permanent marks an error that leaves the plan unfinished, and would do so
// again until someone mends its cause, such as a wrong setting.
func Permanent(err error) error { return permanent{err} }

// Retryable reports whether trying again may get past err.
func Retryable(err error) bool {
	_, lasts := errors.AsType[permanent](err)
	return Is(err, Temporary) && !lasts
}

// IfTemporary returns an error that trying again may get past, and nil for any other.
func IfTemporary(err error) error {
	if Is(err, Temporary) {
		return err
	}
	return nil
}
