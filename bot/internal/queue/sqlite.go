package queue

import (
	"context"
	"database/sql"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"path/filepath"
	"syscall"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver"
	"github.com/riverqueue/river/riverdriver/riversqlite"
	"github.com/riverqueue/river/rivermigrate"
)

// In WAL mode, synchronous=NORMAL survives the death of the process without an fsync for each webhook.
const pragmas = "?_pragma=busy_timeout(10000)&_pragma=journal_mode(WAL)&_pragma=synchronous(NORMAL)&_pragma=journal_size_limit(8388608)"

// sqlite serves one process, which a file lock makes sure of.
type sqlite struct{ claim *os.File }

// inProcess has River wake its workers directly, where it would poll a table for other processes.
type inProcess struct{ *riversqlite.Driver }

func (inProcess) SupportsListener() bool     { return false }
func (inProcess) SupportsListenNotify() bool { return false }

func (q *Queue) openSQLite(ctx context.Context, path string, config *river.Config) error {
	path, err := filepath.Abs(path)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	claim, err := os.OpenFile(path+".lock", os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return err
	}
	q.backend = sqlite{claim}
	if err := syscall.Flock(int(claim.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		return fmt.Errorf("another preflux uses %s: stop it, or give several replicas a postgres:// database: %w", path, err)
	}
	q.db = sql.OpenDB(preparing{(&url.URL{Scheme: "file", Path: path}).String() + pragmas})
	q.db.SetMaxOpenConns(1)
	q.turns = make(chan struct{}, 1)
	driver := inProcess{riversqlite.New(q.db)}
	if err := migrate(ctx, driver, q.db, config.Logger); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	// No other process is alive, so whatever runs or leads has died.
	if _, err := q.db.ExecContext(ctx, `UPDATE river_job SET state = 'available' WHERE state = 'running'; DELETE FROM river_leader`); err != nil {
		return err
	}
	q.jobs, err = river.NewClient(driver, config)
	return err
}

func migrate[Tx any](ctx context.Context, driver riverdriver.Driver[Tx], db *sql.DB, log *slog.Logger) error {
	migrator, err := rivermigrate.New(driver, &rivermigrate.Config{Logger: log})
	if err != nil {
		return err
	}
	if _, err := migrator.Migrate(ctx, rivermigrate.DirectionUp, nil); err != nil {
		return err
	}
	_, err = db.ExecContext(ctx, createRecords)
	return err
}

func (sqlite) lock(context.Context, string) (func(), error) { return func() {}, nil }
func (sqlite) rescue(context.Context, *slog.Logger)         {}
func (s sqlite) close()                                     { _ = s.claim.Close() }
