package repository

import "context"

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
	for _, wake := range r.core.Wakeups() {
		signal(wake)
	}
	if r.core.FlushDue() {
		signal(r.flushDue)
	}
	if r.full && r.core.HasRoom() || r.closing && r.drained() {
		r.full = false
		r.notify()
	}
	r.mu.Unlock()
}

// drained reports whether Close has nothing to wait for. Releases that nobody waits
// for are pending too, and spare rivals a term.
func (r *Repository) drained() bool {
	counts := r.core.Counts()
	return r.callers == 0 && counts.Pending == 0 && counts.Unstored == 0
}

func signal(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}

// notify wakes those in waitFor.
func (r *Repository) notify() {
	if r.changed != nil {
		close(r.changed)
		r.changed = nil
	}
}
