package inbox

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math"
	"strconv"
	"time"
)

const (
	// The value is a replica's retention in seconds. The time is that long after it was last announced.
	retentionKind = "retention1"
	// The value is when a stop began, in Unix microseconds. The time is when it ended, so the row goes with
	// the last ID from before it.
	stopKind = "stop1"

	// A stop that is shorter than this part of the retention is not recorded, which bounds the rows.
	stopsToARetention = 1000

	longestSeconds = int64(math.MaxInt64 / time.Second)

	selectLastClaim = `SELECT claimed_at FROM %s WHERE scope = $1 AND id <> '' ORDER BY claimed_at DESC LIMIT 1`
)

// retention is one that a replica has announced.
type retention struct {
	length    time.Duration
	announced time.Time
}

// agreeOnRetention announces this replica's retention, and returns the time before which the IDs are too
// old for every replica. If no replica has announced any for longer than silence, it records a stop.
func (in *Inbox[Tx]) agreeOnRetention(ctx context.Context, silence time.Duration) (cutoff time.Time, err error) {
	seconds := min(int64(math.Ceil(in.config.Retention.Seconds())), longestSeconds)
	own := time.Duration(seconds) * time.Second
	var retentions []retention
	var past history
	// The stop commits with the announcement that ends it, and stops are read last. So of replicas that start
	// at once, each either finds the stop or records it.
	err = in.maintain(ctx, withoutStandby+inIndexOrder, func(ctx context.Context, tx Tx) error {
		rows, now, err := in.announcements(ctx, tx, retentionKind)
		if err != nil {
			return err
		}
		retentions = parseRetentions(rows)
		lastRun, err := in.lastRun(ctx, tx, retentions)
		if err != nil {
			return err
		}
		if !lastRun.IsZero() && now.Sub(lastRun) > max(silence, own/stopsToARetention) {
			if err := in.announce(ctx, tx, stopKind, announcement{strconv.FormatInt(lastRun.UnixMicro(), 10), now}); err != nil {
				return err
			}
		}
		if err := in.announce(ctx, tx, retentionKind, announcement{strconv.FormatInt(seconds, 10), now.Add(own)}); err != nil {
			return err
		}
		rows, _, err = in.announcements(ctx, tx, stopKind)
		past = newHistory(now, parseStops(rows))
		return err
	})
	if err != nil {
		return cutoff, fmt.Errorf("announce the retention: %w", err)
	}
	longest := longestRetention(own, retentions, past)
	if longest > own && !in.warnedOfRetention.Swap(true) {
		in.config.Logger.Warn().Int64("own_seconds", seconds).Int64("longest_seconds", int64(longest/time.Second)).
			Msg("another replica has or had a longer Retention, which applies; to end that early, delete the scope's rows whose id_sha256 is LIKE 'retention1:%'")
	}
	return past.cutoff(longest), nil
}

// lastRun returns when a replica last ran, or the zero time in a new scope.
func (in *Inbox[Tx]) lastRun(ctx context.Context, tx Tx, retentions []retention) (last time.Time, err error) {
	for _, r := range retentions {
		if r.announced.After(last) {
			last = r.announced
		}
	}
	if len(retentions) > 0 {
		return last, nil
	}
	// The second release announces nothing, so only its IDs tell.
	err = in.driver.QueryRow(ctx, tx, fmt.Sprintf(selectLastClaim, in.table), []any{in.config.Scope}, &last)
	if errors.Is(err, sql.ErrNoRows) {
		return time.Time{}, nil
	}
	return last, err
}

// longestRetention passes over those that have been unused for their own length. They age as IDs do, so
// after a stop it does not matter which replica starts first.
func longestRetention(own time.Duration, retentions []retention, past history) time.Duration {
	longest := own
	for _, r := range retentions {
		if r.announced.After(past.cutoff(r.length)) {
			longest = max(longest, r.length)
		}
	}
	return longest
}

func parseRetentions(rows []announcement) (retentions []retention) {
	for _, row := range rows {
		if seconds, err := strconv.ParseInt(row.value, 10, 64); err == nil {
			length := time.Duration(min(seconds, longestSeconds)) * time.Second
			retentions = append(retentions, retention{length, row.at.Add(-length)})
		}
	}
	return retentions
}

func parseStops(rows []announcement) (stops []stop) {
	for _, row := range rows {
		if micros, err := strconv.ParseInt(row.value, 10, 64); err == nil {
			stops = append(stops, stop{time.UnixMicro(micros), row.at})
		}
	}
	return stops
}
