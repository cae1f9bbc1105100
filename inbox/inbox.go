package inbox

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/seenlog/seenlog/internal/delivery"
)

// Inbox is one scope of a table of IDs. Tx is the type of the transaction that handlers get. Its
// methods are safe for concurrent use.
type Inbox[Tx any] struct {
	driver Driver[Tx]
	config Config
	table  string // quoted and with its schema, so that a later search path cannot lead elsewhere

	stopPurging context.CancelFunc
	purging     sync.WaitGroup

	admitting chan struct{}                     // a lock on admitted, whose wait a context can end
	admitted  map[*delivery.Admission]time.Time // the consumers that were admitted lately, and when

	warnedOfNoID, warnedOfRetention atomic.Bool
}

// OpenDriver is [Open] for another kind of pool.
func OpenDriver[Tx any](ctx context.Context, driver Driver[Tx], config Config) (*Inbox[Tx], error) {
	config, err := config.settle()
	if err != nil {
		return nil, fmt.Errorf("open the inbox: %w", err)
	}
	in := &Inbox[Tx]{driver: driver, config: config, admitting: make(chan struct{}, 1), admitted: map[*delivery.Admission]time.Time{}}
	err = in.maintain(ctx, "", in.findTable)
	if err == nil {
		_, err = in.agreeOnRetention(ctx, 0)
	}
	if err != nil {
		return nil, fmt.Errorf("open the inbox %s: %w", config.tableName(), err)
	}
	ctx, in.stopPurging = context.WithCancel(context.WithoutCancel(ctx))
	in.purging.Go(func() { in.keepPurging(ctx) })
	return in, nil
}

// Close stops the purging in the background. It leaves the pool open, and calls in progress alone.
func (in *Inbox[Tx]) Close() {
	in.stopPurging()
	in.purging.Wait()
}

// maintain runs and commits a transaction of the inbox's own, with more settings if it needs any.
func (in *Inbox[Tx]) maintain(ctx context.Context, settings string, work func(context.Context, Tx) error) error {
	ctx, cancel := context.WithTimeout(ctx, in.longestWait())
	defer cancel()
	return in.transact(ctx, in.settings(sql.LevelReadCommitted)+settings, func(tx Tx) error {
		if err := work(ctx, tx); err != nil {
			return err
		}
		return in.driver.Commit(ctx, tx)
	})
}

// transact begins a transaction with the given statements, and rolls back whatever work has not committed.
func (in *Inbox[Tx]) transact(ctx context.Context, first string, work func(Tx) error) error {
	tx, err := in.driver.Begin(ctx)
	if err != nil {
		return fmt.Errorf("begin a transaction: %w", err)
	}
	defer func() { _ = in.driver.Rollback(ctx, tx) }() // failing that, the connection is closed, to the same effect
	if err := in.driver.Exec(ctx, tx, first); err != nil {
		return fmt.Errorf("begin a transaction: %w", err)
	}
	return advise(work(tx))
}

// settings returns the statements that set a transaction up. None outlasts it, so the session's
// next user is not affected.
func (in *Inbox[Tx]) settings(isolation sql.IsolationLevel) (statements string) {
	if isolation != sql.LevelDefault {
		statements = "SET TRANSACTION ISOLATION LEVEL " + isolationLevels[isolation] + ";"
	}
	// The caller acknowledges an event once it is committed, so a crash of the database must not undo that.
	const durable = "SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off';"
	return statements + durable + fmt.Sprintf("SET LOCAL idle_in_transaction_session_timeout = %d;", in.config.Timeout.Milliseconds())
}

// longestWait outlasts a stalled rival.
func (in *Inbox[Tx]) longestWait() time.Duration { return 2 * in.config.Timeout }

// explain adds why ctx ended to an error that this may have caused.
func explain(ctx context.Context, err error) error {
	if cause := context.Cause(ctx); err != nil && cause != nil && !errors.Is(err, cause) {
		return fmt.Errorf("%w: %w", cause, err)
	}
	return err
}
