package delivery

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/seenlog/seenlog/internal/kafka"
)

// deliver deals with the entry at one position, and reports whether the batch may go on to the next.
func (b *batch) deliver(ctx context.Context, i int) bool {
	e := b.entries[i]
	switch {
	case e.handled.Load():
		if b.held[i] {
			b.markDone(i)
		}
		return true
	case b.held[i], e.duplicate:
	case b.partition.config.Observe:
		e.duplicate = true
	default: // seen before, or earlier in this batch
		e.awaitsStore.Store(!e.digest.IsSet()) // a payload is compared only when the batch ends
		return true
	}

	for b.partition.stopping.Err() == nil && ctx.Err() == nil {
		if b.try(ctx, i) {
			return true
		}
		// Back off without leases if possible, but earlier records may keep the batch open for long.
		if b.awaitAcks(b.partition.stopping, time.After(time.Until(e.retryAt))) {
			break
		}
	}
	return false
}

// try calls the target, or writes a dead letter if it has had its tries, and reports whether the
// record was accepted.
func (b *batch) try(ctx context.Context, i int) bool {
	e, c := b.entries[i], b.partition.config
	switch {
	case c.DeadLetter.givesUp(e):
		return b.sendDeadLetter(ctx, e)
	case e.rejected:
		b.partition.config.Fail(fmt.Errorf("%s partition %d offset %d: %w; correct where the ID is read from, "+
			"or set a dead-letter topic for such records", b.partition.assignment.Topic, b.partition.assignment.Number, e.message.Offset, e.lastError))
		return false
	}

	if len(b.contexts) == 0 {
		b.contexts = make([]targetContext, min(len(b.entries)-i, 256))
	}
	call := &b.contexts[0]
	b.contexts = b.contexts[1:]
	*call = targetContext{ctx, Handle{e.record()}}
	record := call.handle.Record()
	record.Observed = c.Observe
	record.Admission = c.Admission
	b.report.count++
	if c.ManualAcks {
		record.Acks, record.position = b, i
		b.expectAck(record)
	}

	err := b.partition.callTarget(call, &e.message)
	if err == nil {
		if !c.ManualAcks {
			b.succeed(i)
		}
		return true
	}
	if c.ManualAcks {
		unanswered := b.cancelAck(record)
		if !unanswered { // the target answered before it returned, and that stands
			return e.handled.Load()
		}
	}
	if ctx.Err() == nil { // being interrupted is not the record's fault
		b.failed(e, err)
	}
	return false
}

func (p *Partition) callTarget(ctx context.Context, m *kafka.Record) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v", cause)
			p.log.Error().Err(err).Bytes("stack", debug.Stack()).Msg("the target panicked")
		}
	}()
	return p.handle(ctx, m)
}

func (b *batch) succeed(i int) {
	e := b.entries[i]
	e.handled.Store(true)
	b.partition.dispatcher.Counts.Handled.Add(1)
	if e.duplicate {
		b.partition.dispatcher.Counts.Duplicates.Add(1)
		b.partition.finish(e)
		return
	}
	b.markDone(i)
}

func (b *batch) markDone(i int) {
	b.done(i)
	b.entries[i].awaitsStore.Store(true)
}

func (b *batch) failed(e *entry, err error) {
	if errors.Is(err, ErrFatal) {
		b.partition.config.Fail(fmt.Errorf("%s partition %d offset %d: %w", b.partition.assignment.Topic, b.partition.assignment.Number, e.message.Offset, err))
		return
	}
	e.failures++
	e.stuckIn(stuckAfterFailure)
	e.lastError = err
	b.partition.dispatcher.Counts.Failures.Add(1)
	b.partition.log.Warn().Err(err).Int64("offset", e.message.Offset).Str("id", e.id).Int("try", e.failures).Msg("the target failed")
	if !b.partition.config.DeadLetter.givesUp(e) {
		b.scheduleRetry(e)
	}
}

func (b *batch) scheduleRetry(e *entry) {
	e.stuckIn(stuckAfterFailure)
	if e.backoff == nil {
		e.backoff = newBackoff(b.partition.config.FirstBackoff, b.partition.config.LongestBackoff)
	}
	e.retryAt = time.Now().Add(e.backoff.NextBackOff())
}

// sendDeadLetter writes a dead letter. The record is then finished, though its ID is released.
func (b *batch) sendDeadLetter(ctx context.Context, e *entry) bool {
	began := time.Now()
	omitted, err := b.partition.config.DeadLetter.send(ctx, b.partition.config.Group, e)
	if err != nil {
		b.partition.outageLog.Error().Err(err).Int64("offset", e.message.Offset).Msg("the partition waits for its dead-letter topic")
		// A timeout was a wait itself, and a backoff on top could outlast the outage by far.
		const shortestTimeout = 100 * time.Millisecond
		timedOut := errors.Is(err, kafka.ErrPassing) && time.Since(began) >= shortestTimeout
		if !timedOut {
			b.scheduleRetry(e)
		}
		return false
	}
	e.deadLettered = true
	e.handled.Store(true)
	b.partition.dispatcher.Counts.DeadLettered.Add(1)
	b.partition.finish(e)
	b.partition.log.Warn().Err(e.lastError).Int64("offset", e.message.Offset).Str("id", e.id).Int("omitted_headers", omitted).
		Msg("sent a record to the dead-letter topic")
	return true
}
