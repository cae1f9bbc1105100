package repository

import (
	"context"
	"sync/atomic"
	"time"
)

// keeper renews a round's leases while its work runs, and is that work's context.
type keeper struct {
	context.Context
	cancel context.CancelCauseFunc
	r      *Repository
	// deadline mirrors the holding's, to be read without the lock.
	deadline atomic.Int64
	// start runs the renewals. Most work ends before it fires.
	start        *time.Timer
	stopRenewing context.CancelFunc
	stopped      chan struct{}
}

// keep is called with r.mu held.
func (r *Repository) keep(ctx context.Context, h *holding) *keeper {
	k := &keeper{r: r, stopped: make(chan struct{})}
	k.Context, k.cancel = context.WithCancelCause(ctx)
	k.deadline.Store(int64(h.deadline()))
	// Work that was told to stop may still be running, and needs its leases until it has.
	var renewing context.Context
	renewing, k.stopRenewing = context.WithCancel(context.Background())
	k.start = time.AfterFunc(h.renewalDue()-r.now().mono, func() {
		defer close(k.stopped)
		r.mu.Lock()
		defer r.unlock()
		k.renew(renewing, h)
	})
	return k
}

func (k *keeper) renew(ctx context.Context, h *holding) {
	r := k.r
	for ctx.Err() == nil {
		sentAt := r.now().mono
		renewal := r.core.renew(h, sentAt)
		if renewal == nil {
			k.cancel(ErrLeaseLost)
			return
		}
		_ = r.await(ctx, renewal, h.deadline()-sentAt) // endRenewal looks at how it went
		now := r.now().mono
		next := min(now+h.term/10, h.deadline())
		if r.core.endRenewal(h, renewal, sentAt, now) {
			k.deadline.Store(int64(h.deadline()))
			next = h.renewalDue()
		}
		_ = r.pause(ctx, nil, next-now) // the loop checks the context
	}
}

// end stops the renewals and waits for that. It is called without r.mu.
func (k *keeper) end() {
	k.cancel(nil)
	k.stopRenewing()
	if !k.start.Stop() {
		<-k.stopped
	}
}

// Err reads the clock itself. After a pause of the whole process, work can run
// again before any timer does.
func (k *keeper) Err() error {
	k.checkTerm()
	return k.Context.Err()
}

// Done reads the clock for the same reason as Err.
func (k *keeper) Done() <-chan struct{} {
	k.checkTerm()
	return k.Context.Done()
}

func (k *keeper) checkTerm() {
	if int64(time.Since(k.r.born)) >= k.deadline.Load() {
		k.cancel(ErrLeaseLost)
	}
}
