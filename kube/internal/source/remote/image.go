package remote

import (
	"context"
	"errors"
	"net/http"

	"github.com/google/go-containerregistry/pkg/name"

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
