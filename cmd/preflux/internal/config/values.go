package config

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/preflux/preflux/checks"
)

// These types check themselves as they are read, so that a mistake has a line.
type (
	duration       time.Duration
	size           int64
	address        string
	webURL         string
	folder         string
	sourceID       string
	repositoryName string
	comments       string
	level          string
	detail         string
)

func (d *duration) UnmarshalText(text []byte) error {
	parsed, err := time.ParseDuration(string(text))
	if err != nil || parsed <= 0 {
		return fmt.Errorf("%q is not a positive duration, such as 30s or 5m", text)
	}
	*d = duration(parsed)
	return nil
}

// The pattern leaves out fractions of a byte, and exponents, which can take minutes to parse.
var sizePattern = regexp.MustCompile(`^[0-9]{1,15}(\.[0-9]{1,3})?([KMGT]i|[kMGT])?$`)

func (s *size) UnmarshalText(text []byte) error {
	if sizePattern.Match(text) {
		if quantity, err := resource.ParseQuantity(string(text)); err == nil && quantity.CmpInt64(1<<60) < 0 && quantity.Sign() > 0 {
			*s = size(quantity.Value())
			return nil
		}
	}
	return fmt.Errorf("%q is not a positive size, such as 512Mi or 2Gi", text)
}

func (a *address) UnmarshalText(text []byte) error {
	if _, _, err := net.SplitHostPort(string(text)); err != nil {
		return fmt.Errorf("%q is not an address, such as :8080 or 127.0.0.1:8080", text)
	}
	*a = address(text)
	return nil
}

func (u *webURL) UnmarshalText(text []byte) error {
	parsed, err := url.Parse(string(text))
	if err != nil || parsed.Host == "" || parsed.User != nil || strings.ContainsAny(string(text), "?# ") || parsed.Scheme != "https" && parsed.Scheme != "http" {
		return errors.New("want a web address without credentials or a query, such as https://host.example.com")
	}
	*u = webURL(strings.TrimRight(string(text), "/"))
	return nil
}

func (f *folder) UnmarshalText(text []byte) error {
	clean := path.Clean(string(text))
	if !filepath.IsLocal(clean) {
		return fmt.Errorf("%q is outside the repository; give a folder from its top, such as kubernetes", text)
	}
	*f = folder(clean)
	return nil
}

func (s *sourceID) UnmarshalText(text []byte) error {
	parts := strings.Split(string(text), "/")
	if len(parts) != 3 || slices.Contains(parts, "") {
		return fmt.Errorf("%q is not Kind/namespace/name, such as OCIRepository/flux-system/fleet", text)
	}
	*s = sourceID(text)
	return oneOf("kind of source", parts[0], []string{"Bucket", "ExternalArtifact", "GitRepository", "OCIRepository"})
}

var repositoryPattern = regexp.MustCompile(`^[\w.-]+/[\w.*-]+$`)

func (r *repositoryName) UnmarshalText(text []byte) error {
	if !repositoryPattern.Match(text) {
		return fmt.Errorf("%q is not owner/name, such as acme/fleet or acme/*", text)
	}
	*r = repositoryName(text)
	return nil
}

func (c *comments) UnmarshalText(text []byte) error {
	*c = comments(text)
	return oneOf("choice", string(text), []string{"always", "ready", "never"})
}

func (l *level) UnmarshalText(text []byte) error {
	*l = level(text)
	return oneOf("level", string(text), []string{string(checks.Error), string(checks.Warning), string(checks.Notice), string(checks.Off)})
}

func (d *detail) UnmarshalText(text []byte) error {
	*d = detail(text)
	return oneOf("detail", string(text), []string{"values", "counts"})
}
