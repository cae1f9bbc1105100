package repository

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/seenlog/seenlog/broadcast"
	"github.com/seenlog/seenlog/internal/protocol"
)

// Every function here but enter is called with r.mu held, and all but leave and
// unlock return with it held.

// enter admits a call and takes the lock. The caller must leave, unless it got an error.
func (r *Repository) enter(ctx context.Context) error {
	r.mu.Lock()
	err := r.refusal()
	if err == nil {
		err = ctx.Err()
	}
	if err != nil {
		r.mu.Unlock()
		return err
	}
	r.callers++
	return nil
}

func (r *Repository) enterToWrite(ctx context.Context) error {
	err := r.enter(ctx)
	if err == nil && r.cfg.ReadOnly {
		r.leave()
		return ErrReadOnly
	}
	return err
}

func (r *Repository) leave() {
	r.callers--
	r.unlock()
}

func (r *Repository) refusal() error {
	switch {
	case r.closing:
		return ErrClosed
	case r.state == StateFailed:
		return r.fault
	}
	return nil
}

// unlock acts on what the core has asked for, and drops the lock.
func (r *Repository) unlock() {
	c := r.core
	for _, wake := range c.Woken {
		signal(wake)
	}
	clear(c.Woken)
	c.Woken = c.Woken[:0]
	if c.Due && c.Waking == 0 {
		signal(r.flushDue)
	}
	if r.full && c.HasRoom() || r.closing && r.callers == 0 && c.Pending == 0 {
		r.full = false
		r.announce()
	}
	r.mu.Unlock()
}

func signal(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}

func (r *Repository) announce() {
	if r.changed != nil {
		close(r.changed)
		r.changed = nil
	}
}

var errTimeUp = errors.New("time is up")

// sleep drops the lock until something happens. It returns errTimeUp if that is the timer.
func (r *Repository) sleep(ctx context.Context, wake <-chan struct{}, timer *time.Timer) error {
	r.unlock()
	defer r.mu.Lock()
	select {
	case <-wake:
		return nil
	case <-timer.C:
		return errTimeUp
	case <-ctx.Done():
		return withCause(ctx)
	}
}

// pause sleeps for at most d, and fails only if the context ends.
func (r *Repository) pause(ctx context.Context, wake <-chan struct{}, d time.Duration) error {
	timer := time.NewTimer(d)
	defer timer.Stop()
	if err := r.sleep(ctx, wake, timer); !errors.Is(err, errTimeUp) {
		return err
	}
	return nil
}

// withCause returns an ended context's error, and its cause if that says more.
func withCause(ctx context.Context) error {
	err, cause := ctx.Err(), context.Cause(ctx)
	if errors.Is(cause, err) {
		return cause
	}
	return fmt.Errorf("%w: %w", err, cause)
}

// waitFor waits until a condition on the repository's fields holds.
func (r *Repository) waitFor(ctx context.Context, limit time.Duration, holds func() bool) error {
	if holds() {
		return nil
	}
	timer := time.NewTimer(limit)
	defer timer.Stop()
	for !holds() {
		if r.changed == nil {
			r.changed = make(chan struct{})
		}
		if err := r.sleep(ctx, r.changed, timer); err != nil {
			return r.explain(err, limit)
		}
	}
	return nil
}

// awaitReady waits out a rebuild.
func (r *Repository) awaitReady(ctx context.Context) error {
	return r.awaitTurn(ctx, func() bool { return r.ready })
}

// awaitRoom also waits until the outbox takes more. This is the push-back.
func (r *Repository) awaitRoom(ctx context.Context) error {
	return r.awaitTurn(ctx, r.takesMore)
}

// awaitRoomIn is awaitRoom for a call that has begun, and so cannot outlast its epoch.
func (r *Repository) awaitRoomIn(ctx context.Context, epoch int) error {
	err := r.awaitTurn(ctx, func() bool { return epoch != r.core.Epoch || r.takesMore() })
	if epoch != r.core.Epoch {
		return cmp.Or(r.refusal(), r.rebuiltFor)
	}
	return err
}

func (r *Repository) takesMore() bool {
	r.full = r.full || !r.core.HasRoom()
	return r.ready && r.core.HasRoom()
}

func (r *Repository) awaitTurn(ctx context.Context, turn func() bool) error {
	if err := r.waitFor(ctx, r.cfg.Timeout, func() bool { return turn() || r.refusal() != nil }); err != nil || turn() {
		return err
	}
	return r.refusal()
}

// await waits until all that a call has submitted is read back.
func (r *Repository) await(ctx context.Context, k *protocol.Call, limit time.Duration) error {
	if k.Finished() {
		return k.Err
	}
	timer := time.NewTimer(limit)
	defer timer.Stop()
	for !k.Finished() {
		k.Asleep = true
		err := r.sleep(ctx, k.Wake, timer)
		if !k.Asleep {
			r.core.Waking--
		}
		if k.Asleep = false; err != nil && !k.Finished() {
			return r.explain(err, limit)
		}
	}
	return k.Err
}

// explain adds what is known about why a wait ended.
func (r *Repository) explain(err error, limit time.Duration) error {
	if errors.Is(err, errTimeUp) {
		err = fmt.Errorf("no answer from Kafka in %v: %w", limit, context.DeadlineExceeded)
	}
	// Only the text of these: callers branch on what happened to their own call.
	if r.fault != nil {
		return fmt.Errorf("%w (the repository is %s: %s)", err, r.state, r.fault.Error())
	}
	if fault := r.log.ConnectionFault(); fault != nil && errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("%w (last connection fault: %s)", err, fault.Error())
	}
	return err
}

// failure words the error of a write, which is of unknown outcome once any of its
// records may be stored.
func (r *Repository) failure(verb string, k *protocol.Call, err error) error {
	neverLeft := k.Len() == 1 && errors.Is(err, broadcast.ErrRefused) && !errors.Is(err, broadcast.ErrBroken)
	if k.Sent && !neverLeft {
		err = fmt.Errorf("%w: %w", ErrUnknownOutcome, err)
	}
	return fmt.Errorf("%s on state topic %q: %w", verb, r.cfg.Topic, err)
}
