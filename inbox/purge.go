package inbox

import (
	"context"
	"fmt"
	"time"

	"github.com/seenlog/seenlog/internal/pause"
)

const (
	purgeInterval = time.Minute
	purgeBatch    = 1000

	// Replicas that purge at once skip each other's rows, so none waits or deadlocks.
	deleteExpired = `WITH deleted AS (
		DELETE FROM %[1]s WHERE scope = $1 AND id_sha256 = ANY (ARRAY(
			SELECT id_sha256 FROM %[1]s WHERE scope = $1 AND claimed_at < now() - $2::bigint * interval '1 microsecond'
			ORDER BY claimed_at LIMIT %[2]d FOR UPDATE SKIP LOCKED))
		RETURNING 1) SELECT count(*) FROM deleted`
)

// Purge deletes the scope's IDs that are older than [Config.Retention], 1,000 to a transaction, and
// returns how many, also beside an error. An open inbox does this by itself every minute, so only a
// program that soon exits has to call it.
func (in *Inbox[Tx]) Purge(ctx context.Context) (purged int, err error) {
	query := fmt.Sprintf(deleteExpired, in.table, purgeBatch)
	for deleted := purgeBatch; deleted == purgeBatch; purged += deleted {
		err := in.maintain(ctx, func(ctx context.Context, tx Tx) error {
			return in.driver.QueryRow(ctx, tx, query, []any{in.config.Scope, in.config.Retention.Microseconds()}, &deleted)
		})
		if err != nil {
			return purged, fmt.Errorf("purge the inbox %s: %w", in.table, err)
		}
	}
	return purged, nil
}

func (in *Inbox[Tx]) keepPurging(ctx context.Context) {
	for {
		if _, err := in.Purge(ctx); err != nil && ctx.Err() == nil {
			in.config.Logger.Warn().Err(err).Msg("old IDs stay until the next purge")
		}
		if !pause.For(ctx, purgeInterval) {
			return
		}
	}
}
