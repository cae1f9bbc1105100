package repository

import (
	"context"
	"errors"
	"fmt"

	"github.com/seenlog/seenlog/broadcast"
	"github.com/seenlog/seenlog/internal/protocol"
)

var (
	errRebuilt        = fmt.Errorf("%w, and rebuilt the cache", broadcast.ErrBroken)
	errProducerFailed = errors.New("the producer failed")
)

// failure words the error that a caller gets. Only here is the repository's own fault
// added, and no such error is kept, so that the text cannot grow from one to the next.
func (r *Repository) failure(verb string, err error) error {
	waited := errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled)
	// Only its text: callers branch on what happened to their own call.
	if waited && r.fault != nil {
		return fmt.Errorf("%s state topic %q: %w (the repository is %s: %s)", verb, r.cfg.Topic, err, r.state, r.fault.Error())
	}
	return fmt.Errorf("%s state topic %q: %w", verb, r.cfg.Topic, r.withKafkaFault(err))
}

// withKafkaFault adds to a timeout what may have caused it.
func (r *Repository) withKafkaFault(err error) error {
	if !errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	if errors.Is(r.writeFault, broadcast.ErrRefused) {
		return fmt.Errorf("%w (%s)", err, r.writeFault.Error())
	}
	if fault := r.log.ConnectionFault(); fault != nil {
		return fmt.Errorf("%w (last connection fault: %s)", err, fault.Error())
	}
	return err
}

// writeFailure is failure for a write, which is of unknown outcome once any of its records may be stored.
func (r *Repository) writeFailure(verb string, k *protocol.Call, err error) error {
	neverLeft := k.Len() == 1 && errors.Is(err, broadcast.ErrRefused) && !errors.Is(err, errProducerFailed)
	if k.Sent() && !neverLeft {
		err = fmt.Errorf("%w: %w", ErrUnknownOutcome, err)
	}
	return r.failure(verb, err)
}

// isInterruption reports whether a write failed for a reason that the next is unlikely
// to meet, so that one which is harmless to repeat can go out again.
func isInterruption(err error) bool {
	return errors.Is(err, protocol.ErrGap) || errors.Is(err, protocol.ErrRehashed) || errors.Is(err, protocol.ErrNotStored) ||
		errors.Is(err, broadcast.ErrBroken) ||
		errors.Is(err, errProducerFailed) && !errors.Is(err, broadcast.ErrRefused) && !errors.Is(err, context.DeadlineExceeded)
}
