package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"syscall"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/preflux/preflux/kube/fact"
)

var (
	storageFault   = regexp.MustCompile(`etcdserver: (request timed out|leader changed|no leader|too many requests)|rpc error: code = (Unavailable|DeadlineExceeded)|storage is \(re\)initializing`)
	webhookFault   = regexp.MustCompile(`failed calling webhook|^admission webhook "[^"]+" denied the request`)
	noDryRun       = regexp.MustCompile(`^admission webhook "[^"]+" does not support dry run`)
	immutableField = regexp.MustCompile(`immutable|updates to statefulset spec|cannot change roleRef|may not change once set`)
	noExpansion    = regexp.MustCompile(`only dynamically provisioned pvc can be resized`)
	quotaTerms     = regexp.MustCompile(`failed quota: [^:]+: must specify`)
	rbacDenial     = regexp.MustCompile(`is forbidden: [Uu]ser "[^"]*" (cannot \w+ resource|(\(groups=.*\) )?is attempting to grant RBAC permissions)`)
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
	// GKE Autopilot refuses in RBAC's words what no role can allow.
	return apierrors.IsForbidden(err) && rbacDenial.MatchString(err.Error()) && !strings.Contains(err.Error(), "GKE Warden authz")
}

// withReason words a refusal as later servers do. Kubernetes 1.30 gives no reason when an apply lacks the right to create.
func (c *Client) withReason(err error, r Resource) error {
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok && apierrors.IsForbidden(err) && strings.HasSuffix(err.Error(), " is forbidden: ") {
		status.ErrStatus.Message += fmt.Sprintf("User %q cannot create resource %q", cmp.Or(c.user, "preflux"), r.Name)
	}
	return err
}

// WantsNoDryRun reports whether an admission webhook has refused a request for being a dry run.
func WantsNoDryRun(err error) bool { return err != nil && noDryRun.MatchString(err.Error()) }

// WebhookDown reports whether an admission webhook gave no answer, or answered with an error of its own.
func WebhookDown(err error) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	return ok && status.ErrStatus.Code >= http.StatusInternalServerError && webhookFault.MatchString(err.Error())
}

// CauseOf sorts a refusal. The server has no code for most causes, so this is where its words are read.
func CauseOf(refusal error) fact.Cause {
	switch {
	case WebhookDown(refusal):
		return fact.WebhookDown
	case Denied(refusal):
		return fact.Denied
	case immutableField.MatchString(refusal.Error()):
		return fact.Immutable
	case noExpansion.MatchString(refusal.Error()):
		return fact.NoExpansion
	case quotaTerms.MatchString(refusal.Error()):
		return fact.QuotaTerms
	default:
		return fact.Invalid
	}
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
