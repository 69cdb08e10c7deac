package guard

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"

	"golang.org/x/net/proxy"

	"github.com/preflux/preflux/kube/internal/fault"
)

// proxyFor returns the proxy of a request, or nil. A source's own comes before that of the environment.
func (g *Guard) proxyFor(target *url.URL, own string) (*url.URL, error) {
	if own != "" {
		return parseProxy(own)
	}
	u, err := g.environmentProxy(target)
	if err != nil {
		return nil, fault.Unverifiedf("preflux's HTTP_PROXY or HTTPS_PROXY cannot be used").Fix("Write it as http://host:port.")
	}
	return u, nil
}

func parseProxy(address string) (*url.URL, error) {
	u, err := url.Parse(address)
	if err != nil || u.Host == "" || !slices.Contains([]string{"http", "https", "socks5", "socks5h"}, u.Scheme) {
		return nil, fault.Failf("the address of the source's proxy is not valid").
			Fix("Write it as http://host:port or socks5://host:port, in the Secret that proxySecretRef names.")
	}
	return u, nil
}

// vetName stands in for the check at the dial, which would see only the proxy's address.
func (g *Guard) vetName(ctx context.Context, address string) error {
	if g.allows(address) {
		return nil
	}
	host, _, _ := net.SplitHostPort(address)
	ips, err := g.resolve(ctx, "ip", host)
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case err != nil:
		// Behind a proxy, a name server often fails for every outside name, so asking again would not help.
		return fault.Unverifiedf("preflux cannot look the host up, so it cannot tell whether the proxy would reach an internal address").
			Fix("List the host under allowedHosts in preflux's configuration, with any hosts that it redirects to.")
	}
	for _, ip := range ips {
		if err := vet(netip.AddrPortFrom(ip, 0).String()); err != nil {
			return err
		}
	}
	return nil
}

// proxyAnswer returns the error that a proxy's status stands for, or nil for success.
func proxyAnswer(status int) error {
	switch {
	case status == http.StatusOK:
		return nil
	case status >= 500, status == http.StatusTooManyRequests:
		return &fault.Error{Message: fmt.Sprintf("the proxy answers HTTP %d; run the check again when it reaches the server", status)}
	}
	return fault.Unverifiedf("the proxy refuses the request (HTTP %d)", status).
		Fix("Check the proxy's password and the hosts that it allows, or list the host in NO_PROXY.")
}

// Dial opens a guarded connection for another protocol than HTTP, through the source's proxy if it has one.
func (g *Guard) Dial(ctx context.Context, address, sourceProxy string) (net.Conn, error) {
	if sourceProxy == "" {
		return g.dial(ctx, "tcp", address)
	}
	u, err := parseProxy(sourceProxy)
	if err != nil {
		return nil, err
	}
	dialer, err := proxy.FromURL(u, &net.Dialer{Timeout: dialTime})
	if err != nil {
		return nil, fault.Unverifiedf("SSH needs a SOCKS5 proxy, and the source has another kind")
	}
	if err := g.vetName(ctx, address); err != nil {
		return nil, err
	}
	return dialer.(proxy.ContextDialer).DialContext(ctx, "tcp", address)
}
