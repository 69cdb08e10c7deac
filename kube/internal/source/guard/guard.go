// Package guard makes the connections for everything that a pull request can have preflux fetch.
//
// It keeps requests away from internal addresses, and credentials from hosts that they are not meant for.
package guard

import (
	"context"
	"crypto/sha256"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/net/http/httpproxy"

	"github.com/preflux/preflux/kube/internal/fault"
)

const dialTime = 10 * time.Second

// A Guard refuses internal addresses, except those of its allowed hosts. A proxy's own
// address is not judged, but that of the host behind it is. It is safe for concurrent use.
type Guard struct {
	allowed          map[Host]bool
	environmentProxy func(*url.URL) (*url.URL, error)
	resolve          func(ctx context.Context, network, host string) ([]netip.Addr, error)

	mu    sync.Mutex
	pools map[route]*http.Transport
}

// A Host stands for a name or an IP address, and does not hold it.
type Host [sha256.Size]byte

// HostOf returns a host. It is allowed on every port unless it comes with one.
func HostOf(host string) Host { return sha256.Sum256([]byte(strings.ToLower(host))) }

// New returns a guard that must be closed. It allows some hosts by name, and more.
func New(allowedHosts []string, more ...Host) *Guard {
	g := &Guard{
		allowed: map[Host]bool{}, pools: map[route]*http.Transport{},
		environmentProxy: httpproxy.FromEnvironment().ProxyFunc(), resolve: net.DefaultResolver.LookupNetIP,
	}
	for _, host := range allowedHosts {
		g.allowed[HostOf(host)] = true
	}
	for _, host := range more {
		g.allowed[host] = true
	}
	delete(g.allowed, HostOf(""))
	return g
}

// Close ends the idle connections.
func (g *Guard) Close() {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, pool := range g.pools {
		pool.CloseIdleConnections()
	}
}

func (g *Guard) dial(ctx context.Context, network, address string) (net.Conn, error) {
	dialer := net.Dialer{Timeout: dialTime}
	if !g.allows(address) {
		// Control sees the address that the name resolved to, so no later answer from DNS can differ.
		dialer.Control = func(_, resolved string, _ syscall.RawConn) error { return vet(resolved) }
	}
	return dialer.DialContext(ctx, network, address)
}

func (g *Guard) allows(address string) bool {
	host, _, _ := net.SplitHostPort(address)
	return g.allowed[HostOf(address)] || g.allowed[HostOf(host)]
}

func vet(address string) error {
	if ip, err := netip.ParseAddrPort(address); err == nil && public(ip.Addr()) {
		return nil
	}
	return fault.Unverifiedf("the host has a loopback, private or link-local address, which preflux does not fetch from").
		Fix("If it should, list the host under allowedHosts in preflux's configuration.")
}

var (
	// nat64 addresses stand for the IPv4 address in their last four bytes.
	nat64 = netip.MustParsePrefix("64:ff9b::/96")
	// globalIPv6 holds all IPv6 addresses that are routed on the internet.
	globalIPv6 = netip.MustParsePrefix("2000::/3")

	// reserved ranges are not public, although net/netip calls them global.
	reserved = []netip.Prefix{
		netip.MustParsePrefix("0.0.0.0/8"),
		netip.MustParsePrefix("100.64.0.0/10"),    // carrier-grade NAT, and many pod networks
		netip.MustParsePrefix("168.63.129.16/32"), // Azure's host agent
		netip.MustParsePrefix("192.0.0.0/24"),
		netip.MustParsePrefix("198.18.0.0/15"),
		netip.MustParsePrefix("240.0.0.0/4"),
		netip.MustParsePrefix("2001::/32"), // Teredo and 6to4 wrap any IPv4 address
		netip.MustParsePrefix("2002::/16"),
	}
)

func public(ip netip.Addr) bool {
	if ip = ip.Unmap().WithZone(""); nat64.Contains(ip) {
		ip = netip.AddrFrom4([4]byte(ip.AsSlice()[12:]))
	}
	for _, prefix := range reserved {
		if prefix.Contains(ip) {
			return false
		}
	}
	return ip.IsGlobalUnicast() && !ip.IsPrivate() && (ip.Is4() || globalIPv6.Contains(ip))
}
