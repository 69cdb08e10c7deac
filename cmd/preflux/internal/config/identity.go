package config

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/preflux/preflux/kube"
)

// These types check themselves as they are read, so that a mistake has a line.
type (
	provider     string
	registryHost string
)

// clusterNames holds the form of each cloud's name for a cluster, by provider.
var clusterNames = map[string]struct{ pattern, example string }{
	"aws":   {`^arn:aws[\w-]*:eks:[^:]+:\d+:cluster/.+$`, "arn:aws:eks:REGION:ACCOUNT:cluster/NAME"},
	"gcp":   {`^projects/[^/]+/locations/[^/]+/clusters/[^/]+$`, "projects/PROJECT/locations/LOCATION/clusters/NAME"},
	"azure": {`(?i)^/subscriptions/[^/]+/resourceGroups/[^/]+/providers/Microsoft\.ContainerService/managedClusters/[^/]+$`, aksExample},
}

const aksExample = "/subscriptions/ID/resourceGroups/GROUP/providers/Microsoft.ContainerService/managedClusters/NAME"

func (p *provider) UnmarshalText(text []byte) error {
	*p = provider(text)
	return oneOf("provider", string(text), slices.Sorted(maps.Keys(clusterNames)))
}

var hostPattern = regexp.MustCompile(`^[\w.-]+(:\d+)?$`)

func (h *registryHost) UnmarshalText(text []byte) error {
	if !hostPattern.Match(text) {
		return errors.New("want a host without a scheme, a path or a wildcard, such as ghcr.io")
	}
	*h = registryHost(strings.ToLower(string(text)))
	return nil
}

type registry struct {
	Provider     provider `yaml:"provider"`
	Username     string   `yaml:"username"`
	PasswordFile string   `yaml:"passwordFile"`
}

func (r registry) check() error {
	byProvider := r.Provider != "" && r.Username+r.PasswordFile == ""
	if byPassword := r.Provider == "" && r.Username != "" && r.PasswordFile != ""; !byProvider && !byPassword {
		return errors.New("want either a provider, or a username and a passwordFile")
	}
	return nil
}

func (c cluster) checkCloud() error {
	name, known := clusterNames[string(c.Provider)]
	switch {
	case c.Provider == "" && c.Cluster+string(c.Address) != "":
		return errors.New("cluster and address need a provider: aws, azure or gcp")
	case !known:
		return nil
	case c.Kubeconfig+c.Context != "":
		return errors.New("a cluster with a provider has no kubeconfig or context; keep one of the two")
	case !regexp.MustCompile(name.pattern).MatchString(c.Cluster):
		return fmt.Errorf("want the cloud's full name under cluster, as in %s", name.example)
	case strings.HasPrefix(string(c.Address), "http:"):
		return errors.New("want an address that begins with https")
	}
	return nil
}

func (f *File) registries() map[string]kube.Registry {
	if len(f.doc.Registries) == 0 {
		return nil
	}
	all := map[string]kube.Registry{}
	for host, entry := range f.doc.Registries {
		all[string(host)] = kube.Registry{Provider: string(entry.Provider), Username: entry.Username, PasswordFile: f.resolve(entry.PasswordFile)}
	}
	return all
}
