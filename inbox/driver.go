package inbox

import (
	"context"
	"database/sql"
	"errors"
)

// Driver adapts a pool of PostgreSQL connections whose transactions have the type Tx. It must be
// safe for concurrent use. An error from the server must have, or wrap one that has, the method
// SQLState() string, as those of pgx and lib/pq do.
type Driver[Tx any] interface {
	// Begin starts a transaction. ctx lasts until that has ended.
	Begin(ctx context.Context) (Tx, error)
	// Exec runs statements that are joined by semicolons.
	Exec(ctx context.Context, tx Tx, statements string) error
	// QueryRow runs a query and scans its first row into dest, or returns [sql.ErrNoRows].
	QueryRow(ctx context.Context, tx Tx, query string, args []any, dest ...any) error
	// Commit commits the transaction.
	Commit(ctx context.Context, tx Tx) error
	// Rollback frees the connection. It is also called for a transaction that has ended.
	Rollback(ctx context.Context, tx Tx) error
}

// Open returns an inbox on a database/sql pool. It checks the table, and creates it if it is
// missing. The caller closes the inbox, and then the pool.
func Open(ctx context.Context, db *sql.DB, config Config) (*Inbox[*sql.Tx], error) {
	if db == nil {
		return nil, errors.New("open the inbox: the pool is nil")
	}
	return OpenDriver(ctx, sqlDriver{db}, config)
}

type sqlDriver struct{ db *sql.DB }

func (d sqlDriver) Begin(ctx context.Context) (*sql.Tx, error) { return d.db.BeginTx(ctx, nil) }

func (sqlDriver) Exec(ctx context.Context, tx *sql.Tx, statements string) error {
	_, err := tx.ExecContext(ctx, statements)
	return err
}

func (sqlDriver) QueryRow(ctx context.Context, tx *sql.Tx, query string, args []any, dest ...any) error {
	return tx.QueryRowContext(ctx, query, args...).Scan(dest...)
}

func (sqlDriver) Commit(_ context.Context, tx *sql.Tx) error { return tx.Commit() }

func (sqlDriver) Rollback(_ context.Context, tx *sql.Tx) error { return tx.Rollback() }
