package remotetest

import (
	"bufio"
	"cmp"
	"encoding/base64"
	"encoding/binary"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"testing"
)

// The login of every [Proxy].
const (
	ProxyUsername = "proxy"
	ProxyPassword = "pr0xy-s3cret"
)

// A Proxy speaks HTTP and SOCKS5 on one port. Whatever it is asked for, it connects to its one target.
type Proxy struct {
	Host string

	target string
	mu     sync.Mutex
	seen   []Request
}

// StartProxy serves until the test ends.
func StartProxy(t testing.TB, target string) *Proxy {
	t.Helper()
	listener := listen(t)
	p := &Proxy{Host: listener.Addr().String(), target: target}
	go accept(listener, func(conn net.Conn) {
		from := bufio.NewReader(conn)
		if first, _ := from.Peek(1); string(first) == "\x05" {
			p.socks(conn, from)
		} else {
			p.http(conn, from)
		}
	})
	return p
}

// URL returns the proxy's address with its login. The scheme is http or socks5.
func (p *Proxy) URL(scheme string) string {
	return scheme + "://" + ProxyUsername + ":" + ProxyPassword + "@" + p.Host
}

// Requests returns what it was asked for, with the host and port as the path.
func (p *Proxy) Requests() []Request {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.seen)
}

func (p *Proxy) record(r Request) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.seen = append(p.seen, r)
}

func (p *Proxy) http(conn net.Conn, from *bufio.Reader) {
	req, err := http.ReadRequest(from)
	if err != nil {
		return
	}
	p.record(Request{Method: req.Method, Path: req.Host, Authorization: req.Header.Get("Authorization")})
	switch {
	case req.Header.Get("Proxy-Authorization") != "Basic "+base64.StdEncoding.EncodeToString([]byte(ProxyUsername+":"+ProxyPassword)):
		_, _ = io.WriteString(conn, "HTTP/1.1 407 Proxy Authentication Required\r\nContent-Length: 0\r\n\r\n")
	case req.Method == http.MethodConnect:
		_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\n\r\n")
		p.tunnel(conn, func(to io.Writer) { _, _ = io.Copy(to, from) })
	default:
		req.Header.Del("Proxy-Authorization")
		req.Close = true
		p.tunnel(conn, func(to io.Writer) { _ = req.Write(to) })
	}
}

// socks follows RFC 1928, with the login of RFC 1929.
func (p *Proxy) socks(conn net.Conn, from *bufio.Reader) {
	read := func(n byte) []byte {
		data := make([]byte, n)
		_, _ = io.ReadFull(from, data) // A broken request then fails the login.
		return data
	}
	text := func() string { return string(read(read(1)[0])) }
	read(read(2)[1])
	_, _ = conn.Write([]byte{5, 2})
	read(1)
	if username, password := text(), text(); username != ProxyUsername || password != ProxyPassword {
		_, _ = conn.Write([]byte{1, 1})
		return
	}
	_, _ = conn.Write([]byte{1, 0})
	var name, ip string
	if byName := read(4)[3] == 3; byName {
		name = text()
	} else {
		ip = net.IP(read(net.IPv4len)).String()
	}
	p.record(Request{Method: "SOCKS", Path: net.JoinHostPort(cmp.Or(name, ip), strconv.Itoa(int(binary.BigEndian.Uint16(read(2)))))})
	_, _ = conn.Write([]byte{5, 0, 0, 1, 0, 0, 0, 0, 0, 0})
	p.tunnel(conn, func(to io.Writer) { _, _ = io.Copy(to, from) })
}

func (p *Proxy) tunnel(conn net.Conn, send func(io.Writer)) {
	server, err := net.Dial("tcp", p.target)
	if err != nil {
		return
	}
	defer func() { _ = server.Close() }()
	go send(server)
	_, _ = io.Copy(conn, server)
}
