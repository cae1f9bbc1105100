package consumer

import (
	"context"
	"time"
)

// expect notes, with CommitManual, that a delivery is to be answered by Ack or Nack.
func (b *batch) expect(r *Record) {
	b.mu.Lock()
	defer b.mu.Unlock()
	r.awaited = true
	b.awaited++
}

// retract stops expecting an answer, and reports whether none had come.
func (b *batch) retract(r *Record) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.resolve(r)
}

func (b *batch) answer(r *Record, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case !b.resolve(r):
	case err == nil:
		b.succeed(r.position)
	default:
		b.failed(b.entries[r.position], err)
	}
}

func (b *batch) resolve(r *Record) bool {
	if !r.awaited || b.closed {
		return false
	}
	r.awaited = false
	if b.awaited--; b.awaited == 0 {
		b.answered.raise()
	}
	return true
}

func (b *batch) allAnswered() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.awaited == 0
}

// awaitAnswers reports whether all deliveries were answered before ctx ended or the timeout came.
func (b *batch) awaitAnswers(ctx context.Context, timeout <-chan time.Time) bool {
	for !b.allAnswered() {
		select {
		case <-b.answered:
		case <-timeout:
			return false
		case <-ctx.Done():
			return false
		}
	}
	return true
}

// close refuses further answers, since DoBatch allows none after its work has returned.
func (b *batch) close() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.closed = true
}
