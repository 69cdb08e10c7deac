package review

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/preflux/preflux/bot/internal/ghapp"
	"github.com/preflux/preflux/bot/internal/queue"
	"github.com/preflux/preflux/checks"
	"github.com/preflux/preflux/kube"
	"github.com/preflux/preflux/kube/fact"
)

const (
	// quickTries are made within seconds, with the run left in progress, before an error counts as an outage.
	quickTries = 3
	// lateCommitTime is how long they go on for a commit whose ref trails its webhook.
	lateCommitTime = time.Minute

	// The pause between two probes of an outage grows to probePause, and after longOutage to longProbePause.
	probePause     = 20 * time.Second
	longOutage     = 30 * time.Minute
	longProbePause = 2 * time.Minute
	// spread is the time over which the waiting checks resume.
	spread = 20 * time.Second
)

// What a check can wait for, besides clusters.
const (
	gitServer  = "GitHub's Git server"
	lateCommit = "GitHub to serve the commit"
)

// An outage is a temporary error that keeps checks from being finished.
type outage struct {
	// For says what they wait for.
	For string
	// ID is the same for the checks that get the same error.
	ID string
	// cause is the error's text. It is not stored.
	cause string
}

// numbers are the ports, addresses and times in which two reports of one error differ.
var numbers = regexp.MustCompile(`[0-9]+`)

func newOutage(waitingFor, cause string) outage {
	sum := sha256.Sum256([]byte(waitingFor + numbers.ReplaceAllString(cause, "")))
	return outage{waitingFor, fmt.Sprintf("%x", sum[:12]), cause}
}

// outageOf returns the outage in a plan, which may be nil.
func outageOf(plan *kube.Plan) outage {
	if plan == nil {
		return outage{}
	}
	var awaited, errs []string
	for _, c := range plan.Clusters {
		if what, cause := awaitedOn(c); what != "" {
			awaited, errs = append(awaited, what), append(errs, cause)
		}
	}
	if len(awaited) == 0 {
		return outage{}
	}
	return newOutage(strings.Join(awaited, ", "), strings.Join(errs, "; "))
}

// awaitedOn returns what a cluster's plan waits for, if anything, and the error that it got.
// A cluster that is not required holds up no check by being out of reach.
func awaitedOn(c kube.ClusterPlan) (what, cause string) {
	const server = "a server that the plan on %s needs"
	switch {
	case !c.Temporary, c.Err != "" && c.Optional:
		return "", ""
	case c.Err != "" && len(c.Unchecked) == 0:
		return c.Name, c.Err
	case c.Err != "":
		return fmt.Sprintf(server, c.Name), c.Err
	}
	i := slices.IndexFunc(c.Facts, func(f kube.Fact) bool { return f.Temporary })
	switch {
	case i < 0:
		return c.Name, ""
	case c.Facts[i].Kind == fact.Refused, c.Facts[i].Kind == fact.DeletionRefused:
		return "an admission webhook on " + c.Name, c.Facts[i].Detail
	}
	return fmt.Sprintf(server, c.Name), c.Facts[i].Detail
}

// A wait is what a run has been through since its first temporary error.
type wait struct {
	outage
	Since time.Time
	Tries int
	// Shared says that the quick tries are over, and the run takes turns with the others that wait.
	Shared bool
}

// A probe says when any one of the checks that wait for an outage may try again, over all replicas.
// It is stored for as long as the outage lasts.
type probe struct {
	Since, Next time.Time
	Tries       int
}

// wait says on the check what it waits for, and has the job run again. After the quick
// tries the check fails meanwhile, unless that would take a group out of the merge queue.
func (s *subject) wait(ctx context.Context, v verdict) error {
	w := s.Run.Wait
	news := w.For != v.outage.For
	if w.outage, w.Tries = v.outage, w.Tries+1; w.Since.IsZero() {
		w.Since = time.Now()
	}
	w.Shared = w.Shared || w.Tries >= quickTries && (w.For != lateCommit || time.Since(w.Since) > lateCommitTime)
	s.Run.Wait = w
	if news {
		s.log.WarnContext(ctx, "a check waits for a temporary error to end", "head", s.Head, "for", w.For, "error", w.cause)
	}

	var err error
	if w.Shared && !s.isGroup() && (news || !s.Run.Done) {
		err = s.publish(ctx, v)
	} else if news {
		err = s.showWaiting(ctx, v.outage)
	}
	if err == nil {
		err = s.save(ctx)
	}
	if err != nil {
		return err
	}
	if !w.Shared {
		return later(queue.Pause(w.Tries, lateCommitTime/10))
	}
	p, err := s.probes.Get(ctx, w.ID)
	if err == nil && p.Next.IsZero() {
		p = probe{Since: time.Now(), Tries: quickTries}.following()
		err = s.probes.Put(ctx, w.ID, p)
	}
	if err != nil {
		return err
	}
	return p.pause()
}

func (s *subject) showWaiting(ctx context.Context, o outage) error {
	if err := s.show(ctx); err != nil {
		return err
	}
	output := retryingOutput(o, ghapp.Output{Summary: checks.Code(ghapp.Cut(o.cause, maxAnnotation))})
	if _, err := s.github.UpdateRun(ctx, s.Run.Run, output, false); !errors.Is(err, ghapp.ErrNoRun) {
		return err
	}
	return nil
}

// awaitTurn returns nil if a waiting run may try again now: its outage is over, or it is the one to find out.
func (j *job) awaitTurn(ctx context.Context, w wait) error {
	if !w.Shared {
		return nil
	}
	unlock, err := j.service.Queue.Lock(ctx, j.id+" outage/"+w.ID)
	if err != nil {
		return err
	}
	defer unlock()
	p, err := j.probes.Get(ctx, w.ID)
	switch {
	case err != nil || p.Next.IsZero():
		return err
	case time.Now().Before(p.Next):
		return p.pause()
	}
	return j.probes.Put(ctx, w.ID, p.following())
}

// endWait tells the other checks that the outage is over. If the run failed for it, a new one takes its place.
func (s *subject) endWait(ctx context.Context) error {
	w := s.Run.Wait
	if w.For == "" {
		return nil
	}
	if err := s.probes.Delete(ctx, w.ID); err != nil {
		return err
	}
	s.log.InfoContext(ctx, "a temporary error is over", "head", s.Head, "for", w.For, "tries", w.Tries)
	if s.Run.Wait = (wait{}); s.Run.Done {
		s.Run.JobTag, s.Run.Done = s.Run.jobTag(), false
		s.Run.Run, s.begun = s.newCheckRun(planning), true
	}
	return s.save(ctx)
}

func (p probe) following() probe {
	longest := probePause
	if time.Since(p.Since) > longOutage {
		longest = longProbePause
	}
	return probe{p.Since, time.Now().Add(queue.Pause(p.Tries, longest)), p.Tries + 1}
}

// pause lasts until the next probe, and by chance a little longer.
func (p probe) pause() later {
	left := max(time.Until(p.Next), time.Second)
	return later(left + rand.N(min(left, spread)))
}

// forgetOutages drops the probes that no check has waited for in a long while.
func (j *job) forgetOutages(ctx context.Context) error {
	probes, err := j.probes.All(ctx)
	for id, p := range probes {
		if time.Since(p.Next) > longOutage {
			err = errors.Join(err, j.probes.Delete(ctx, id))
		}
	}
	return err
}
