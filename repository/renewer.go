package repository

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/seenlog/seenlog/internal/protocol"
)

// renewer renews a round's leases while its work runs, and is that work's context.
type renewer struct {
	context.Context
	cancel context.CancelCauseFunc
	r      *Repository
	// deadline mirrors the leases', to be read without the lock.
	deadline atomic.Int64
	// start runs the renewals. Most work ends before it fires.
	start        *time.Timer
	stopRenewing context.CancelFunc
	stopped      chan struct{}
}

// startRenewing is called with r.mu held.
func (r *Repository) startRenewing(ctx context.Context, h *protocol.HeldLeases) *renewer {
	k := &renewer{r: r, stopped: make(chan struct{})}
	k.Context, k.cancel = context.WithCancelCause(ctx)
	k.deadline.Store(int64(h.Deadline()))
	// Work that was told to stop may still be running, and needs its leases until it has.
	var renewing context.Context
	renewing, k.stopRenewing = context.WithCancel(context.Background())
	k.start = time.AfterFunc(h.RenewalDue()-r.now(), func() {
		defer close(k.stopped)
		r.mu.Lock()
		defer r.unlock()
		k.renew(renewing, h)
	})
	return k
}

func (k *renewer) renew(ctx context.Context, h *protocol.HeldLeases) {
	r := k.r
	for ctx.Err() == nil {
		sentAt := r.now()
		renewal := r.core.Renew(h, sentAt)
		if renewal == nil {
			k.cancel(ErrLeaseLost)
			return
		}
		_ = r.awaitWithin(ctx, renewal, h.Deadline()-sentAt) // EndRenewal looks at how it went
		now := r.now()
		next := min(now+r.cfg.LeaseTerm/10, h.Deadline())
		if r.core.EndRenewal(h, renewal, sentAt, now) {
			k.deadline.Store(int64(h.Deadline()))
			next = h.RenewalDue()
		}
		_ = r.pause(ctx, nil, next-now) // the loop checks the context
	}
}

// end stops the renewals and waits for that. It is called without r.mu.
func (k *renewer) end() {
	k.cancel(nil)
	k.stopRenewing()
	if !k.start.Stop() {
		<-k.stopped
	}
}

// Err reads the clock itself. After a pause of the whole process, work can run
// again before any timer does.
func (k *renewer) Err() error {
	k.checkTerm()
	return k.Context.Err()
}

// Done reads the clock for the same reason as Err.
func (k *renewer) Done() <-chan struct{} {
	k.checkTerm()
	return k.Context.Done()
}

func (k *renewer) checkTerm() {
	if int64(k.r.now()) >= k.deadline.Load() {
		k.cancel(ErrLeaseLost)
	}
}
