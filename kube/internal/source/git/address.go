package git

import (
	"net"
	"net/url"
	"strings"
)

// An Address is a repository's URL in parts, without its user.
type Address struct {
	// Scheme is "ssh" for the form user@host:path, and "file" for a plain path.
	Scheme string
	// Host is in lower case. Port is empty unless the URL gives one.
	Host, Port string
	// Path has no slash at either end.
	Path string
}

// ParseAddress reads a URL in any of the forms that git takes. It returns the zero Address for anything else.
func ParseAddress(raw string) Address {
	raw = strings.TrimSpace(raw)
	if strings.Contains(raw, "://") {
		u, err := url.Parse(raw)
		if err != nil {
			return Address{}
		}
		return Address{u.Scheme, strings.ToLower(u.Hostname()), u.Port(), strings.Trim(u.Path, "/")}
	}
	if host, dir, ok := strings.Cut(raw, ":"); ok && !strings.Contains(host, "/") {
		host = host[strings.LastIndex(host, "@")+1:]
		return Address{Scheme: "ssh", Host: strings.ToLower(host), Path: strings.Trim(dir, "/")}
	}
	if raw == "" {
		return Address{}
	}
	return Address{Scheme: "file", Path: strings.Trim(raw, "/")}
}

// HostPort returns the host, with the port if there is one.
func (a Address) HostPort() string {
	if a.Port == "" {
		return a.Host
	}
	return net.JoinHostPort(a.Host, a.Port)
}
