package remote

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/source/chart"
	"github.com/preflux/preflux/kube/internal/source/tree"
	"github.com/preflux/preflux/kube/internal/source/versions"
)

// maxIndex is source-controller's default limit.
const maxIndex = 50 << 20

// An index lists the versions of a repository's charts, by name.
type index map[string][]listing

type listing struct {
	Version, Digest, Created string
	URLs                     []string
}

// Chart returns the files of a chart from a Helm repository, which is an index or an oci:// address.
// The version may be a range; empty means the latest.
func (s *Session) Chart(ctx context.Context, repository, name, version string, access Access) (*tree.Tree, error) {
	if strings.HasPrefix(repository, ociScheme) {
		return s.registryChart(ctx, repository, name, version, access)
	}
	base, err := parseHTTP(repository)
	if err != nil {
		return nil, err
	}
	charts, err := s.index(ctx, base, access)
	if err != nil {
		return nil, err
	}
	found, err := charts.find(name, version)
	if err != nil {
		return nil, err
	}
	u, err := found.locate(base)
	if err != nil {
		return nil, fault.Failf("the index has no usable URL for chart %s %s", name, found.Version).Fix("Publish the chart again.")
	}
	meantFor := base
	if access.PassOn {
		meantFor = u
	}

	type chartKey struct{ repository, url string }
	req := request{fmt.Sprintf("chart %s %s", name, found.Version), chartKey{base.JoinPath("/").String(), u.String()}, access}
	return fetch(ctx, s, req, func(ctx context.Context) (*tree.Tree, error) {
		return s.client.cached(found.Digest, base.String(), access.Credential, func() (*tree.Tree, bool, error) {
			archive, err := s.download(ctx, u, chart.MaxSize, access.Credential, meantFor)
			if err != nil {
				return nil, false, err
			}
			files, err := chart.Unpack(archive)
			// Flux installs an archive that differs from its digest, so only the cache is strict.
			sum := sha256.Sum256(archive)
			return files, strings.TrimPrefix(found.Digest, "sha256:") == hex.EncodeToString(sum[:]), err
		})
	})
}

func (s *Session) index(ctx context.Context, base *url.URL, access Access) (index, error) {
	type indexKey string
	u := base.JoinPath("index.yaml")
	return fetch(ctx, s, request{"the repository's index", indexKey(u.String()), access}, func(ctx context.Context) (index, error) {
		data, err := s.download(ctx, u, maxIndex, access.Credential, base)
		if err != nil {
			return nil, err
		}
		return s.client.parseIndex(data)
	})
}

// parseIndex keeps its results, since a large index takes longer to parse than to fetch.
func (c *Client) parseIndex(data []byte) (index, error) {
	sum := sha256.Sum256(data)
	if charts, ok := c.indexes.Get(sum); ok {
		return charts, nil
	}
	var file struct {
		APIVersion string `yaml:"apiVersion"`
		Entries    index
	}
	if yaml.Unmarshal(data, &file) != nil || file.APIVersion == "" {
		return nil, fault.Failf("index.yaml is not the index of a Helm repository").Fix("Check the repository's URL.")
	}
	weight := 1
	for _, listings := range file.Entries {
		weight += 1 + len(listings)
	}
	c.indexes.Add(sum, file.Entries, int64(weight))
	return file.Entries, nil
}

// find prefers the very spelling, and then the latest made of the highest versions.
func (charts index) find(name, version string) (listing, error) {
	listings := charts[name]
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
	equals := slices.DeleteFunc(slices.Clone(listings), func(l listing) bool { return !slices.Contains(best, l.Version) })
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
	if len(l.URLs) == 0 {
		return nil, safeError("no URL")
	}
	ref, err := url.Parse(l.URLs[0])
	if err != nil {
		return nil, err
	}
	if ref.IsAbs() {
		return parseHTTP(l.URLs[0])
	}
	u := base.JoinPath("index.yaml").ResolveReference(ref)
	u.RawQuery = base.RawQuery
	return u, nil
}
