package live

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/memo"
	"github.com/preflux/preflux/kube/internal/source"
	"github.com/preflux/preflux/kube/internal/source/guard"
)

// sourceKinds are the kinds of sources that have an address.
var sourceKinds = [...]string{"GitRepository", "HelmRepository", "OCIRepository"}

// A Source is what it takes to tell that a change leaves a source alone. It is kept
// between plans, so its address, in which a secret may stand, is there only as digests.
type Source struct {
	ID flux.ID
	// Needs are the Secrets and the service account that it names.
	Needs []flux.ID

	host       guard.Host
	repository memo.Digest
	includes   bool
}

// Key tells the sources of one kind apart.
func (s *Source) Key() string { return s.ID.String() }

// UnmarshalJSON reads a source of any API version.
func (s *Source) UnmarshalJSON(data []byte) error {
	object := flux.Parse(data)
	id, url := flux.IDOf(object), flux.StringAt(object, "spec", "url")
	spec, _ := object.Object["spec"].(map[string]any)
	*s = Source{ID: id, Needs: source.Needs(id, object), host: guard.HostOf(source.Host(url)), includes: spec["include"] != nil}
	if id.GroupKind == flux.GitRepositoryKind {
		s.repository = source.RepositoryOf(url)
	}
	return nil
}

// MayServe reports whether files of a repository, given by [source.RepositoryOf], may be among the source's.
func (s *Source) MayServe(repository memo.Digest) bool {
	return s.includes || s.repository == repository
}

// Includes reports whether the source takes in the files of others.
func (s *Source) Includes() bool { return s.includes }

// Hosts returns the hosts that the sources name.
func (f *Flux) Hosts() []guard.Host {
	var hosts []guard.Host
	for _, s := range f.Sources {
		hosts = append(hosts, s.host)
	}
	return hosts
}

// Follows returns an error unless a source of the cluster names the repository, or is mapped to it.
func (f *Flux) Follows(ctx context.Context, url string, mapped map[string]string) error {
	for _, name := range slices.Sorted(maps.Keys(mapped)) {
		if !f.knowsSource(name) {
			return fault.Permanent(fmt.Errorf("the sources setting names %s, which the cluster does not have; correct it, as Kind/namespace/name", name))
		}
	}
	if len(mapped) > 0 {
		return nil
	}
	var candidates []flux.ID
	repository := source.RepositoryOf(url)
	for id, s := range f.Sources {
		if s.repository == repository {
			candidates = append(candidates, id)
		}
	}
	f.Prefetch(ctx, candidates...)
	for _, id := range candidates {
		object, err := f.Local.Get(ctx, id)
		if err != nil || object != nil && source.SameRepository(url, flux.StringAt(object, "spec", "url")) {
			return err
		}
	}
	if _, served := f.Local.Catalog.Preferred(flux.GitRepositoryKind); !served {
		return fault.Permanent(fmt.Errorf("the cluster does not run Flux, so it does not follow %s; choose another cluster, or plan a bootstrap with --root", url))
	}
	return fault.Permanent(fmt.Errorf("the cluster does not follow %s, since no GitRepository there names it; check the cluster and --repo-url, "+
		"map a source to the repository with the sources setting, or plan a bootstrap with --root", url))
}

func (f *Flux) knowsSource(name string) bool {
	ids := slices.Collect(maps.Keys(f.Sources))
	for _, owner := range f.Owners {
		ids = append(ids, owner.Source)
	}
	return slices.ContainsFunc(ids, func(id flux.ID) bool { return id.String() == name })
}
