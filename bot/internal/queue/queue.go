// Package queue keeps jobs, records and locks in the database that the replicas share.
//
// A job that was added runs at least once. If its process dies, it runs again within seconds.
package queue

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/rivertype"
)

const (
	// maxAttempts outlasts an outage of an hour.
	maxAttempts = 70
	retention   = 24 * time.Hour
	// drainTime is a little under the 30 seconds that Kubernetes gives a pod to stop.
	drainTime = 25 * time.Second
)

// Options say where a Queue is kept, and how it is worked.
type Options struct {
	// Database is a SQLite file or a postgres:// URL.
	Database string
	// Lanes bounds, by name, the jobs that one replica runs at a time.
	Lanes map[string]int
	// Work does a job. After an error, it is called again with growing pauses.
	Work func(context.Context, Attempt) error
	Log  *slog.Logger
}

// A Job is work to be done.
type Job struct {
	Lane string
	// Priority runs from 1, which goes first, to 4.
	Priority int
	Delay    time.Duration
	// Key drops the job if an unfinished one has the same. With Once, a finished one counts too.
	Key     string
	Once    bool
	Payload json.RawMessage
	// Awaited says that someone waits for the job to be stored, so that it goes ahead of other use of the database.
	Awaited bool
}

// An Attempt is one try at a job.
type Attempt struct {
	Payload json.RawMessage
	Created time.Time
	// Waited is how long the job was due before this try.
	Waited time.Duration
	// Failures and Crashes count the earlier tries that ended in an error, and with their process.
	Failures, Crashes int
	// Delays counts those that ended with [Later].
	Delays int
}

// Later is what a job returns to be run again after a pause, without having failed.
func Later(pause time.Duration) error { return river.JobSnooze(max(pause, 0)) }

// Pause returns how long to wait after so many earlier pauses. It doubles from half
// a second up to longest, give or take a quarter, so that waiting jobs spread out.
func Pause(earlier int, longest time.Duration) time.Duration {
	pauses := backoff.NewExponentialBackOff(backoff.WithMultiplier(2), backoff.WithRandomizationFactor(0.25), backoff.WithMaxInterval(longest))
	for range min(earlier, 20) {
		pauses.NextBackOff()
	}
	return pauses.NextBackOff()
}

// jobs is a River client of either driver.
type jobs interface {
	Insert(context.Context, river.JobArgs, *river.InsertOpts) (*rivertype.JobInsertResult, error)
	JobCancel(context.Context, int64) (*rivertype.JobRow, error)
	Start(context.Context) error
	Stopped() <-chan struct{}
}

// A backend is what differs between the databases.
type backend interface {
	// lock keeps other replicas from a key.
	lock(ctx context.Context, key string) (unlock func(), err error)
	// rescue frees the jobs of dead replicas, until ctx ends.
	rescue(ctx context.Context, log *slog.Logger)
	close()
}

// A Queue is one replica's view of the database. It is safe for concurrent use.
type Queue struct {
	backend backend
	jobs    jobs
	db      *sql.DB
	// turns has room for as many callers as db has connections. All but awaited jobs line up for it.
	turns chan struct{}
	// started is closed once River has started. Adding or cancelling a job meanwhile would race with that.
	started chan struct{}
	locks   keyLocks
	log     *slog.Logger
}

// Open connects to the database and brings its schema up to date. The Queue must be closed.
func Open(ctx context.Context, o Options) (*Queue, error) {
	config := &river.Config{
		Queues:  map[string]river.QueueConfig{},
		Workers: river.NewWorkers(),
		Logger:  slog.New(warningsOnly{o.Log.Handler()}),

		FetchCooldown:     river.FetchCooldownMin,
		FetchPollInterval: 500 * time.Millisecond,
		JobTimeout:        -1,
		MaxAttempts:       maxAttempts,
		SoftStopTimeout:   drainTime,

		CancelledJobRetentionPeriod: retention,
		CompletedJobRetentionPeriod: retention,
		DiscardedJobRetentionPeriod: retention,
	}
	river.AddWorker(config.Workers, &worker{work: o.Work})
	for lane, width := range o.Lanes {
		config.Queues[lane] = river.QueueConfig{MaxWorkers: width}
	}

	q := &Queue{log: o.Log, started: make(chan struct{})}
	open := q.openSQLite
	if scheme, _, isURL := strings.Cut(o.Database, "://"); scheme == "postgres" || scheme == "postgresql" {
		open = q.openPostgres
	} else if isURL {
		return nil, fmt.Errorf("database: cannot use %s://; name a SQLite file or a postgres:// URL", scheme)
	}
	err := open(ctx, o.Database, config)
	if err == nil {
		err = q.deleteUnless(ctx, "river_job", "queue", slices.Collect(maps.Keys(o.Lanes)))
	}
	if err != nil {
		q.Close()
		return nil, fmt.Errorf("opening the database: %w", err)
	}
	return q, nil
}

