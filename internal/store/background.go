package store

import (
	"context"
	"errors"
	"slices"
	"time"
)

// flushLater bounds how long a write stays in memory alone. The caller holds mu.
func (s *Shard) flushLater() {
	var timer *time.Timer
	timer = time.AfterFunc(s.store.cfg.flushAfter, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		for s.flushTimer == timer && s.err == nil {
			s.flushOrWait()
		}
	})
	s.flushTimer = timer
}

func (s *Shard) cancelFlushTimer() {
	if s.flushTimer != nil {
		s.flushTimer.Stop()
		s.flushTimer = nil
	}
}

// flushOrWait starts to flush the active memtable, or waits a while for the last
// flush. The caller holds mu, and checks afterwards whether it needs to go on.
func (s *Shard) flushOrWait() {
	if s.flushRuns {
		s.idle.Wait()
		return
	}
	s.cancelFlushTimer()
	s.active, s.flushing = s.flushing, s.active
	s.flushRuns = true
	go func(end position) {
		_ = s.fail(s.flush(end))
		s.mu.Lock()
		defer s.mu.Unlock()
		s.flushRuns = false
		s.idle.Broadcast()
	}(s.position)
}

// flushAll waits until all that is written so far is saved, or that has failed. The caller holds mu.
func (s *Shard) flushAll() {
	for timer := s.flushTimer; timer != nil && s.flushTimer == timer && s.err == nil; {
		s.flushOrWait()
	}
	for s.flushRuns {
		s.idle.Wait()
	}
}

// flush saves the flushing memtable, which ends at a position.
func (s *Shard) flush(end position) error {
	var written []*table
	if s.flushing.Records > 0 {
		t, err := flushTable(s.dir, &s.flushing)
		if err != nil {
			return err
		}
		written = append(written, t)
	}
	limit := s.store.memtableLimit()
	s.saving.Lock()
	defer s.saving.Unlock()
	m := manifest{end, slices.Concat(s.saved.Tables, written)}
	if err := s.dir.writeManifest(m); err != nil {
		release(written...) // the file stays, as the manifest may have got through
		return err
	}
	s.publish(m, func() {
		if len(written) > 0 {
			s.span = s.store.retention().span(s.flushing.Newest)
			s.startMerges()
		}
		s.flushing.clear(limit)
	})
	return nil
}

// startMerges merges tables until none are worth it. The caller holds mu.
func (s *Shard) startMerges() {
	s.mergeAgain = true
	if s.stopMerges != nil {
		return
	}
	ctx, cancel := context.WithCancel(context.Background())
	s.stopMerges = cancel
	go func() {
		defer cancel()
		s.mu.Lock()
		defer s.mu.Unlock()
		for s.mergeAgain && s.err == nil && ctx.Err() == nil {
			s.mergeAgain = false
			s.mu.Unlock()
			merged, err := s.merge(ctx)
			if !errors.Is(err, context.Canceled) {
				_ = s.fail(err)
			}
			s.mu.Lock()
			s.mergeAgain = s.mergeAgain || merged
		}
		s.stopMerges = nil
		s.idle.Broadcast()
	}()
}

// merge does one merge, if there is one to do.
func (s *Shard) merge(ctx context.Context) (merged bool, err error) {
	select {
	case s.store.merges <- struct{}{}:
		defer func() { <-s.store.merges }()
	case <-ctx.Done():
		return false, ctx.Err()
	}
	inputs := s.reserveInputs()
	if inputs == nil {
		return false, nil
	}
	output, err := mergeTables(ctx, s.dir, inputs)
	if err := s.finishMerge(output, err); err != nil {
		return false, err
	}
	release(inputs...)
	return true, s.dir.remove(inputs)
}

func (s *Shard) reserveInputs() []*table {
	s.saving.Lock()
	defer s.saving.Unlock()
	s.mu.Lock()
	span := s.span
	s.mu.Unlock()
	s.merging = s.store.retention().pickMerge(s.saved.Tables, span)
	return s.merging
}

// finishMerge puts the output in the place of the inputs, unless the merge failed.
func (s *Shard) finishMerge(output *table, failure error) error {
	s.saving.Lock()
	defer s.saving.Unlock()
	m, place := s.saved.without(s.merging), slices.Index(s.saved.Tables, s.merging[0])
	s.merging = nil
	if failure != nil {
		return failure
	}
	m.Tables = slices.Insert(m.Tables, place, output)
	if err := s.dir.writeManifest(m); err != nil {
		release(output)
		return err
	}
	s.publish(m, func() {})
	return nil
}

// stop ends the background work, after a last flush if asked, and returns the
// shard's error. The caller holds life.
func (s *Shard) stop(flush bool) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if flush {
		s.flushAll()
	}
	s.cancelFlushTimer()
	for s.flushRuns || s.stopMerges != nil {
		if s.stopMerges != nil {
			s.stopMerges()
		}
		s.idle.Wait()
	}
	return s.err
}
