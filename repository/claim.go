package repository

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/seenlog/seenlog/internal/protocol"
)

// maxJitter bounds the pause after a lost claim.
const maxJitter = 100 * time.Millisecond

// acquire waits and claims until the batch holds leases. It returns nil if the
// batch's other IDs all turn out to be duplicates, or its request is turned away.
func (r *Repository) acquire(ctx context.Context, b *protocol.LeaseBatch) (*protocol.HeldLeases, error) {
	began, synced := r.now(), r.cfg.Strict
	for lastVerdict := began; ; {
		err := r.awaitRoomIn(ctx, b.Epoch())
		if err = cmp.Or(r.hindrance(ctx, b), err); err != nil {
			return nil, err
		}
		now := r.now()
		if !r.core.Advance(b, now) {
			return nil, nil
		}
		if h := r.core.InheritLease(b, now); h != nil {
			return h, nil
		}
		if ended, mustSync := r.core.TurnAway(b, synced, now); ended {
			return nil, nil
		} else if mustSync {
			if err := r.sync(ctx); err != nil {
				return nil, cmp.Or(r.hindrance(ctx, b), err)
			}
			synced = true
			continue
		}
		claim, wait := r.core.ClaimNext(b, now)
		if claim == nil {
			if err := r.awaitRival(ctx, b, wait, began); err != nil {
				return nil, err
			}
			lastVerdict = r.now()
			continue
		}
		h, err := r.awaitLeases(ctx, b, claim, now)
		switch {
		case h != nil:
			return h, nil
		case err == nil:
			lastVerdict, synced = r.now(), true
		case r.hindrance(ctx, b) != nil, !errors.Is(err, ErrLeaseLost) && !isInterruption(err), r.now() > lastVerdict+r.cfg.Timeout:
			return nil, err
		}
		if b.Setbacks() > 0 {
			_ = r.pause(ctx, nil, jitter(b.Setbacks())) // hindrance reports an ended context
		}
	}
}

// awaitRival waits for a lease to end. A rival that renews is waited for without end, but Kafka's silence is not.
func (r *Repository) awaitRival(ctx context.Context, b *protocol.LeaseBatch, wait, since time.Duration) error {
	now := r.now()
	patience := r.cfg.Timeout - min(r.core.Unconfirmed(now), now-since)
	if patience <= 0 {
		return timeout(errTimeUp, r.cfg.Timeout)
	}
	_ = r.pause(ctx, b.Wake(), min(wait, patience)) // hindrance reports an ended context
	return nil
}

// awaitLeases waits for a claim's verdict. It returns neither leases nor an error if the claim lost.
func (r *Repository) awaitLeases(ctx context.Context, b *protocol.LeaseBatch, claim *protocol.Call, claimedAt time.Duration,
) (*protocol.HeldLeases, error) {
	err := r.await(ctx, claim)
	took := r.now() - claimedAt
	h := r.core.Collect(b, claim, claimedAt, claimedAt+took)
	if err := r.hindrance(ctx, b); err != nil {
		if h != nil {
			_ = r.settle(context.WithoutCancel(ctx), b, h) // there is no add to fail
		}
		return nil, err
	}
	if err == nil && took >= r.cfg.LeaseTerm {
		err = fmt.Errorf("%w: a round trip took %v; lengthen the lease term of %v", ErrLeaseLost, took, r.cfg.LeaseTerm)
	}
	return h, err
}

// hindrance returns why a batch may not go on. Close and a rebuild cancel its context
// too, but come first, or the caller would take them for its own cancellation.
func (r *Repository) hindrance(ctx context.Context, b *protocol.LeaseBatch) error {
	switch {
	case r.refusal() != nil:
		return r.refusal()
	case b.Epoch() != r.core.Epoch():
		return r.rebuiltFor
	case ctx.Err() != nil:
		return withCause(ctx)
	}
	return nil
}

// jitter is a random pause that doubles with each try.
func jitter(tries int) time.Duration {
	return rand.N(min(maxJitter, 250*time.Microsecond<<min(tries, 16)))
}
