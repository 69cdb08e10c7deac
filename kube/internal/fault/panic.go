package fault

import (
	"fmt"
	"path"
	"runtime"
	"strings"
)

// RecoverPanic turns a panic in work into an error, so that one plan cannot end
// the service. It tells the place and not the value, which may be a secret.
func RecoverPanic(work func() error) (err error) {
	defer func() {
		if recover() != nil {
			callers := make([]uintptr, 8)
			frames := runtime.CallersFrames(callers[:runtime.Callers(2, callers)])
			frame, more := frames.Next()
			for more && strings.HasPrefix(frame.Function, "runtime.") {
				frame, more = frames.Next()
			}
			err = Permanent(fmt.Errorf("preflux has a bug at %s:%d; please report it", path.Base(frame.File), frame.Line))
		}
	}()
	return work()
}
