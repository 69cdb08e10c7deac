package remote

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/preflux/preflux/kube/internal/fault"
)

// An ImageAnswer is what a registry says about a container image.
type ImageAnswer int

// Only the first two tell whether the image exists. Of the answers to several logins, the first in this list counts.
const (
	ImageFound ImageAnswer = iota
	// ImageMissing says that there is no such tag, digest or repository.
	ImageMissing
	// ImageRefused says that the registry does not tell this login.
	ImageRefused
	ImageRateLimited
	// ImageOffLimits says that preflux is offline, that the guard stops the request, or that the host is unknown or untrusted.
	ImageOffLimits
	// ImageUnanswered stands for any other failure.
	ImageUnanswered
)

// FindImage asks an image's registry whether it has the image, with each login in turn as
// the kubelet does, or anonymously if there is none. An image that exists costs no pull.
func (s *Session) FindImage(ctx context.Context, image name.Reference, logins []Access) ImageAnswer {
	if len(logins) == 0 {
		return s.findImage(ctx, image, Access{})
	}
	best := ImageUnanswered
	for _, access := range logins {
		if best = min(best, s.findImage(ctx, image, access)); best == ImageFound {
			break
		}
	}
	return best
}

func (s *Session) findImage(ctx context.Context, image name.Reference, access Access) ImageAnswer {
	type imageKey string
	req := request{"the image", imageKey(image.Name()), access}
	answer, err := fromRegistry(ctx, s, req, image.Context(), func(ctx context.Context, r *registry) (ImageAnswer, error) {
		_, err := r.resolve(ctx, image)
		err = r.classify(err)
		switch refused, ok := errors.AsType[*refusal](err); {
		case errors.Is(err, errRateLimited):
			return ImageRateLimited, nil
		case ok && refused.unknown:
			return ImageMissing, nil
		case ok && refused.status < http.StatusInternalServerError:
			return ImageRefused, nil
		}
		return ImageFound, err
	})
	switch {
	case err == nil:
		return answer
	case fault.Is(err, fault.Unverified):
		return ImageOffLimits
	}
	return ImageUnanswered
}

// Platforms returns the pairs of system and architecture, as in linux/arm64, that an image is built for.
// It returns nil if the registry does not tell. Docker Hub counts the question as a pull.
func (s *Session) Platforms(ctx context.Context, image name.Reference, logins []Access) []string {
	type platformsKey string
	if len(logins) == 0 {
		logins = []Access{{}}
	}
	for _, access := range logins {
		req := request{"the image's platforms", platformsKey(image.Name()), access}
		platforms, err := fromRegistry(ctx, s, req, image.Context(), func(ctx context.Context, r *registry) ([]string, error) { return r.platforms(ctx, image) })
		if err == nil {
			return platforms
		}
	}
	return nil
}

func (r *registry) platforms(ctx context.Context, ref name.Reference) (platforms []string, _ error) {
	found, err := r.Get(ctx, ref)
	if err != nil {
		return nil, err
	}
	if !found.MediaType.IsIndex() {
		return r.onlyPlatform(ctx, ref, found.Manifest)
	}
	index, err := v1.ParseIndexManifest(bytes.NewReader(found.Manifest))
	if err != nil {
		return nil, err
	}
	for _, entry := range index.Manifests {
		if entry.Platform == nil {
			return nil, nil // It may be for any.
		}
		platforms = append(platforms, entry.Platform.OS+"/"+entry.Platform.Architecture)
	}
	return platforms, nil
}

// onlyPlatform reads the platform of an image without an index from its configuration.
func (r *registry) onlyPlatform(ctx context.Context, ref name.Reference, data []byte) ([]string, error) {
	const maxConfig = 1 << 20
	manifest, err := v1.ParseManifest(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	blob, err := r.Layer(ctx, ref.Context().Digest(manifest.Config.Digest.String()))
	if err != nil {
		return nil, err
	}
	content, err := blob.Compressed()
	if err != nil {
		return nil, err
	}
	defer content.Close()
	config, err := v1.ParseConfigFile(io.LimitReader(content, maxConfig))
	if err != nil || config.OS == "" || config.Architecture == "" {
		return nil, err
	}
	return []string{config.OS + "/" + config.Architecture}, nil
}
