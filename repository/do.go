package repository

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"time"

	"github.com/seenlog/seenlog/internal/protocol"
)

const (
	// releaseWait bounds the wait for a release, which only spares rivals a term.
	releaseWait = 2 * time.Second
	// maxJitter bounds the pause after a lost claim, and between tries to store an add.
	maxJitter = 100 * time.Millisecond
)

// Do runs fn unless the ID was seen, and marks the ID once fn has succeeded.
// While another caller is at work on the ID, on any replica, Do waits to see how
// that ends. So the work runs until it succeeds once, and again only if its
// holder died or lost the lease before the mark was stored.
//
// The lease is renewed for as long as fn takes. If it is lost all the same, fn's
// context is cancelled with the cause ErrLeaseLost. A panic in fn comes back as
// an error. ran says whether fn was started, whatever the error.
func (r *Repository) Do(ctx context.Context, id string, fn func(context.Context) error) (ran bool, err error) {
	return r.do(ctx, "", id, fn)
}

func (r *Repository) do(ctx context.Context, scope, id string, fn func(context.Context) error) (ran bool, err error) {
	if fn == nil {
		return false, errNoWork
	}
	_, err = r.doBatch(ctx, scope, []string{id}, func(ctx context.Context, _ []int, done func(int)) error {
		ran = true
		if err := fn(ctx); err != nil {
			return err
		}
		done(0)
		return nil
	})
	return ran, err
}

var errNoWork = errors.New("the work function is nil")

// DoBatch is Do for many IDs: it claims them in one round trip, and settles each
// on its own.
//
// It calls work once or more, with ascending positions of ids that it now holds.
// Every earlier position is by then a duplicate or was offered before, so order
// is kept. An ID that is repeated is offered once. work calls done for each
// position that succeeded, from any goroutine but before it returns, and that
// ID's add goes out at once. Then the positions that are not done are released,
// and DoBatch goes on, unless work returned an error.
//
// Check the context before each position: it tells of a lost lease at once.
// There is an outcome for each position, also beside an error.
func (r *Repository) DoBatch(ctx context.Context, ids []string,
	work func(ctx context.Context, held []int, done func(position int)) error,
) ([]Outcome, error) {
	return r.doBatch(ctx, "", ids, work)
}

func (r *Repository) doBatch(ctx context.Context, scope string, ids []string, work batchWork) ([]Outcome, error) {
	outcomes := make([]Outcome, len(ids))
	ids, err := storedIDs(scope, ids)
	if err != nil {
		return outcomes, err
	}
	if work == nil {
		return outcomes, errNoWork
	}
	keys := r.hasher.Keys(ids)
	if err := r.enterToWrite(ctx); err != nil {
		return outcomes, err
	}
	defer r.leave()
	if err := r.prepareLeases(ctx); err != nil {
		return outcomes, err
	}

	j := r.core.StartBatch(ids, keys, outcomes, r.now().Wall)
	defer r.core.EndBatch(j)
	if !r.core.Advance(j, r.now().Wall) {
		return outcomes, nil
	}
	ctx, cancel := linked(ctx, r.work)
	defer cancel()
	for {
		h, err := r.acquire(ctx, j)
		if err != nil {
			return outcomes, fmt.Errorf("claim on state topic %q: %w", r.cfg.Topic, err)
		}
		if h == nil {
			return outcomes, nil
		}
		if err := r.runRound(ctx, h, work); err != nil || !r.core.Advance(j, r.now().Wall) {
			return outcomes, err
		}
	}
}

type batchWork = func(ctx context.Context, held []int, done func(position int)) error

func (r *Repository) prepareLeases(ctx context.Context) error {
	if err := r.awaitReady(ctx); err != nil {
		return fmt.Errorf("claim on state topic %q: %w", r.cfg.Topic, err)
	}
	if r.leaseFault == nil && r.now().Mono >= r.trustUntil {
		if err := r.sync(ctx); err != nil {
			return err
		}
	}
	return r.leaseFault
}

// linked returns a context that also ends when another does, with its cause.
func linked(ctx, other context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(other, func() { cancel(context.Cause(other)) })
	return ctx, func() {
		stop()
		cancel(nil)
	}
}

