package repository

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/seenlog/seenlog/broadcast"
	"github.com/seenlog/seenlog/internal/protocol"
)

// trustPeriod is how long after it was last known to be current the cache may
// answer by itself.
const trustPeriod = 10 * time.Second

// Sync returns once everything that was written before the call is applied.
//
// It writes a marker to each partition and reads it back. Asking for the end
// offsets would not do: a deposed leader that has not heard the news still
// answers, with old ones. With ReadOnly that is all that Sync can do.
func (r *Repository) Sync(ctx context.Context) error {
	if err := r.enter(ctx); err != nil {
		return err
	}
	defer r.leave()
	return r.sync(ctx)
}

// sync returns with the repository ready, unless it fails.
func (r *Repository) sync(ctx context.Context) error {
	deadline := r.now().Mono + r.cfg.Timeout
	for {
		err := r.awaitRoom(ctx)
		if err == nil {
			epoch := r.core.Epoch
			if _, err = r.catchUp(ctx); err == nil && epoch != r.core.Epoch {
				err = errRebuilt
			}
		}
		if err == nil {
			return nil
		}
		if !isInterruption(err) || r.now().Mono > deadline {
			return fmt.Errorf("sync with state topic %q: %w", r.cfg.Topic, err)
		}
		// The session may not have noticed yet that it is broken.
		if err := r.pause(ctx, nil, time.Millisecond); err != nil {
			return err
		}
	}
}

// isInterruption reports whether a write failed only because of what the log did
// in the meantime, so that one which is harmless to repeat can go out again.
func isInterruption(err error) bool {
	return errors.Is(err, protocol.ErrGap) || errors.Is(err, protocol.ErrRehashed) || errors.Is(err, protocol.ErrNotStored) || lostTrack(err)
}

// lostTrack reports whether the session broke for a reason that the next is unlikely to meet.
func lostTrack(err error) bool {
	return errors.Is(err, broadcast.ErrBroken) && !errors.Is(err, broadcast.ErrRefused)
}

// catchUp is one try at a Sync. It returns the log's time, if it learnt that.
func (r *Repository) catchUp(ctx context.Context) (loggedAt time.Time, err error) {
	began, epoch := r.now().Mono, r.core.Epoch
	if r.cfg.ReadOnly {
		log := r.log
		r.unlock()
		err = log.CatchUp(ctx)
		r.mu.Lock()
		if errors.Is(err, ErrClosed) && !r.closing {
			err = errRebuilt
		}
	} else {
		k := r.core.SubmitEverywhere(broadcast.Marker)
		err = r.await(ctx, k, r.cfg.Timeout)
		r.core.Leave(k)
		loggedAt = k.LoggedAt
	}
	if err == nil && epoch == r.core.Epoch {
		r.confirmCurrent(began)
	}
	return loggedAt, err
}

// confirmCurrent notes that everything written before a time has been applied.
func (r *Repository) confirmCurrent(asOf time.Duration) {
	if !r.ready {
		return
	}
	r.state, r.fault = StateLive, nil
	if !r.cfg.Strict && !r.closing {
		r.trustUntil = max(r.trustUntil, asOf+trustPeriod)
	}
}
