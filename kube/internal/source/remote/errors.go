package remote

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"syscall"

	"github.com/preflux/preflux/kube/internal/fault"
)

// A refusal is a server's answer other than success.
type refusal struct {
	status int
	// withheld is set if the server wanted the credential at another host.
	withheld bool
	// unknown is set if a registry says, in its own protocol, that it has no such manifest or repository.
	unknown bool
}

func (r *refusal) Error() string {
	return fmt.Sprintf("HTTP %d %s", r.status, http.StatusText(r.status))
}

// errRateLimited is a server's answer that it is to be asked later.
var errRateLimited = errors.New("the server limits how often it may be asked")

const mendSecret = "Mend the Secret that the source names."

// A denial is a failure of a login that has no HTTP status.
type denial struct{ reason, fix string }

func (d *denial) Error() string { return d.reason }

// A safeError has a message that can be shown.
type safeError string

func (e safeError) Error() string { return string(e) }

// explain classes an error, and rewrites it so that it quotes nothing from the network.
func (req request) explain(err error) error {
	if err == nil {
		return nil
	}
	if known, ok := errors.AsType[*fault.Error](err); ok {
		return fmt.Errorf("%s: %w", req.subject, known)
	}
	if errors.Is(err, errRateLimited) {
		return fmt.Errorf("cannot fetch %s: %w; run the check again later", req.subject, errRateLimited)
	}
	if past, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return req.explain(tooLarge(past.Limit))
	}
	if req.access.LacksProxy {
		return fault.Unverifiedf("cannot fetch %s without its proxy, which preflux uses only once the live source has it", req.subject)
	}
	if r, ok := errors.AsType[*refusal](err); ok {
		return req.explainRefusal(r)
	}
	if d, ok := errors.AsType[*denial](err); ok {
		if req.access.Lacking != "" {
			return req.lacking(req.access.Lacking, d.reason)
		}
		return fault.Failf("cannot fetch %s: %v", req.subject, d).Fix("%s", d.fix)
	}
	if dns, ok := errors.AsType[*net.DNSError](err); ok && dns.IsNotFound {
		return fault.Unverifiedf("cannot fetch %s: its host has no address where preflux runs", req.subject).
			Fix("Check the host's spelling. If only the cluster knows the name, run preflux there.")
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fault.Unverifiedf("cannot fetch %s: preflux does not trust the server's certificate", req.subject).
			Fix("preflux trusts the system's authorities, and the CA in the Secret of a source that is already live.")
	}
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "remote error" && req.access.Lacking != "" {
		return req.lacking(req.access.Lacking, "TLS alert")
	}
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "dial" {
		return fmt.Errorf("cannot fetch %s: %s; check that its server is up, and that networkPolicy.egressPorts in preflux's chart has its port", req.subject, symptom(err))
	}
	return fmt.Errorf("cannot fetch %s: %s; check that its server is up, and run the check again", req.subject, symptom(err))
}

func (req request) explainRefusal(r *refusal) error {
	denied := r.status == http.StatusUnauthorized || r.status == http.StatusForbidden
	// Some servers call what is private missing.
	missing := r.status == http.StatusNotFound || r.status == http.StatusGone
	switch {
	case r.status >= 500, r.status == http.StatusRequestTimeout:
		return fmt.Errorf("cannot fetch %s: the server answers %w; run the check again when it is back", req.subject, r)
	case (denied || missing && (!r.unknown || !req.access.OwnLogin)) && req.access.Lacking != "":
		return req.lacking(req.access.Lacking, r.Error())
	case denied && r.withheld:
		return req.lacking("the server wants the source's credentials sent to another host, which preflux does not do", r.Error())
	case denied:
		return fault.Failf("the server refuses %s (%v)", req.subject, r).Fix("Check the address, and the credentials in the source's secretRef.")
	case missing:
		return fault.Failf("%s does not exist (%v)", req.subject, r).Fix("Check the address, the name and the version, or publish it first.")
	}
	return fault.Failf("the server does not give out %s (%v)", req.subject, r).Fix("Check the address.")
}

func (req request) lacking(reason, answer string) error {
	return fault.Unverifiedf("cannot fetch %s (%s): %s", req.subject, answer, reason)
}

// symptom says what went wrong on the network, without the addresses that such errors hold.
func symptom(err error) string {
	if safe, ok := errors.AsType[safeError](err); ok {
		return string(safe)
	}
	if _, ok := errors.AsType[*net.DNSError](err); ok {
		return "the name server does not answer"
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errno.Error()
	}
	if timeout, ok := errors.AsType[net.Error](err); ok && timeout.Timeout() || errors.Is(err, context.DeadlineExceeded) {
		return "the server takes too long"
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return "the server hung up"
	}
	return "the server's answer makes no sense, or it speaks another protocol"
}
