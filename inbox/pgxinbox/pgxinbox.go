// Package pgxinbox opens an [inbox.Inbox] on a pool of pgx, so that handlers get a [pgx.Tx].
package pgxinbox

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/seenlog/seenlog/inbox"
)

// Open is [inbox.Open] for pgx. The caller closes the inbox, and then the pool.
func Open(ctx context.Context, pool *pgxpool.Pool, config inbox.Config) (*inbox.Inbox[pgx.Tx], error) {
	if pool == nil {
		return nil, errors.New("open the inbox: the pool is nil")
	}
	return inbox.OpenDriver(ctx, driver{pool}, config)
}

type driver struct{ pool *pgxpool.Pool }

func (d driver) Begin(ctx context.Context) (pgx.Tx, error) { return d.pool.Begin(ctx) }

func (driver) Exec(ctx context.Context, tx pgx.Tx, statements string) error {
	_, err := tx.Exec(ctx, statements)
	return err
}

func (driver) QueryRow(ctx context.Context, tx pgx.Tx, query string, args []any, dest ...any) error {
	return tx.QueryRow(ctx, query, args...).Scan(dest...)
}

func (driver) Commit(ctx context.Context, tx pgx.Tx) error { return tx.Commit(ctx) }

func (driver) Rollback(ctx context.Context, tx pgx.Tx) error { return tx.Rollback(ctx) }
