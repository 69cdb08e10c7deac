package cluster

import (
	"errors"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"syscall"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

var (
	storageFault = regexp.MustCompile(`etcdserver: (request timed out|leader changed|no leader|too many requests)|rpc error: code = (Unavailable|DeadlineExceeded)|storage is \(re\)initializing`)
	rbacDenial   = regexp.MustCompile(`is forbidden: [Uu]ser "[^"]*" (cannot \w+ resource|\(groups=.*\) is attempting to grant RBAC permissions)`)
)

// Refusal reports whether err is the server's verdict on the request, which
// would be the same next time, rather than a temporary error.
func Refusal(err error) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok {
		return false
	}
	switch code := status.ErrStatus.Code; code {
	case http.StatusUnauthorized, http.StatusRequestTimeout, http.StatusTooManyRequests:
		return false
	case http.StatusInternalServerError:
		// Server-side apply reports a field of the wrong type with this code.
		return !apierrors.IsServerTimeout(err) && !apierrors.IsUnexpectedServerError(err) && !storageFault.MatchString(err.Error())
	default:
		return code >= http.StatusBadRequest && code < http.StatusInternalServerError
	}
}

// Denied reports whether RBAC, rather than admission, refused the request.
func Denied(err error) bool {
	return apierrors.IsForbidden(err) && rbacDenial.MatchString(err.Error())
}

// CannotImpersonate reports whether the client may not act as the user that it asked for.
func CannotImpersonate(err error) bool {
	return apierrors.IsForbidden(err) && strings.Contains(err.Error(), "cannot impersonate resource")
}

// WebhookDown reports whether an admission webhook gave no answer.
func WebhookDown(err error) bool {
	return apierrors.IsInternalError(err) && strings.Contains(err.Error(), "failed calling webhook")
}

// withoutURL drops the request's address from a transport error, since an
// object's name may come from a secret.
func withoutURL(err error) error {
	if wrapper, ok := errors.AsType[*url.Error](err); ok {
		return wrapper.Err
	}
	return err
}

// Nameless tells a fault in reaching a server without naming the server.
func Nameless(err error) error {
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok {
		return errors.New("it answers " + http.StatusText(int(status.ErrStatus.Code)))
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errno
	}
	return errors.New("no secure connection could be made in time")
}