// Close disconnects. Run must have returned.
func (q *Queue) Close() {
	if q.db != nil {
		_ = q.db.Close()
	}
	if q.backend != nil {
		q.backend.close()
	}
}

// Run works jobs until ctx ends. It then takes no more, and gives those under
// way 25 seconds before it cancels them and leaves them to the next replica.
func (q *Queue) Run(ctx context.Context) error {
	err := q.jobs.Start(ctx)
	close(q.started)
	if err != nil {
		if ctx.Err() != nil {
			return nil
		}
		return fmt.Errorf("starting the queue: %w", err)
	}
	q.backend.rescue(ctx, q.log)
	<-q.jobs.Stopped()
	return nil
}

// Add stores a job. It returns its id, or that of the job with the same key. It waits for Run to be called.
func (q *Queue) Add(ctx context.Context, job Job) (int64, error) {
	<-q.started
	options := &river.InsertOpts{Queue: job.Lane, Priority: job.Priority, UniqueOpts: river.UniqueOpts{ByArgs: true}}
	if !job.Once {
		options.UniqueOpts.ByState = []rivertype.JobState{
			rivertype.JobStateAvailable, rivertype.JobStatePending, rivertype.JobStateRetryable,
			rivertype.JobStateRunning, rivertype.JobStateScheduled,
		}
	}
	if job.Delay > 0 {
		options.ScheduledAt = time.Now().Add(job.Delay)
	}
	if !job.Awaited {
		defer q.takeTurn()()
	}
	result, err := q.jobs.Insert(ctx, args{job.Key, job.Payload}, options)
	if err != nil {
		return 0, fmt.Errorf("adding a job: %w", err)
	}
	return result.Job.ID, nil
}

// Cancel drops a job, and cancels its context on whichever replica runs it.
func (q *Queue) Cancel(ctx context.Context, id int64) error {
	<-q.started
	defer q.takeTurn()()
	if _, err := q.jobs.JobCancel(ctx, id); err != nil && !errors.Is(err, rivertype.ErrNotFound) {
		return fmt.Errorf("cancelling a job: %w", err)
	}
	return nil
}

func (q *Queue) takeTurn() (end func()) {
	q.turns <- struct{}{}
	return func() { <-q.turns }
}

// Ping reports whether the database answers.
func (q *Queue) Ping(ctx context.Context) error { return q.db.PingContext(ctx) }

// Depth counts the unfinished jobs: "available", "running", "retryable" and "scheduled".
func (q *Queue) Depth(ctx context.Context) (map[string]int, error) {
	var available, running, retryable, scheduled int
	const count = `(SELECT count(*) FROM river_job WHERE state = `
	err := q.db.QueryRowContext(ctx, `SELECT `+count+`'available'), `+count+`'running'), `+count+`'retryable'), `+count+`'scheduled')`).
		Scan(&available, &running, &retryable, &scheduled)
	return map[string]int{"available": available, "running": running, "retryable": retryable, "scheduled": scheduled}, err
}

type args struct {
	Key     string          `json:"key" river:"unique"`
	Payload json.RawMessage `json:"payload"`
}

func (args) Kind() string { return "task" }

type worker struct {
	river.WorkerDefaults[args]
	work func(context.Context, Attempt) error
}

func (w *worker) Work(ctx context.Context, job *river.Job[args]) error {
	var metadata struct{ Snoozes int }
	if err := json.Unmarshal(job.Metadata, &metadata); err != nil {
		return err
	}
	return w.work(ctx, Attempt{
		Delays:   metadata.Snoozes,
		Payload:  job.Args.Payload,
		Created:  job.CreatedAt,
		Waited:   max(time.Since(job.ScheduledAt), 0),
		Failures: len(job.Errors),
		Crashes:  max(job.Attempt-1-len(job.Errors), 0),
	})
}

// NextRetry lets the pause grow to a minute. River's own grows to hours.
func (w *worker) NextRetry(job *river.Job[args]) time.Time {
	return time.Now().Add(Pause(len(job.Errors), time.Minute))
}

// warningsOnly keeps River's routine out of the log.
type warningsOnly struct{ slog.Handler }

func (h warningsOnly) Enabled(ctx context.Context, level slog.Level) bool {
	return level >= slog.LevelWarn && h.Handler.Enabled(ctx, level)
}
