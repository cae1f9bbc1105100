package inbox

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/seenlog/seenlog/consumer"
	"github.com/seenlog/seenlog/internal/pause"
)

const (
	longestID = 4096
	mostTries = 10
)

// Do claims the ID in a new transaction, runs handle in it, and commits. It returns true if this
// call's transaction committed, and false with no error if the ID is a duplicate. While a rival's
// transaction holds the ID, Do waits to see how that ends. Where commits wait for a synchronous
// standby, neither answer is given until that has the ID. An ID is any 1 to 4,096 bytes.
//
// If handle fails or panics, all is rolled back, the ID stays free, and the error is returned. After
// a serialization failure, a deadlock or an unanswered commit, Do starts over, up to 10 tries in
// all. So handle may run several times, of which at most one commits. After any error it is safe to
// call Do again.
//
// Given a consumer's context and its record's ID, Do refuses a second group as [Inbox.Target] does.
func (in *Inbox[Tx]) Do(ctx context.Context, id string, handle func(ctx context.Context, tx Tx) error) (committed bool, err error) {
	if handle == nil {
		return false, errors.New("the inbox was given a nil handler")
	}
	c, err := in.newCall(id, handle)
	if err != nil {
		return false, err
	}
	if record := consumer.RecordFrom(ctx); record != nil && record.ID() == id {
		if err := in.admit(ctx, record); err != nil {
			return false, err
		}
	}
	if committed, err = c.run(ctx); err == nil && !committed {
		in.config.Logger.Debug().Str("id", id).Msg("dropped a duplicate")
	}
	return committed, err
}

// run tries until the outcome is known, or is an error that another try would not cure.
func (c *call[Tx]) run(ctx context.Context) (bool, error) {
	waits := newBackoff(10*time.Millisecond, time.Second)
	for tries := 1; ; tries++ {
		committed, err := c.try(ctx)
		switch {
		case err == nil, !c.inDoubt() && !isConflict(err) && !errors.Is(err, errUnconfirmed) && !errors.Is(err, errNotTaken):
			return committed, err
		case tries < mostTries && c.maySettle(err) && pause.For(ctx, waits.NextBackOff()):
			continue
		case c.inDoubt():
			err = fmt.Errorf("%w: %w", ErrUnknownOutcome, err)
		}
		return false, explain(ctx, fmt.Errorf("gave up after try %d: %w", tries, err))
	}
}

// maySettle reports whether to try again at once. A try that waited out its time for the outcome of an
// earlier one does not: the caller should hear of that now, and not ten times as late.
func (c *call[Tx]) maySettle(err error) bool {
	return c.claimed || !errors.Is(err, errTimeout) && !isLasting(err)
}

func newBackoff(first, longest time.Duration) *backoff.ExponentialBackOff {
	return &backoff.ExponentialBackOff{InitialInterval: first, MaxInterval: longest, Multiplier: 2, RandomizationFactor: 0.5}
}
