package remote

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/source/chart"
	"github.com/preflux/preflux/kube/internal/source/tree"
	"github.com/preflux/preflux/kube/internal/source/versions"
)

const (
	ociScheme      = "oci://"
	chartMediaType = "application/vnd.cncf.helm.chart.content.v1.tar+gzip"
	// legacyChartMediaType is what Helm pushed before 3.7.
	legacyChartMediaType = "application/tar+gzip"
	chartConfigMediaType = "application/vnd.cncf.helm.config.v1+json"
)

// validTag keeps a tag from steering a request, with its credential, to another path.
var validTag = regexp.MustCompile(`^\w[\w.-]{0,127}$`)

// An Image selects one layer of an artifact in a registry.
type Image struct {
	// URL is oci://host/path.
	URL string
	// The first that is set, of Digest, SemVer and Tag, selects the artifact; the default is the tag latest.
	// Filter is a regular expression that narrows the tags for SemVer.
	Digest, SemVer, Filter, Tag string
	// MediaType selects the layer; the default is the first.
	MediaType string
	// Chart bounds the layer as a chart, rather than as a source's tree.
	Chart bool
	// byHelm selects the layer as Helm's own client does, in place of MediaType.
	byHelm bool
}

// A Layer is the unpacked layer of an artifact.
type Layer struct {
	Files *tree.Tree
	// Revision is tag@digest, or the digest alone if that selected the artifact.
	Revision string
	packed   int64
}

// Layer returns the layer that an image selects.
func (s *Session) Layer(ctx context.Context, image Image, access Access) (Layer, error) {
	repo, err := parseRepository(image.URL, access)
	if err != nil {
		return Layer{}, err
	}
	if image.Digest != "" {
		if _, err := v1.NewHash(image.Digest); err != nil {
			return Layer{}, fault.Failf("%q is not a digest", image.Digest).Fix("Write it as sha256: and 64 hex digits.")
		}
		return s.pull(ctx, "artifact "+image.Digest, repo.Digest(image.Digest), image, access)
	}
	tag := cmp.Or(image.Tag, name.DefaultTag)
	if image.SemVer != "" {
		filter, err := regexp.Compile(image.Filter)
		if err != nil {
			return Layer{}, fault.Failf("semverFilter %q is not a regular expression", image.Filter).Fix("Mend it, or leave it out.")
		}
		if tag, err = s.highestTag(ctx, "the artifact", repo, image, filter.MatchString, access); err != nil {
			return Layer{}, err
		}
	}
	if !validTag.MatchString(tag) {
		return Layer{}, fault.Failf("%q is not a tag", tag).Fix("Use letters, digits, dots, dashes and underscores; a range goes in ref.semver.")
	}
	return s.pull(ctx, "tag "+tag, repo.Tag(tag), image, access)
}

func (s *Session) registryChart(ctx context.Context, q ChartQuery, access Access) (archive, error) {
	repo, err := parseRepository(strings.TrimSuffix(q.Repository, "/")+"/"+q.Name, access)
	if err != nil {
		return archive{}, err
	}
	image := Image{SemVer: q.Version, MediaType: chartMediaType, Chart: true, byHelm: true}
	tag := strings.ReplaceAll(q.Version, "+", "_")
	if versions.Parse(q.Version) == nil {
		// Helm lists no tag that begins with a v or has a leading zero, although Flux pulls one by its name.
		listed := func(tag string) bool {
			_, err := semver.StrictNewVersion(strings.ReplaceAll(tag, "_", "+"))
			return err == nil
		}
		if tag, err = s.highestTag(ctx, "chart "+q.Name, repo, image, listed, access); err != nil {
			return archive{}, err
		}
	}
	layer, err := s.pull(ctx, fmt.Sprintf("chart %s %s", q.Name, tag), repo.Tag(tag), image, access)
	return archive{layer.Files, layer.packed}, err
}

func parseRepository(address string, access Access) (name.Repository, error) {
	var options []name.Option
	if access.Insecure {
		options = append(options, name.Insecure)
	}
	rest, ok := strings.CutPrefix(address, ociScheme)
	repo, err := name.NewRepository(strings.TrimSuffix(rest, "/"), options...)
	if !ok || err != nil || slices.Contains(strings.Split(rest, "/"), "..") {
		return repo, fault.Failf("the address is not that of an OCI repository").Fix("Write it as oci://host/path, in lower case and without a tag.")
	}
	return repo, nil
}

