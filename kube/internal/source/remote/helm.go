package remote

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/source/chart"
	"github.com/preflux/preflux/kube/internal/source/tree"
	"github.com/preflux/preflux/kube/internal/source/versions"
)

// A ChartQuery selects a chart of a Helm repository.
type ChartQuery struct {
	// Repository is the address of an index, or an oci:// one.
	Repository, Name string
	// Version may be a range; empty means the latest.
	Version string
	Limits  chart.Limits
	// Repackaged says that source-controller makes a new archive of it, and so does not measure this one.
	Repackaged bool
}

// Chart returns the files of a chart from a Helm repository.
func (s *Session) Chart(ctx context.Context, q ChartQuery, access Access) (*tree.Tree, error) {
	get := s.indexedChart
	if strings.HasPrefix(q.Repository, ociScheme) {
		get = s.registryChart
	}
	a, err := get(ctx, q, access)
	if err == nil && !q.Repackaged {
		err = q.Limits.CheckArchive(a.packed)
	}
	if err != nil {
		return nil, err
	}
	return s.Derive(ctx, "unwrapped "+a.files.ID("."), func() (*tree.Tree, error) { return chart.Unwrap(a.files) })
}

func (s *Session) indexedChart(ctx context.Context, q ChartQuery, access Access) (archive, error) {
	base, err := parseHTTP(q.Repository)
	if err != nil {
		return archive{}, err
	}
	listings, err := s.listings(ctx, base, q, access)
	if err != nil {
		return archive{}, err
	}
	found, err := find(listings, q.Name, q.Version)
	if err != nil {
		return archive{}, err
	}
	u, err := found.locate(base)
	if err != nil {
		return archive{}, fault.Failf("the index has no HTTP address for chart %s %s", q.Name, found.Version).
			Fix("If the chart has moved to a registry, use a HelmRepository of type oci or an OCIRepository.")
	}
	how := download{limit: chart.MaxSize, encoding: asStored, credential: access.Credential, meantFor: []*url.URL{base}}
	if access.PassOn {
		how.meantFor = []*url.URL{u}
	}

	type chartKey struct{ repository, url string }
	req := request{fmt.Sprintf("chart %s %s", q.Name, found.Version), chartKey{base.JoinPath("/").String(), u.String()}, access}
	return fetch(ctx, s, req, func(ctx context.Context) (archive, error) {
		return s.cached(contentKey{found.Digest, fingerprint(base.String(), access.Credential)}, func() (archive, bool, error) {
			data, err := s.download(ctx, u, how)
			if err != nil {
				return archive{}, false, err
			}
			a, err := s.unpack(data, true)
			// Flux installs an archive that differs from its digest, so only the cache is strict.
			sum := sha256.Sum256(data)
			return a, strings.TrimPrefix(found.Digest, "sha256:") == hex.EncodeToString(sum[:]), err
		})
	})
}

// listings returns the versions that a repository's index has of a chart.
func (s *Session) listings(ctx context.Context, base *url.URL, q ChartQuery, access Access) ([]listing, error) {
	type indexKey struct {
		url, chart string
		limit      int64
	}
	const subject = "the repository's index"
	u, limit := base.JoinPath("index.yaml"), q.Limits.OrDefault().Index
	x, err := fetch(ctx, s, request{subject, indexKey{u.String(), "", limit}, access}, func(ctx context.Context) (*index, error) {
		text, err := s.download(ctx, u, download{limit: min(limit, tree.MaxUnpacked), credential: access.Credential, meantFor: []*url.URL{base}})
		if past, ok := errors.AsType[*http.MaxBytesError](err); ok && past.Limit == limit {
			return nil, fault.Failf("it is past source-controller's limit of %d bytes", limit).Fix("Raise the controller's --helm-index-max-size.")
		}
		if err = cmp.Or(err, s.Hold(int64(len(text)))); err != nil {
			return nil, err
		}
		return newIndex(text)
	})
	if err != nil {
		return nil, err
	}
	return fetch(ctx, s, request{subject, indexKey{u.String(), "/" + q.Name, limit}, access}, func(context.Context) ([]listing, error) {
		return s.client.listings(x, q.Name)
	})
}

// find prefers the very spelling, and then the latest made of the highest versions.
func find(listings []listing, name, version string) (listing, error) {
	if len(listings) == 0 {
		return listing{}, fault.Failf("the repository has no chart named %q", name).Fix("Check the chart's name, and the repository's URL.")
	}
	published := make([]string, len(listings))
	for i, l := range listings {
		if published[i] = l.Version; l.Version == version && version != "" {
			return l, nil
		}
	}
	best, err := highest("chart "+name, version, published)
	if err != nil {
		return listing{}, err
	}
	equals := slices.DeleteFunc(slices.Clone(listings), func(l listing) bool {
		_, isBest := slices.BinarySearch(best, l.Version)
		return !isBest
	})
	return slices.MaxFunc(equals, func(a, b listing) int { return a.created().Compare(b.created()) }), nil
}

// highest returns at least one version.
func highest(subject, constraint string, published []string) ([]string, error) {
	best, err := versions.Highest(constraint, published)
	if err != nil || len(best) > 0 {
		return best, err
	}
	fix := "Publish it first, or name a version that exists."
	if latest, _ := versions.Highest("*", published); len(latest) > 0 {
		fix += " The latest is " + latest[0] + "."
	}
	return nil, fault.Failf("%s has no version that matches %q", subject, cmp.Or(constraint, "*")).Fix("%s", fix)
}

func (l listing) created() time.Time {
	t, _ := time.Parse(time.RFC3339Nano, l.Created)
	return t
}

// locate keeps the repository's query on a relative URL, as Helm does.
func (l listing) locate(base *url.URL) (*url.URL, error) {
	if l.URL == "" {
		return nil, safeError("no URL")
	}
	ref, err := url.Parse(l.URL)
	if err != nil {
		return nil, err
	}
	if ref.IsAbs() {
		return parseHTTP(l.URL)
	}
	u := base.JoinPath("index.yaml").ResolveReference(ref)
	u.RawQuery = base.RawQuery
	return u, nil
}
