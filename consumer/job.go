//go:build cgo

package consumer

import (
	"context"
	"time"

	"github.com/seenlog/seenlog/internal/schedule"
	"github.com/seenlog/seenlog/repository"
)

// job is an entry in the pool. Each try has a goroutine, from the claim until the lease has ended.
type job struct {
	*worker
	entry *entry
	task  *schedule.Task[*job]

	turn    chan bool // whether to start, or else to give the lease back
	hadTurn bool
	counted bool // in partition.busy
}

func (j *job) run() {
	e, pool, returned := j.entry, j.consumer.pool, false
	defer func() {
		if !returned {
			j.consumer.fail(errGoexit)
			j.stop()
			pool.update(func(s *scheduler, _ time.Duration) { s.Remove(j.task, false) })
		}
	}()
	outcome := j.attempt()
	returned = true
	j.setBusy(false)

	if j.needsNothing(e, outcome) {
		j.finish(e)
	} else if !e.handled.Load() && j.stopping.Err() == nil {
		j.rest()
		return
	}
	stored := outcome == repository.Done || outcome == repository.Duplicate
	pool.update(func(s *scheduler, _ time.Duration) { s.Remove(j.task, stored) })
}

// attempt claims the entry, takes one turn, and stores the ID if that went well. It waits out the
// repository's faults itself, so that they do not make the pool claim ever more.
func (j *job) attempt() (outcome repository.Outcome) {
	e, outage := j.entry, newOutageBackoff()
	for j.hadTurn = false; !j.hadTurn && j.stopping.Err() == nil; {
		b := j.newBatch()
		if e.duplicate {
			j.takeTurn(j.working, b)
			break
		}
		outcomes, err := b.claim(func(ctx context.Context, _ int) { j.takeTurn(ctx, b) })
		if outcome = outcomes[0]; j.needsNothing(e, outcome) {
			return outcome
		}
		e.duplicate = outcome == repository.Duplicate
		j.checkRepository(j.stopping, err, outage)
	}
	for e.handled.Load() && !j.needsNothing(e, outcome) && j.working.Err() == nil {
		outcomes, err := j.newBatch().store()
		outcome = outcomes[0]
		if j.checkRepository(j.working, err, outage); isFatal(err) {
			break
		}
	}
	return outcome
}

func (j *job) newBatch() *batch {
	b := newBatch(j.partition)
	b.entries, b.held = []*entry{j.entry}, []bool{false}
	return b
}

// takeTurn waits for a slot and for the key, calls the target, and then waits for its ack, if any.
func (j *job) takeTurn(ctx context.Context, b *batch) {
	defer b.close()
	if j.hadTurn = true; j.awaitTurn() {
		j.call(ctx, b)
		b.awaitAcks(j.working, nil)
	}
}

func (j *job) awaitTurn() bool {
	j.consumer.pool.update(func(s *scheduler, now time.Duration) { s.Granted(j.task, now) })
	select {
	case start := <-j.turn:
		return start
	case <-j.stopping.Done():
		j.consumer.pool.update(func(s *scheduler, _ time.Duration) { s.Withdraw(j.task) })
		return <-j.turn
	}
}

func (j *job) call(ctx context.Context, b *batch) {
	accepted := false
	defer func() {
		j.consumer.pool.update(func(s *scheduler, now time.Duration) { s.Returned(j.task, accepted, now) })
		j.setBusy(false)
	}()
	defer j.consumer.delivering.enter()()
	if j.stopping.Err() == nil && ctx.Err() == nil && b.try(ctx, 0) {
		// After a dead letter or a Nack, the record's copies and its retry must keep their places.
		accepted = !b.allAcked() || j.entry.handled.Load() && !j.entry.deadLettered
	}
}

// rest waits out the entry's backoff without a goroutine, since a whole queue may be failing.
func (j *job) rest() {
	pool, wait := j.consumer.pool, time.Until(j.entry.retryAt)
	pool.update(func(s *scheduler, _ time.Duration) { s.Rest(j.task) })
	j.retrying.Add(1)
	resting, cancel := context.WithTimeout(j.stopping, wait)
	context.AfterFunc(resting, func() {
		cancel()
		j.retrying.Add(-1)
		pool.update(func(s *scheduler, _ time.Duration) {
			if j.stopping.Err() != nil {
				s.Remove(j.task, false)
			} else {
				s.Retry(j.task)
			}
		})
	})
}

func (j *job) setBusy(busy bool) {
	switch {
	case busy && !j.counted:
		j.busy.Add(1)
	case !busy && j.counted:
		j.busy.Add(-1)
	}
	j.counted = busy
}
