package live

import (
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/source"
)

// Flux is Flux as a cluster has it now. It is not modified.
type Flux struct {
	// Local is the cluster that Flux runs in.
	Local  *Cluster
	Owners map[flux.ID]*flux.Owner
	// Controllers holds those that were found, by name.
	Controllers map[string]flux.Controller
	// Sources holds the sources that have an address.
	Sources []*unstructured.Unstructured
}

// Hosts returns the hosts that the sources name.
func (f *Flux) Hosts() []string {
	hosts := make([]string, len(f.Sources))
	for i, object := range f.Sources {
		hosts[i] = source.Host(flux.StringAt(object, "spec", "url"))
	}
	return hosts
}

// Follows returns an error unless a source of the cluster names the repository, or is mapped to it.
func (f *Flux) Follows(url string, mapped map[string]string) error {
	known := map[string]bool{}
	follows := len(mapped) > 0
	for _, object := range f.Sources {
		id := flux.IDOf(object)
		known[id.String()] = true
		follows = follows || id.GroupKind == flux.GitRepositoryKind && source.SameRepository(url, flux.StringAt(object, "spec", "url"))
	}
	for _, owner := range f.Owners {
		known[owner.Source.String()] = true
	}
	for _, name := range slices.Sorted(maps.Keys(mapped)) {
		if !known[name] {
			return fault.Permanent(fmt.Errorf("the sources setting names %s, which the cluster does not have; correct it, as Kind/namespace/name", name))
		}
	}
	if follows {
		return nil
	}
	if _, served := f.Local.Catalog.Preferred(flux.GitRepositoryKind); !served {
		return fault.Permanent(fmt.Errorf("the cluster does not run Flux, so it does not follow %s; choose another cluster, or plan a bootstrap with --root", url))
	}
	return fault.Permanent(fmt.Errorf("the cluster does not follow %s, since no GitRepository there names it; check the cluster and --repo-url, "+
		"map a source to the repository with the sources setting, or plan a bootstrap with --root", url))
}
