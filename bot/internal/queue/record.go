package queue

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
)

const createRecords = `CREATE TABLE IF NOT EXISTS preflux_record (
	scope text NOT NULL, kind text NOT NULL, name text NOT NULL, value text NOT NULL,
	PRIMARY KEY (scope, kind, name))`

// Records are named values of one kind, within one scope, stored as JSON.
type Records[T any] struct {
	queue       *Queue
	scope, kind string
}

// NewRecords returns a view of q's records.
func NewRecords[T any](q *Queue, scope, kind string) Records[T] { return Records[T]{q, scope, kind} }

// Get returns a record, or the zero value if there is none.
func (r Records[T]) Get(ctx context.Context, name string) (T, error) {
	defer r.queue.takeTurn()()
	var value T
	var text []byte
	err := r.queue.db.QueryRowContext(ctx, `SELECT value FROM preflux_record WHERE scope = $1 AND kind = $2 AND name = $3`,
		r.scope, r.kind, name).Scan(&text)
	if errors.Is(err, sql.ErrNoRows) {
		return value, nil
	}
	if err == nil {
		err = json.Unmarshal(text, &value)
	}
	return value, r.wrap("reading", err)
}

// All returns every record by name.
func (r Records[T]) All(ctx context.Context) (map[string]T, error) { return r.Mentioning(ctx, "") }

// Mentioning returns by name the records whose JSON has a word of letters and digits in it, and perhaps a few more.
func (r Records[T]) Mentioning(ctx context.Context, word string) (map[string]T, error) {
	defer r.queue.takeTurn()()
	rows, err := r.queue.db.QueryContext(ctx, `SELECT name, value FROM preflux_record WHERE scope = $1 AND kind = $2 AND value LIKE $3`,
		r.scope, r.kind, "%"+word+"%")
	if err != nil {
		return nil, r.wrap("listing", err)
	}
	defer func() { _ = rows.Close() }()
	all := map[string]T{}
	for rows.Next() {
		var name, text string
		var value T
		if err := errors.Join(rows.Scan(&name, &text), json.Unmarshal([]byte(text), &value)); err != nil {
			return nil, r.wrap("listing", err)
		}
		all[name] = value
	}
	return all, r.wrap("listing", rows.Err())
}

// Put stores a record.
func (r Records[T]) Put(ctx context.Context, name string, value T) error {
	defer r.queue.takeTurn()()
	text, err := json.Marshal(value)
	if err == nil {
		_, err = r.queue.db.ExecContext(ctx, `INSERT INTO preflux_record VALUES ($1, $2, $3, $4)
			ON CONFLICT (scope, kind, name) DO UPDATE SET value = excluded.value`, r.scope, r.kind, name, string(text))
	}
	return r.wrap("storing", err)
}

// Delete removes a record, if there is one.
func (r Records[T]) Delete(ctx context.Context, name string) error {
	defer r.queue.takeTurn()()
	_, err := r.queue.db.ExecContext(ctx, `DELETE FROM preflux_record WHERE scope = $1 AND kind = $2 AND name = $3`, r.scope, r.kind, name)
	return r.wrap("deleting", err)
}

func (r Records[T]) wrap(doing string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s a %s of %s: %w", doing, r.kind, r.scope, err)
}

// Scopes returns those that have records.
func (q *Queue) Scopes(ctx context.Context) (scopes []string, err error) {
	rows, err := q.db.QueryContext(ctx, `SELECT DISTINCT scope FROM preflux_record`)
	if err != nil {
		return nil, err
	}
	defer func() { _ = rows.Close() }()
	for rows.Next() {
		var scope string
		if err := rows.Scan(&scope); err != nil {
			return nil, err
		}
		scopes = append(scopes, scope)
	}
	return scopes, rows.Err()
}

// DeleteScopes removes their records.
func (q *Queue) DeleteScopes(ctx context.Context, scopes []string) error {
	for _, scope := range scopes {
		if _, err := q.db.ExecContext(ctx, `DELETE FROM preflux_record WHERE scope = $1`, scope); err != nil {
			return err
		}
	}
	return nil
}

func (q *Queue) deleteUnless(ctx context.Context, table, column string, keep []string) error {
	places, values := make([]string, len(keep)), make([]any, len(keep))
	for i, value := range keep {
		places[i], values[i] = fmt.Sprintf("$%d", i+1), value
	}
	query := fmt.Sprintf("DELETE FROM %s WHERE %s NOT IN (%s)", table, column, strings.Join(places, ", "))
	_, err := q.db.ExecContext(ctx, query, values...)
	return err
}
