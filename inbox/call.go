package inbox

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"runtime/debug"
	"time"
)

const (
	// The insert waits for a rival's open transaction. xmin is the low half of the ID of the transaction
	// that wrote a row, which an insert into a partitioned table cannot return.
	insertID = `INSERT INTO %s (scope, id_sha256, id, claimed_at) VALUES ($1, sha256($2), $2, clock_timestamp())
		ON CONFLICT (scope, id_sha256) DO NOTHING RETURNING (txid_current() & 4294967295)::text`
	selectWriter = `SELECT xmin::text FROM %s WHERE scope = $1 AND id_sha256 = sha256($2)`

	// A handler that committed halfway and then failed would leave its ID marked and the rest of its
	// work undone for good. A commit runs the query of a held cursor, and this one's fails, so no commit
	// succeeds until the cursor is closed. Closing it also proves that the transaction is still the
	// one with the claim, and that none of its statements failed.
	forbidCommit = `DECLARE seenlog_inbox CURSOR WITH HOLD FOR SELECT current_setting('a handler must leave the commit to the inbox')`
	allowCommit  = `CLOSE seenlog_inbox`
)

var errTimeout = fmt.Errorf("the inbox's Timeout has passed: %w", context.DeadlineExceeded)

// call is one Do, over all its tries.
type call[Tx any] struct {
	*Inbox[Tx]
	id     []byte
	handle func(context.Context, Tx) error

	claimed    bool   // the last try came as far as the handler
	unanswered string // the ID of a transaction of ours that may or may not have committed
}

func (in *Inbox[Tx]) newCall(id string, handle func(context.Context, Tx) error) (*call[Tx], error) {
	if id == "" || len(id) > longestID {
		return nil, fmt.Errorf("%w: it has %d bytes, and must have 1 to %d", ErrInvalidID, len(id), longestID)
	}
	return &call[Tx]{Inbox: in, id: []byte(id), handle: handle}, nil
}

func (c *call[Tx]) inDoubt() bool { return c.unanswered != "" }

// try runs one transaction.
func (c *call[Tx]) try(ctx context.Context) (committed bool, err error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	deadline := time.AfterFunc(c.longestWait(), func() { cancel(errTimeout) })
	defer deadline.Stop()

	c.claimed = false
	err = c.transact(ctx, c.settings(c.config.Isolation)+forbidCommit, func(tx Tx) error {
		transaction, err := c.queryID(ctx, tx, insertID)
		if err != nil {
			return fmt.Errorf("claim the ID: %w", err)
		}
		if transaction == "" {
			committed, err = c.committedEarlier(ctx, tx)
			return err
		}
		c.claimed, c.unanswered = true, "" // the ID was free, so that transaction was rolled back
		deadline.Reset(c.config.Timeout)
		if err := c.callHandler(ctx, tx); err != nil {
			return err
		}
		err = c.commit(ctx, tx, transaction)
		committed = err == nil
		return err
	})
	return committed, explain(ctx, err)
}

// queryID runs a statement on the ID's row, and returns the row's transaction, or "" for no row.
func (c *call[Tx]) queryID(ctx context.Context, tx Tx, statement string) (transaction string, err error) {
	err = c.driver.QueryRow(ctx, tx, fmt.Sprintf(statement, c.table), []any{c.config.Scope, c.id}, &transaction)
	if errors.Is(err, sql.ErrNoRows) {
		return "", nil
	}
	return transaction, err
}

// committedEarlier tells whether an ID that is taken was taken by this call's unanswered commit.
func (c *call[Tx]) committedEarlier(ctx context.Context, tx Tx) (bool, error) {
	if !c.inDoubt() {
		return false, nil
	}
	writer, err := c.queryID(ctx, tx, selectWriter)
	if err != nil {
		return false, fmt.Errorf("look the ID up: %w", err)
	}
	return writer == c.unanswered, nil
}

func (c *call[Tx]) callHandler(ctx context.Context, tx Tx) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the handler panicked: %v\n%s", cause, debug.Stack())
		}
	}()
	return c.handle(ctx, tx)
}

func (c *call[Tx]) commit(ctx context.Context, tx Tx, transaction string) error {
	if err := c.driver.Exec(ctx, tx, allowCommit); err != nil {
		return fmt.Errorf("the handler returned nil, but its transaction was lost "+
			"(did it ignore a statement's error, commit or roll back?): %w", err)
	}
	if err := c.driver.Commit(ctx, tx); err != nil {
		if !isRefusal(err) {
			c.unanswered = transaction
		}
		return fmt.Errorf("commit: %w", err)
	}
	return nil
}
