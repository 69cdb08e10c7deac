package remote

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	oci "github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/source/chart"
	"github.com/preflux/preflux/kube/internal/source/guard"
	"github.com/preflux/preflux/kube/internal/source/tree"
	"github.com/preflux/preflux/kube/internal/source/versions"
)

const (
	ociScheme      = "oci://"
	chartMediaType = "application/vnd.cncf.helm.chart.content.v1.tar+gzip"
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
}

// A Layer is the unpacked layer of an artifact.
type Layer struct {
	Files *tree.Tree
	// Revision is tag@digest, or the digest alone if that selected the artifact.
	Revision string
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

func (s *Session) registryChart(ctx context.Context, repository, chartName, version string, access Access) (*tree.Tree, error) {
	repo, err := parseRepository(strings.TrimSuffix(repository, "/")+"/"+chartName, access)
	if err != nil {
		return nil, err
	}
	image := Image{SemVer: version, MediaType: chartMediaType, Chart: true}
	tag := strings.ReplaceAll(version, "+", "_")
	if versions.Parse(version) == nil {
		// Helm does not list tags that begin with a v.
		listed := func(tag string) bool { return !strings.HasPrefix(tag, "v") }
		if tag, err = s.highestTag(ctx, "chart "+chartName, repo, image, listed, access); err != nil {
			return nil, err
		}
	}
	layer, err := s.pull(ctx, fmt.Sprintf("chart %s %s", chartName, tag), repo.Tag(tag), image, access)
	if err != nil {
		return nil, err
	}
	return chart.Unwrap(layer.Files)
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
	tags, err := fetch(ctx, s, request{"the tag list of " + subject, tagsKey(repo.Name()), access}, func(ctx context.Context) (tags []string, err error) {
		err = s.withRegistry(repo, access, func(puller *oci.Puller) error {
			tags, err = puller.List(ctx, repo)
			return err
		})
		return tags, err
	})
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

func (s *Session) pull(ctx context.Context, subject string, ref name.Reference, image Image, access Access) (Layer, error) {
	key := Image{URL: ref.Name(), MediaType: image.MediaType, Chart: image.Chart}
	return fetch(ctx, s, request{subject, key, access}, func(ctx context.Context) (layer Layer, err error) {
		err = s.withRegistry(ref.Context(), access, func(puller *oci.Puller) error {
			artifact, err := puller.Get(ctx, ref)
			if err != nil {
				return err
			}
			layer.Revision = artifact.Digest.String()
			if tag, ok := ref.(name.Tag); ok {
				layer.Revision = tag.TagStr() + "@" + layer.Revision
			}
			blob, err := selectLayer(artifact, image.MediaType)
			if err != nil {
				return err
			}
			layer.Files, err = s.unpackLayer(ctx, puller, ref.Context().Digest(blob.Digest.String()), image.Chart, access)
			return err
		})
		return layer, err
	})
}

func selectLayer(artifact *oci.Descriptor, mediaType string) (v1.Descriptor, error) {
	image, err := artifact.Image()
	if err != nil {
		return v1.Descriptor{}, err
	}
	manifest, err := image.Manifest()
	if err != nil {
		return v1.Descriptor{}, err
	}
	i := slices.IndexFunc(manifest.Layers, func(l v1.Descriptor) bool { return mediaType == "" || string(l.MediaType) == mediaType })
	if i < 0 {
		return v1.Descriptor{}, fault.Failf("the artifact has no layer of media type %s", cmp.Or(mediaType, "*/*")).
			Fix("Check the address and the layerSelector.")
	}
	return manifest.Layers[i], nil
}

func (s *Session) unpackLayer(ctx context.Context, puller *oci.Puller, ref name.Digest, isChart bool, access Access) (*tree.Tree, error) {
	limit, check := s.client.options.Limits.Bytes, s.client.options.Limits.Check
	if isChart {
		limit, check = chart.MaxSize, chart.CheckSize
	}
	return s.client.cached(ref.DigestStr(), ref.Context().Name(), access.Credential, func() (*tree.Tree, bool, error) {
		layer, err := puller.Layer(ctx, ref)
		if err != nil {
			return nil, false, err
		}
		body, err := layer.Compressed() // It verifies the digest.
		if err != nil {
			return nil, false, err
		}
		archive, err := readAll(body, limit)
		if err != nil {
			return nil, false, err
		}
		files, err := tree.FromArchive(archive, check)
		return files, true, err
	})
}

// withRegistry calls use with a guarded client that leaves retries to the session.
func (s *Session) withRegistry(repo name.Repository, access Access, use func(*oci.Puller) error) error {
	meantFor := []*url.URL{{Scheme: "https", Host: repo.RegistryStr()}, {Scheme: repo.Scheme(), Host: repo.RegistryStr()}}
	guarded, err := s.guard.Transport(access.Credential, meantFor...)
	if err != nil {
		return err
	}
	puller, err := oci.NewPuller(
		oci.WithTransport(guarded), oci.WithAuth(authenticator(access.Credential)), oci.WithUserAgent(userAgent),
		oci.WithRetryPredicate(func(error) bool { return false }), oci.WithRetryStatusCodes())
	if err != nil {
		return err
	}
	err = use(puller)
	// A local registry is tried over both protocols, and the answer to plain HTTP would hide the cause.
	if untrusted, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return untrusted
	}
	if answer, ok := errors.AsType[*transport.Error](err); ok {
		return &refusal{status: answer.StatusCode, withheld: guarded.Withheld()}
	}
	return err
}

// authenticator holds no identity token, which would travel in a request's body, where the guard does not look.
func authenticator(c guard.Credential) authn.Authenticator {
	if c.Authorization() == "" {
		return authn.Anonymous
	}
	return authn.FromConfig(authn.AuthConfig{Username: c.Username, Password: c.Password, RegistryToken: c.Token})
}
