// Package review sees to it that every head commit ends with one finished check.
//
// What is checked is a subject: a pull request or a merge group. Its state
// names the one run that counts. A task locks the subject, reads the truth from
// GitHub, stores what it means to do, and then has settle do it, in steps that
// can be repeated after a crash. Planning happens outside the lock, in a job of
// its own, which publishes only if its run still counts. After a merge, another
// job has package merges watch Flux apply it.
//
// A finished check is planned again when its base or its cluster moves. That
// happens beside the run, which is replaced only if the result differs.
package review

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/preflux/preflux/bot/internal/ghapp"
	"github.com/preflux/preflux/bot/internal/merges"
	"github.com/preflux/preflux/bot/internal/metrics"
	"github.com/preflux/preflux/bot/internal/mirror"
	"github.com/preflux/preflux/bot/internal/pages"
	"github.com/preflux/preflux/bot/internal/queue"
	"github.com/preflux/preflux/bot/internal/task"
	"github.com/preflux/preflux/checks"
	"github.com/preflux/preflux/kube"
)

// Events have a lane to themselves, so that no plan holds up a cancellation or
// an override. Each repository has one for its plans, so that none starves another,
// and the confirmations of all merges share one.
const (
	eventLane  = "events"
	eventWidth = 16
	mergeLane  = "merges"
	mergeWidth = 4
)

// refusalRetries covers a 404 for something that GitHub has only just made.
const refusalRetries = 3

// Priorities within a lane.
const (
	forPeople = iota + 1
	forBots
	forUpkeep
	// forBlocked is for a new plan of a pull request that nobody can merge meanwhile.
	forBlocked
)

// Options are a Service's parts and settings.
type Options struct {
	App  *ghapp.App
	Plan func(context.Context, kube.Request) (*kube.Plan, error)
	// Confirm may be nil, and no merge is then confirmed.
	Confirm func(context.Context, kube.Merge) (kube.Confirmation, error)
	// Marks may be nil, and what Flux does is then noticed only after RefreshInterval.
	Marks        func(context.Context, kube.Cluster) (map[kube.Mark]bool, error)
	Repositories []Repository
	// Overriders may override a check, besides a repository's admins.
	Overriders []string

	// Webhook says that GitHub's deliveries are taken, so that failed ones are worth asking for again.
	Webhook bool
	// PublicURL, if set, is the address at which people reach [Service.Pages].
	PublicURL string

	Database string
	// Mirrors is a folder for the Service's sole use.
	Mirrors                                     string
	Concurrency                                 int
	ReplanDelay, SweepInterval, RefreshInterval time.Duration

	Metrics *metrics.Metrics
	Log     *slog.Logger
}

// A Repository says how the pull requests of owner/name, or of all that match a pattern, are checked.
type Repository struct {
	Name           string
	Clusters       []kube.Cluster
	Policy         checks.Policy
	ShowLiveValues bool
	CheckImages    bool
	Comments       Comments
}

// A Service is one replica's share of the reviewing.
type Service struct {
	Options
	Queue *queue.Queue
	// accounts are those that a pattern names, by lower-case login.
	accounts map[string]*ghapp.Account

	reposMu sync.Mutex
	repos   map[string]*repo // by lower-case name
}

// A repo is a Repository with its parts.
type repo struct {
	Repository
	service   *Service
	id, lane  string
	github    *ghapp.Repo
	mirror    *mirror.Mirror
	states    queue.Records[state]
	results   queue.Records[result]
	probes    queue.Records[probe]
	bookmarks queue.Records[bookmark]
	// comments holds the text of each pull request's comment, until its merge is confirmed.
	comments queue.Records[string]
	merges   *merges.Watcher
	pages    *pages.Store
	// unservable is set while the repository is moved or archived, and the log has said so.
	unservable atomic.Bool
	// matched says that a pattern names the repository. It is then not polled while it is gone from the App's installation.
	matched bool
	gone    atomic.Bool
}

// Open returns a Service, whose Queue must be closed.
func Open(ctx context.Context, o Options) (*Service, error) {
	s := &Service{Options: o, accounts: map[string]*ghapp.Account{}, repos: map[string]*repo{}}
	lanes := map[string]int{eventLane: eventWidth, mergeLane: mergeWidth}
	for _, r := range o.Repositories {
		lanes[planLane(r)] = o.Concurrency
	}
	var err error
	if s.Queue, err = queue.Open(ctx, queue.Options{Database: o.Database, Lanes: lanes, Work: s.work, Log: o.Log}); err != nil {
		return nil, err
	}
	if err := s.serveKnown(ctx); err != nil {
		s.Queue.Close()
		return nil, fmt.Errorf("forgetting repositories that are no longer served: %w", err)
	}
	s.removeOtherMirrors(ctx)
	return s, nil
}

