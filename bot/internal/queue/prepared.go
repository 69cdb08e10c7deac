package queue

import (
	"context"
	"database/sql/driver"

	modernc "modernc.org/sqlite"
)

// maxPrepared is well above the number of statements that River and the records repeat.
const maxPrepared = 128

// preparing opens SQLite connections that compile each query once. River's are
// long, and compiling one takes longer than running it.
type preparing struct{ dsn string }

func (preparing) Driver() driver.Driver { return &modernc.Driver{} }

func (p preparing) Connect(context.Context) (driver.Conn, error) {
	conn, err := p.Driver().Open(p.dsn)
	if err != nil {
		return nil, err
	}
	return &preparingConn{conn.(sqliteConn), map[string]driver.Stmt{}}, nil
}

type sqliteConn interface {
	driver.Conn
	driver.ConnBeginTx
	driver.ExecerContext
	driver.QueryerContext
	driver.SessionResetter
	driver.Validator
}

type preparingConn struct {
	sqliteConn
	prepared map[string]driver.Stmt
}

func (c *preparingConn) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	if c.prepared[query] == nil {
		if len(c.prepared) == maxPrepared {
			return c.sqliteConn.QueryContext(ctx, query, args)
		}
		statement, err := c.Prepare(query)
		if err != nil {
			return nil, err
		}
		c.prepared[query] = statement
	}
	return c.prepared[query].(driver.StmtQueryContext).QueryContext(ctx, args)
}

func (c *preparingConn) Close() error {
	for _, statement := range c.prepared {
		_ = statement.Close()
	}
	return c.sqliteConn.Close()
}
