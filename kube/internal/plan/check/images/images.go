// Package images asks registries for the container images that a change brings in.
package images

import (
	"context"
	"slices"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	"golang.org/x/sync/errgroup"

	"github.com/preflux/preflux/kube/fact"
	"github.com/preflux/preflux/kube/internal/plan/after"
	"github.com/preflux/preflux/kube/internal/plan/result"
	"github.com/preflux/preflux/kube/internal/secrecy/redact"
	"github.com/preflux/preflux/kube/internal/source/remote"
)

const (
	// askingTime bounds all questions together, so that registries which do not answer cannot use up the plan's time.
	askingTime = time.Minute
	inFlight   = 8
)

// Check is an [after.Check]. It asks nothing unless the plan's mode says so.
func Check(ctx context.Context, c *after.Cluster) ([]after.Finding, error) {
	if !c.Env.Mode.CheckImages {
		return nil, nil
	}
	uses, err := newUses(ctx, c)
	if err != nil {
		return nil, err
	}
	deadline := time.Now().Add(askingTime)
	findings := make([][]after.Finding, len(uses))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(inFlight)
	for i, u := range uses {
		group.Go(func() (err error) {
			findings[i], err = judge(ctx, c, u, deadline)
			return err
		})
	}
	err = group.Wait()
	return slices.Concat(findings...), err
}

func judge(ctx context.Context, c *after.Cluster, u use, deadline time.Time) ([]after.Finding, error) {
	if u.fromSecret {
		return u.notChecked(redact.Const("the name is made from a secret, so preflux sends it to no registry"), redact.Text{}), nil
	}
	image, err := name.ParseReference(u.image)
	if err != nil {
		return u.notChecked(redact.Const("the name is not of the form registry/repository:tag"), redact.Const("Check its spelling, and that no variable in it is blank.")), nil
	}
	logins, lacksOne, err := loginsFor(ctx, c, u, image.Context())
	if err != nil {
		return nil, err
	}
	limited, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	switch answer := c.Env.Fetcher.FindImage(limited, image, logins); {
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case answer == remote.ImageFound:
		return nil, nil
	case answer == remote.ImageMissing && lacksOne:
		return u.finding(result.Note{Kind: fact.ImageMissingOrPrivate}), nil
	case answer == remote.ImageMissing:
		return u.finding(result.Note{Kind: fact.ImageMissing}), nil
	case answer == remote.ImageRefused:
		return u.notChecked(redact.Const("the registry asks for a login that preflux does not have"),
			redact.Const("Check the repository's name, since some registries give the same answer for one that does not exist. "+
				"preflux logs in with the workload's pull secrets, and not with the nodes' credentials.")), nil
	case answer == remote.ImageRateLimited:
		return u.notChecked(redact.Const("the registry limits how often it may be asked"), redact.Const("Run the check again later.")), nil
	case c.Env.Mode.Offline:
		return u.notChecked(redact.Const("preflux is offline"), redact.Text{}), nil
	case answer == remote.ImageOffLimits:
		return u.notChecked(redact.Const("the registry's address is internal or unknown, or its certificate is not trusted"),
			redact.Const("Check the host's spelling. List an internal registry under allowedHosts in preflux's configuration.")), nil
	default:
		return u.notChecked(redact.Const("the registry does not answer"), redact.Const("Run the check again when it is back.")), nil
	}
}

func (u use) notChecked(why, hint redact.Text) []after.Finding {
	return u.finding(result.Note{Kind: fact.ImageNotChecked, Detail: why, Hint: hint})
}

func (u use) finding(note result.Note) []after.Finding {
	note.Subject = u.effect.Lens(u.base).Value(u.path, u.image)
	note.Place = u.verdict.Merge.Place(u.effect.Manifest, u.path.Pointer())
	return []after.Finding{{Note: note, Verdict: u.verdict, Effect: u.effect}}
}