// Accept stores a webhook's task, unless its repository is not served or its delivery is a repeat.
func (s *Service) Accept(ctx context.Context, t task.Task) error {
	if t.Kind == task.Sweep {
		return s.sweepAll(ctx)
	}
	r := s.serve(t.Repo)
	if r == nil {
		s.Log.InfoContext(ctx, "ignored an event of a repository that is not configured", "delivery", t.Delivery, "repository", t.Repo)
		return nil
	}
	job := queue.Job{Lane: eventLane, Priority: forPeople, Key: t.Delivery, Once: true, Awaited: true}
	if t.Kind == task.Rebase {
		// The pushes of one period make one job, which runs after the last of them.
		job.Key = fmt.Sprint(t.Branch, " ", time.Now().Truncate(s.ReplanDelay).UnixNano())
		job.Lane, job.Priority, job.Delay = r.lane, forUpkeep, s.ReplanDelay
	}
	_, err := s.add(ctx, t, job)
	return err
}

func (s *Service) add(ctx context.Context, t task.Task, job queue.Job) (id int64, err error) {
	if job.Payload, err = json.Marshal(t); err != nil {
		return 0, err
	}
	job.Key = fmt.Sprint(t.Repo, " ", t.Kind, " ", job.Key)
	return s.Queue.Add(ctx, job)
}

// A job is one try at a task.
type job struct {
	*repo
	task    task.Task
	attempt queue.Attempt
	log     *slog.Logger
}

func (r *repo) newJob(t task.Task, attempt queue.Attempt) *job {
	return &job{r, t, attempt, r.service.Log.With("task", t.Kind, "delivery", t.Delivery, "repository", r.Name, "pull", t.Pull)}
}

func (s *Service) work(ctx context.Context, attempt queue.Attempt) error {
	var t task.Task
	if err := json.Unmarshal(attempt.Payload, &t); err != nil {
		return err
	}
	r := s.serve(t.Repo)
	if r == nil {
		return fmt.Errorf("this replica does not serve %s", t.Repo)
	}
	j := r.newJob(t, attempt)
	err := r.github.Paused()
	if err == nil {
		err = j.do(ctx)
	}
	if limit, ok := errors.AsType[*ghapp.LimitError](err); ok {
		j.log.WarnContext(ctx, "waiting out GitHub's rate limit", "until", limit.Until)
		return queue.Later(max(time.Until(limit.Until), time.Second/2))
	}
	if pause, ok := errors.AsType[later](err); ok {
		return queue.Later(time.Duration(pause))
	}
	if err != nil && ctx.Err() != nil {
		return ctx.Err()
	}
	if cause := ghapp.Unservable(err); cause != nil {
		if !r.unservable.Swap(true) {
			s.Log.ErrorContext(ctx, cause.Error(), "repository", r.Name, "fix", ghapp.Remedy(cause))
		}
		return nil
	}
	if err != nil {
		s.Metrics.Failed(r.Name, string(t.Kind))
		j.log.WarnContext(ctx, "a task failed", "failures", attempt.Failures+1, "error", err)
	}
	if ghapp.Refused(err) && attempt.Failures >= refusalRetries {
		return nil // It takes a person to mend this, and the next sweep after that finds what is left to do.
	}
	return err
}

// later has a task run again after a pause, without having failed.
type later time.Duration

func (l later) Error() string { return "put off by " + time.Duration(l).String() }

func (j *job) do(ctx context.Context) error {
	switch t := j.task; t.Kind {
	case task.Follow, task.Restart, task.Discover:
		return j.with(ctx, pullKey(t.Pull), (*subject).follow)
	case task.Recheck, task.Override, task.Accept, task.Help:
		return j.command(ctx)
	case task.Review:
		return j.with(ctx, pullKey(t.Pull), (*subject).readReviews)
	case task.Rerun:
		return j.rerun(ctx)
	case task.Enqueue:
		return j.with(ctx, groupKey(t.Head), (*subject).enqueue)
	case task.Dequeue:
		return j.with(ctx, groupKey(t.Head), (*subject).close)
	case task.Plan:
		return j.plan(ctx)
	case task.Rebase:
		return j.rebase(ctx)
	case task.Replan:
		return j.replan(ctx)
	case task.Watch:
		return j.watch(ctx)
	case task.Align:
		return j.align(ctx)
	case task.Confirm:
		return j.confirm(ctx)
	case task.Sweep:
		return j.sweep(ctx)
	case task.SweepGroups:
		return j.sweepGroups(ctx)
	default:
		return fmt.Errorf("this version of preflux knows no task %q", t.Kind)
	}
}
