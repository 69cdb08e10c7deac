// Package images asks registries for the container images that a change brings in.
package images

import (
	"context"
	"slices"
	"time"

	"github.com/distribution/reference"

	"github.com/google/go-containerregistry/pkg/name"
	"golang.org/x/sync/errgroup"

	"github.com/preflux/preflux/kube/fact"
	"github.com/preflux/preflux/kube/internal/cluster/workload"
	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/plan/after"
	"github.com/preflux/preflux/kube/internal/plan/result"
	"github.com/preflux/preflux/kube/internal/source/remote"
)

const (
	// askingTime bounds all questions together, so that a registry which does not answer cannot hold the check up.
	askingTime = 4 * time.Second
	inFlight   = 16
)

// Check returns the [after.Check], which counts the images. It asks no registry unless the plan's mode says so.
func Check(count *result.ImageCount) after.Check {
	return func(ctx context.Context, c *after.Cluster) ([]after.Finding, error) {
		uses, err := newUses(ctx, c)
		if err != nil {
			return nil, err
		}
		deadline := time.Now().Add(askingTime)
		answers := make([]answer, len(uses))
		group, ctx := errgroup.WithContext(ctx)
		group.SetLimit(inFlight)
		for i, u := range uses {
			group.Go(func() (err error) {
				answers[i], err = u.judge(ctx, c, deadline)
				return err
			})
		}
		err = group.Wait()

		var findings []after.Finding
		answered := map[string]bool{}
		for i, u := range uses {
			answered[u.key()] = answered[u.key()] || answers[i].known
			if answers[i].fault != fact.None {
				findings = append(findings, u.finding(answers[i].fault))
			}
		}
		for _, known := range answered {
			if c.Env.Mode.CheckImages {
				count.New++
			}
			if c.Env.Mode.CheckImages && known {
				count.Answered++
			}
		}
		return findings, err
	}
}

// An answer says whether it is known if an image can be pulled, and what keeps it from that.
// Nodes often have logins and mirrors that preflux has not, so a lack of knowledge is no finding.
type answer struct {
	known bool
	fault fact.Kind
}

func (u use) judge(ctx context.Context, c *after.Cluster, deadline time.Time) (answer, error) {
	if u.fromSecret {
		return answer{}, nil
	}
	if _, err := reference.ParseNormalizedNamed(u.image); err != nil { // The kubelet's own parser.
		return answer{true, fact.ImageInvalid}, nil
	}
	image, err := name.ParseReference(u.image)
	if err != nil || !c.Env.Mode.CheckImages {
		return answer{}, nil
	}
	u.verdict.Identity.Cluster.PrefetchLists(context.WithoutCancel(ctx), "", workload.Node) // Their platforms are needed last.
	logins, lacksOne, err := loginsFor(ctx, c, u, image.Context())
	if err != nil {
		return answer{}, err
	}
	limited, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	missing := func(running name.Reference) bool {
		return c.Env.Fetcher.FindImage(limited, running, logins) == remote.ImageMissing
	}
	switch found := c.Env.Fetcher.FindImage(limited, image, logins); {
	case found == remote.ImageFound && u.path[len(u.path)-1].Key == "image" && u.runsOnNoNode(limited, c, image, logins):
		if grows, err := c.On(u.verdict.Identity.Cluster).Autoscaled(ctx); grows || err != nil {
			return answer{true, fact.ImageForeignYet}, fault.IfTemporary(err)
		}
		return answer{true, fact.ImageForeign}, nil
	case found != remote.ImageMissing:
		return answer{known: found == remote.ImageFound}, context.Cause(ctx)
	case slices.ContainsFunc(u.runningFrom(image.Context()), missing):
		return answer{}, nil // Its Pods run an image that the registry lacks too, so the nodes get them elsewhere.
	case lacksOne:
		return answer{true, fact.ImageMissingOrPrivate}, nil
	default:
		return answer{true, fact.ImageMissing}, nil
	}
}

// runningFrom returns the images of a repository with which the live workload has ready Pods.
func (u use) runningFrom(repository name.Repository) (images []name.Reference) {
	if !workload.RolledOut(u.effect.Live) || u.base == nil {
		return nil
	}
	public := pullsIn(u.base.StandIn)
	for _, p := range pullsIn(u.effect.Live) {
		if image, err := name.ParseReference(p.image); err == nil && has(public, p.image) && image.Context().Name() == repository.Name() {
			images = append(images, image)
		}
	}
	return images
}

// key tells images apart for counting. Whether two that come from secrets are equal is not told.
func (u use) key() string {
	if u.fromSecret {
		return u.effect.String() + u.path.Pointer()
	}
	return u.image
}

func (u use) finding(kind fact.Kind) after.Finding {
	return after.Finding{Verdict: u.verdict, Effect: u.effect, Note: result.Note{
		Kind: kind, Subject: u.effect.Lens(u.base).Value(u.path, u.image), Place: u.verdict.Merge.Place(u.effect.Manifest, u.path.Pointer()),
	}}
}
