package inbox

import (
	"context"
	"fmt"
	"time"

	"github.com/seenlog/seenlog/internal/pause"
)

const (
	purgeInterval = time.Minute
	// Each purge announces the retention. An open inbox that finds none for longer than this was cut off
	// from the database, or that was restored from a backup.
	longestSilence = 2 * purgeInterval
	// A purge in the background goes on where the last one ended. Once a day it starts over, for the rows
	// that were locked when it passed them.
	purgesToAFullOne = 24 * 60

	purgeBatch   = 1000
	largestBatch = 128 * purgeBatch

	// While any snapshot is older than a delete, the deleted rows stay in the index, and a scan must step
	// over each. So a batch starts at the time where the last one ended, and not at the oldest row.
	// Replicas that purge at once skip each other's rows, so none waits or deadlocks.
	deleteExpired = `WITH expired AS (
			SELECT tableoid AS part, ctid AS place FROM %[1]s WHERE scope = $1 AND claimed_at >= $2 AND claimed_at < $3
			ORDER BY claimed_at LIMIT $4 FOR UPDATE SKIP LOCKED),
		deleted AS (DELETE FROM %[1]s AS ids USING expired WHERE ids.tableoid = part AND ids.ctid = place RETURNING id, claimed_at)
		SELECT count(*), count(*) FILTER (WHERE id <> ''), coalesce(max(claimed_at), $2) FROM deleted`

	// With stale statistics the planner would read and sort every expired row for each batch.
	inIndexOrder = "SET LOCAL enable_seqscan = off; SET LOCAL enable_sort = off;"
)

// Purge deletes the scope's IDs that are older than the longest [Config.Retention] among its replicas,
// 1,000 to a transaction, and returns how many, also beside an error. An open inbox does this by itself
// every minute, so only a program that soon exits has to call it.
func (in *Inbox[Tx]) Purge(ctx context.Context) (purged int, err error) {
	purged, _, err = in.purgeFrom(ctx, time.Time{})
	return purged, err
}

// purgeFrom passes over the IDs that were claimed before from, and returns how far it came.
func (in *Inbox[Tx]) purgeFrom(ctx context.Context, from time.Time) (purged int, reached time.Time, err error) {
	cutoff, err := in.agreeOnRetention(ctx, longestSilence)
	for limit := purgeBatch; err == nil; {
		var rows, ids int
		err = in.maintain(ctx, inIndexOrder, func(ctx context.Context, tx Tx) error {
			args := []any{in.config.Scope, from, cutoff, limit}
			return in.driver.QueryRow(ctx, tx, fmt.Sprintf(deleteExpired, in.table), args, &rows, &ids, &reached)
		})
		if err != nil {
			break
		}
		purged += ids
		switch {
		case rows < limit:
			return purged, reached, nil
		case reached.Equal(from):
			// The index cannot start amid rows of one instant, as a bulk load leaves them. Batches that
			// double step over each of those only a few times.
			limit = min(2*limit, largestBatch)
		default:
			from, limit = reached, purgeBatch
		}
	}
	return purged, from, fmt.Errorf("purge the inbox %s: %w", in.table, err)
}

func (in *Inbox[Tx]) keepPurging(ctx context.Context) {
	for {
		var from time.Time
		for range purgesToAFullOne {
			var err error
			if _, from, err = in.purgeFrom(ctx, from); err != nil && ctx.Err() == nil {
				in.config.Logger.Warn().Err(err).Msg("old IDs stay until the next purge")
			}
			if !pause.For(ctx, purgeInterval) {
				return
			}
		}
	}
}
