package repository

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/seenlog/seenlog/broadcast"
)

const (
	probeInterval = 2 * time.Second
	probeTimeout  = 5 * time.Second
	// maxSkew is how far this machine's clock may be from the log's before the
	// replay is redone by the log's. Up to that, it covered every live lease.
	maxSkew = (broadcast.LeaseCover - broadcast.MaxTerm) / 2
)

var errSkewed = fmt.Errorf("%w: its clock differs from this machine's", broadcast.ErrBroken)

// session is one connection to the log, with the goroutines that serve it.
type session struct {
	log stateLog
	// ctx ends with the first of the goroutines, whose error is its cause.
	ctx     context.Context
	cancel  context.CancelCauseFunc
	serving *errgroup.Group
}

// startSession connects, replays and makes the repository ready. ctx bounds
// that, and life bounds the session.
func (r *Repository) startSession(ctx, life context.Context, create bool) (*session, error) {
	cfg := r.cfg.topic()
	if !create {
		cfg.Create = nil
	}
	log, err := r.connect(ctx, cfg)
	if err != nil {
		return nil, err
	}
	s := &session{log: log}
	s.ctx, s.cancel = context.WithCancelCause(life)
	s.serving, s.ctx = errgroup.WithContext(s.ctx)

	r.mu.Lock()
	r.log, r.state = log, StateReplaying
	r.unlock()
	if err = r.replay(ctx, log); err == nil {
		s.serving.Go(func() error { return r.follow(s.ctx, log) })
		s.serving.Go(func() error { return r.publish(s.ctx, log) })
		s.serving.Go(func() error { return r.probe(s.ctx, log) })
		err = r.goLive(ctx, s, r.reviewSettings(log.Settings()))
	}
	if err != nil {
		closeErr := r.endSession(s, err)
		if life.Err() != nil {
			r.closeErr = closeErr
		}
		return nil, errors.Join(err, closeErr)
	}
	return s, nil
}

// goLive syncs once, which proves the right to write, gets the producer's slow
// first request out of the way, and shows the log's clock.
func (r *Repository) goLive(ctx context.Context, s *session, leaseFault error) error {
	ctx, cancel := linked(ctx, s.ctx)
	defer cancel()
	r.mu.Lock()
	defer r.unlock()

	began, sentAt := r.now().Mono, time.Now()
	loggedAt, err := r.catchUp(ctx)
	// A marker or a compacted record at the end of the log is no reason to start over.
	for tries := 1; isInterruption(err) && ctx.Err() == nil && tries < maxOpenTries; tries++ {
		loggedAt, err = r.catchUp(ctx)
	}
	if err != nil {
		return fmt.Errorf("write a first record and read it back: %w", cmp.Or(context.Cause(s.ctx), err))
	}
	if !loggedAt.IsZero() && r.adoptSkew(loggedAt, sentAt, time.Now()) {
		return errSkewed
	}

	r.ready, r.leaseFault = true, leaseFault
	r.work, r.cancelWork = context.WithCancelCause(context.Background())
	r.confirmCurrent(began)
	r.announce()
	return nil
}

// adoptSkew switches to the log's clock if a record that was stored between two
// readings of ours has a time far from both.
func (r *Repository) adoptSkew(loggedAt, before, after time.Time) bool {
	ours := loggedAt.Add(-time.Duration(r.skew.Load()) * time.Millisecond)
	if ours.After(before.Add(-maxSkew)) && ours.Before(after.Add(maxSkew)) {
		return false
	}
	r.skew.Store(loggedAt.Sub(after).Milliseconds())
	return true
}

// endSession fails what is pending, stops the goroutines and closes the clients.
func (r *Repository) endSession(s *session, reason error) error {
	r.mu.Lock()
	if r.ready {
		r.core.CarryWins()
		r.rebuiltFor = errRebuilt
		if errors.Is(reason, broadcast.ErrBroken) {
			r.rebuiltFor = reason
		}
	}
	r.ready, r.trustUntil = false, 0
	r.state, r.fault = stateAfter(reason), reason
	if r.cancelWork != nil {
		r.cancelWork(fmt.Errorf("%w: %w", ErrLeaseLost, reason))
	}
	r.core.Interrupt(reason)
	r.announce()
	r.unlock()

	r.adding.Wait() // they are woken, and the next replay must know their wins
	s.cancel(reason)
	_ = s.serving.Wait() // reason is its error, or caused it
	return s.log.Close()
}

func stateAfter(reason error) State {
	if errors.Is(reason, ErrNewerFormat) {
		return StateFailed
	}
	return StateDisconnected
}

func (r *Repository) follow(ctx context.Context, log stateLog) error {
	return log.Follow(ctx, func(records []broadcast.Record) error {
		for i := range records {
			if gap := &records[i]; gap.Action == broadcast.Gap {
				r.cfg.Logger.Info().Str("topic", r.cfg.Topic).Int32("partition", gap.Partition).Int64("offset", gap.Offset).
					Msg("the state topic has a gap in its offsets; compaction may have outrun this replica")
			}
		}
		r.apply(records)
		return nil
	})
}

// publish is the only writer, which keeps each partition's records in the order
// of their tokens.
func (r *Repository) publish(ctx context.Context, log stateLog) error {
	var records []broadcast.Record
	for maxPayload := log.MaxPayload(); ; {
		r.mu.Lock()
		records = r.core.Flush(records[:0], maxPayload, r.now().Mono)
		r.unlock()
		for _, record := range records {
			if err := log.Publish(record); err != nil {
				r.writeFailed(record.Partition, record.Token, err)
			}
		}
		clear(records)
		select {
		case <-r.flushDue:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (r *Repository) writeFailed(partition int32, token broadcast.Token, err error) {
	r.mu.Lock()
	defer r.unlock()
	r.core.WriteFailed(partition, token.Seq, err)
}

// probe keeps confirming that the replica is current. It ends the session over an
// overdue write, which would otherwise be stored long after its call failed: a
// producer cannot give up one record without the risk of storing another twice.
func (r *Repository) probe(ctx context.Context, log stateLog) error {
	ticker := time.NewTicker(probeInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return ctx.Err()
		}
		began := r.now().Mono
		bounded, cancel := context.WithTimeout(ctx, probeTimeout)
		err := log.CatchUp(bounded)
		cancel()
		if errors.Is(err, broadcast.ErrBroken) || ctx.Err() != nil {
			return err
		}

		r.mu.Lock()
		r.core.Grow(log.Partitions())
		now := r.now().Mono
		r.core.SweepLeases(now)
		overdue := r.ready && r.core.StillSending(now-r.cfg.Timeout)
		wasLive := r.state == StateLive
		if err == nil {
			r.confirmCurrent(began)
		} else if r.ready {
			r.state, r.fault = StateDisconnected, err
		}
		r.unlock()
		if err != nil && wasLive {
			r.cfg.Logger.Warn().Err(err).Str("topic", r.cfg.Topic).Msg("cannot confirm that the cache is current")
		}
		if overdue {
			return fmt.Errorf("%w %q: a record was not read back in %v: %w", broadcast.ErrBroken, r.cfg.Topic, r.cfg.Timeout, context.DeadlineExceeded)
		}
	}
}
