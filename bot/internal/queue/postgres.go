package queue

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
)

const poolSize = 8

// A replica names its sessions after its River client, and lives as long as it has one.
const rescueOrphans = `
WITH alive AS (SELECT application_name FROM pg_stat_activity WHERE application_name IS NOT NULL),
     deposed AS (DELETE FROM river_leader WHERE leader_id NOT IN (SELECT * FROM alive))
UPDATE river_job SET state = 'available'
WHERE state = 'running' AND attempted_by[cardinality(attempted_by)] NOT IN (SELECT * FROM alive)`

// postgres serves any number of replicas. Locks have a pool to themselves, so
// that their holders can always get a connection.
type postgres struct{ pool, locks *pgxpool.Pool }

func (q *Queue) openPostgres(ctx context.Context, url string, config *river.Config) error {
	settings, err := pgxpool.ParseConfig(url)
	if err != nil {
		return errors.New("cannot parse the postgres:// URL, which is not shown since it may hold a password")
	}
	config.ID = "preflux_" + rand.Text()
	settings.MaxConns, settings.MinConns = poolSize, 1
	session := settings.ConnConfig.RuntimeParams
	session["application_name"] = config.ID
	// The server notices a lost node within 11 seconds, and not after hours.
	session["tcp_keepalives_idle"], session["tcp_keepalives_interval"], session["tcp_keepalives_count"] = "5", "2", "3"

	var p postgres
	if p.pool, err = pgxpool.NewWithConfig(ctx, settings); err != nil {
		return err
	}
	if p.locks, err = pgxpool.NewWithConfig(ctx, settings.Copy()); err != nil {
		p.pool.Close()
		return err
	}
	q.backend, q.db, q.turns = p, stdlib.OpenDBFromPool(p.pool), make(chan struct{}, poolSize)

	unlock, err := p.lock(ctx, "migrate")
	if err != nil {
		return err
	}
	defer unlock()
	driver := riverpgxv5.New(p.pool)
	if err := migrate(ctx, driver, q.db, config.Logger); err != nil {
		return err
	}
	q.jobs, err = river.NewClient(driver, config)
	return err
}

func (p postgres) lock(ctx context.Context, key string) (unlock func(), err error) {
	conn, err := p.locks.Acquire(ctx)
	if err != nil {
		return nil, err
	}
	unlock = func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
		defer cancel()
		if _, err := conn.Exec(ctx, `SELECT pg_advisory_unlock_all()`); err != nil {
			_ = conn.Conn().Close(ctx) // The lock ends with its session.
		}
		conn.Release()
	}
	if _, err := conn.Exec(ctx, `SELECT pg_advisory_lock(hashtextextended($1, 0))`, key); err != nil {
		unlock()
		return nil, err
	}
	return unlock, nil
}

// rescue does within a second what River does after a job's whole timeout.
func (p postgres) rescue(ctx context.Context, log *slog.Logger) {
	for {
		if result, err := p.pool.Exec(ctx, rescueOrphans); err != nil && ctx.Err() == nil {
			log.WarnContext(ctx, "cannot look for the jobs of dead replicas", "error", err)
		} else if result.RowsAffected() > 0 {
			log.InfoContext(ctx, "took over from a dead replica", "jobs", result.RowsAffected())
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(time.Second):
		}
	}
}

func (p postgres) close() {
	p.locks.Close()
	p.pool.Close()
}