// highestTag returns the highest of the listed tags within the image's range.
func (s *Session) highestTag(ctx context.Context, subject string, repo name.Repository, image Image, listed func(string) bool, access Access) (string, error) {
	type tagsKey string
	req := request{"the tag list of " + subject, tagsKey(repo.Name()), access}
	tags, err := fromRegistry(ctx, s, req, repo, func(ctx context.Context, r *registry) ([]string, error) { return r.tags(ctx, repo) })
	if err != nil {
		return "", err
	}
	var published []string
	for _, tag := range tags {
		if !listed(tag) {
			continue
		}
		if image.MediaType == chartMediaType { // A tag cannot hold a plus.
			tag = strings.ReplaceAll(tag, "_", "+")
		}
		published = append(published, tag)
	}
	best, err := highest(subject, image.SemVer, published)
	if err != nil {
		return "", err
	}
	return strings.ReplaceAll(best[0], "+", "_"), nil
}

// pull asks a registry only what a tag stands for, if an earlier plan has had the artifact under the same credential.
func (s *Session) pull(ctx context.Context, subject string, ref name.Reference, image Image, access Access) (Layer, error) {
	key := Image{URL: ref.Name(), MediaType: image.MediaType, Chart: image.Chart, byHelm: image.byHelm}
	repo := ref.Context()
	asker := fingerprint(repo.Name(), access.Credential)
	return fromRegistry(ctx, s, request{subject, key, access}, repo, func(ctx context.Context, r *registry) (Layer, error) {
		digest, revision := ref.Identifier(), ref.Identifier()
		if tag, ok := ref.(name.Tag); ok {
			resolved, err := r.resolve(ctx, tag)
			if err != nil {
				return Layer{}, err
			}
			digest = resolved.String()
			revision += "@" + digest
		}
		m, err := s.manifest(ctx, r, repo.Digest(digest), contentKey{digest, asker})
		if err != nil {
			return Layer{}, err
		}
		blob, err := m.selectLayer(image)
		if err != nil {
			return Layer{}, err
		}
		a, err := s.cached(contentKey{blob.digest, asker}, func() (archive, bool, error) {
			a, err := s.downloadLayer(ctx, r, repo.Digest(blob.digest), image.Chart)
			return a, true, err
		})
		return Layer{a.files, revision, a.packed}, err
	})
}

// A manifest is what counts of an artifact's.
type manifest struct {
	isChart bool
	layers  []blob
}

type blob struct{ mediaType, digest string }

func (s *Session) manifest(ctx context.Context, r *registry, ref name.Digest, key contentKey) (manifest, error) {
	if m, ok := s.client.manifests.Get(key); ok {
		return m, nil
	}
	artifact, err := r.Get(ctx, ref)
	if err != nil {
		return manifest{}, err
	}
	image, err := artifact.Image()
	if err != nil {
		return manifest{}, err
	}
	whole, err := image.Manifest()
	if err != nil {
		return manifest{}, err
	}
	m := manifest{isChart: whole.Config.MediaType == chartConfigMediaType}
	for _, layer := range whole.Layers {
		m.layers = append(m.layers, blob{string(layer.MediaType), layer.Digest.String()})
	}
	s.client.manifests.Add(key, m, int64(1+len(m.layers)+len(artifact.Manifest)>>10))
	return m, nil
}

func (m manifest) selectLayer(image Image) (blob, error) {
	if image.byHelm {
		for _, layer := range slices.Backward(m.layers) {
			if m.isChart && (layer.mediaType == chartMediaType || layer.mediaType == legacyChartMediaType) {
				return layer, nil
			}
		}
		return blob{}, fault.Failf("the artifact is not a Helm chart").Fix("Check the repository's URL and the chart's name, or publish it with `helm push`.")
	}
	for _, layer := range m.layers {
		if image.MediaType == "" || layer.mediaType == image.MediaType {
			return layer, nil
		}
	}
	return blob{}, fault.Failf("the artifact has no layer of media type %s", cmp.Or(image.MediaType, "*/*")).Fix("Check the address and the layerSelector.")
}

func (s *Session) downloadLayer(ctx context.Context, r *registry, ref name.Digest, isChart bool) (archive, error) {
	limit := min(s.client.options.Limits.Bytes, tree.MaxUnpacked)
	if isChart {
		limit = chart.MaxSize
	}
	layer, err := r.Layer(withBodyLimit(ctx, limit), ref)
	if err != nil {
		return archive{}, err
	}
	body, err := layer.Compressed() // It verifies the digest.
	if err != nil {
		return archive{}, err
	}
	data, err := readAll(body)
	if err != nil {
		return archive{}, err
	}
	return s.unpack(data, isChart)
}