// acquire waits and claims until the job holds leases. It returns nil if the
// job's other IDs all turn out to be duplicates.
func (r *Repository) acquire(ctx context.Context, j *protocol.LeaseBatch) (*protocol.HeldLeases, error) {
	lastVerdict := r.now().Mono
	for {
		err := r.awaitRoomIn(ctx, j.Epoch)
		if err = cmp.Or(r.hindrance(ctx, j), err); err != nil {
			return nil, err
		}
		now := r.now()
		if !r.core.Advance(j, now.Wall) {
			return nil, nil
		}
		claim, waitUntil := r.core.ClaimNext(j, now)
		if claim == nil {
			_ = r.pause(ctx, j.Wake, waitUntil-now.Mono) // hindrance reports an ended context
			lastVerdict = r.now().Mono
			continue
		}

		err = r.await(ctx, claim, r.cfg.Timeout)
		after := r.now()
		h := r.core.Collect(j, claim, now.Mono, after)
		if err := r.hindrance(ctx, j); err != nil {
			if h != nil {
				_ = r.settle(context.WithoutCancel(ctx), h) // there is no add to fail
			}
			return nil, err
		}
		if h != nil {
			return h, nil
		}
		switch {
		case err == nil && after.Mono < now.Mono+r.cfg.LeaseTerm:
			lastVerdict = after.Mono
		case err == nil:
			err = fmt.Errorf("%w: a round trip took %v; lengthen the lease term of %v",
				ErrLeaseLost, after.Mono-now.Mono, r.cfg.LeaseTerm)
		}
		passing := errors.Is(err, ErrLeaseLost) || isInterruption(err)
		if err != nil && (!passing || after.Mono > lastVerdict+r.cfg.Timeout) {
			return nil, err
		}
		if j.Setbacks > 0 {
			_ = r.pause(ctx, nil, jitter(j.Setbacks))
		}
	}
}

// hindrance returns why a job may not go on. Close and a rebuild cancel its context
// too, but come first, or the caller would take them for its own cancellation.
func (r *Repository) hindrance(ctx context.Context, j *protocol.LeaseBatch) error {
	switch {
	case r.refusal() != nil:
		return r.refusal()
	case j.Epoch != r.core.Epoch:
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

// runRound runs work under the leases, and settles them however it ends.
func (r *Repository) runRound(ctx context.Context, h *protocol.HeldLeases, work batchWork) (err error) {
	held := slices.Clone(h.Positions)
	leased := r.keep(ctx, h)
	r.unlock()
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("the work panicked: %v\n%s", value, debug.Stack())
		}
		if err != nil && leased.Err() != nil && !errors.Is(err, context.Cause(leased)) {
			err = fmt.Errorf("%w (%w)", err, context.Cause(leased))
		}
		leased.end()
		r.mu.Lock()
		if storeErr := r.settle(context.WithoutCancel(ctx), h); storeErr != nil {
			err = errors.Join(err, storeErr)
		}
	}()
	return work(leased, held, func(position int) {
		r.mu.Lock()
		defer r.unlock()
		r.core.MarkDone(h, position)
	})
}

// settle releases what is not done and waits for the adds. It sends them again
// after a fault, since an add that is lost means work that is repeated.
func (r *Repository) settle(ctx context.Context, h *protocol.HeldLeases) error {
	r.core.EndWork(h, r.now().Mono)
	limit := min(releaseWait, r.cfg.LeaseTerm)
	if h.HasUnstored() {
		limit = r.cfg.Timeout
	}
	deadline := r.now().Mono + limit
	for tries := 1; ; tries++ {
		err := r.await(ctx, h.Settlement, limit)
		if !r.core.EndSettlement(h) {
			return nil
		}
		_ = r.pause(ctx, nil, jitter(tries)) // the context is detached
		if limit = deadline - r.now().Mono; limit > 0 {
			_ = r.waitFor(ctx, limit, func() bool { return r.ready || r.refusal() != nil })
		}
		if limit = deadline - r.now().Mono; limit <= 0 || !r.ready {
			return fmt.Errorf("the work is done, but storing that on state topic %q failed: %w: %w",
				r.cfg.Topic, ErrUnknownOutcome, cmp.Or(r.refusal(), err, r.rebuiltFor))
		}
		r.core.SettleAgain(h, r.now().Wall)
	}
}
