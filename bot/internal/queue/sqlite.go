package queue

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net/url"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver"
	"github.com/riverqueue/river/riverdriver/riversqlite"
	"github.com/riverqueue/river/rivermigrate"
	modernc "modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

// In WAL mode, synchronous=NORMAL survives the death of the process without an fsync for each webhook.
// A power cut can lose the newest jobs, and the next poll finds that work again.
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
	q.turns = make(chan struct{}, 1)
	if err := q.startSQLite(ctx, path, config); !Damaged(err) {
		return err
	}
	_ = q.db.Close()
	aside := path + ".damaged-" + time.Now().UTC().Format("20060102T150405Z")
	for _, suffix := range []string{"-wal", "-shm", ""} {
		if err := os.Rename(path+suffix, aside+suffix); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("%s is damaged, so remove it: %w", path, err)
		}
	}
	q.log.ErrorContext(ctx, "the database was damaged, so preflux starts with a new one", "kept", aside)
	return q.startSQLite(ctx, path, config)
}

func (q *Queue) startSQLite(ctx context.Context, path string, config *river.Config) error {
	q.db = sql.OpenDB(preparing{(&url.URL{Scheme: "file", Path: path}).String() + pragmas})
	q.db.SetMaxOpenConns(1)
	var health string
	err := q.db.QueryRowContext(ctx, `PRAGMA quick_check(1)`).Scan(&health)
	if err == nil && health != "ok" {
		err = errDamaged
	}
	driver := inProcess{riversqlite.New(q.db)}
	if err == nil {
		err = migrate(ctx, driver, q.db, config.Logger)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	// No other process is alive, so whatever runs or leads has died.
	if _, err := q.db.ExecContext(ctx, `UPDATE river_job SET state = 'available' WHERE state = 'running'; DELETE FROM river_leader`); err != nil {
		return err
	}
	q.jobs, err = river.NewClient(driver, config)
	return err
}

var errDamaged = errors.New("the database is damaged")

// Damaged reports whether an error says that the SQLite file is corrupt. The next [Open] sets such a file aside.
func Damaged(err error) bool {
	if fault, ok := errors.AsType[*modernc.Error](err); ok {
		code := fault.Code() & 0xff // without the extended code
		return code == sqlite3.SQLITE_CORRUPT || code == sqlite3.SQLITE_NOTADB
	}
	return errors.Is(err, errDamaged)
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

// close unlocks first, since a child that is just being started shares the file for a moment.
func (s sqlite) close() {
	_ = syscall.Flock(int(s.claim.Fd()), syscall.LOCK_UN)
	_ = s.claim.Close()
}
