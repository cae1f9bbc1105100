package inbox

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/rs/zerolog"

	"github.com/seenlog/seenlog/consumer"
	"github.com/seenlog/seenlog/internal/delivery"
	"github.com/seenlog/seenlog/internal/pause"
)

// mostCuts is how often a handler may be cut short before that counts as its failure. An outage cuts it
// short once, since the next claim waits for the database, but a record can also be the cause every time.
const mostCuts = 2

// target shows the consumer where the IDs are kept.
type target struct {
	consumer.Subscriber
	store delivery.Store
}

var _ delivery.StoringTarget = target{}

func (t target) IDStore() (store delivery.Store, readsRecord bool) {
	_, readsRecord = t.Subscriber.(consumer.RecordFunc)
	return t.store, readsRecord
}

// Target returns a consumer's target that passes each record to [Inbox.Do], under the record's ID.
// After tx, handle gets the arguments of [consumer.Subscriber]. It must not change msg, which a
// second try would see.
//
// While the ID cannot be claimed or a commit is in doubt, as in an outage of the database, the target
// waits rather than fail, so that the topic does not drain into the dead letters. An error that no
// waiting mends, such as a missing right, stops the consumer with [consumer.ErrFatal]. So does observe
// mode, which promises to drop nothing. With [consumer.CommitManual] the target acks after the commit,
// and handle must not.
//
// A scope serves one consumer group. Another stops with [consumer.ErrOtherGroup] before it drops an
// event, unless it has [consumer.Builder.WithSharedState].
func (in *Inbox[Tx]) Target(
	handle func(ctx context.Context, tx Tx, topic string, msg any, fields map[string]string) error,
) consumer.Subscriber {
	if handle == nil {
		return nil // which Build reports
	}
	subscriber := consumer.SubscriberFunc(func(ctx context.Context, topic string, msg any, fields map[string]string) error {
		return in.deliver(ctx, func(ctx context.Context, tx Tx) error { return handle(ctx, tx, topic, msg, maps.Clone(fields)) })
	})
	return target{subscriber, in.store()}
}

// JSON is [Inbox.Target] for a handler of events that are decoded as by [consumer.JSON], anew for each try.
func JSON[Tx, T any](in *Inbox[Tx], handle func(ctx context.Context, tx Tx, event T) error) consumer.Subscriber {
	if handle == nil {
		return nil
	}
	subscriber := consumer.RecordFunc(func(ctx context.Context, _ *consumer.Record) error {
		return in.deliver(ctx, func(ctx context.Context, tx Tx) error {
			return consumer.JSON(func(ctx context.Context, event T) error { return handle(ctx, tx, event) }).OnEvent(ctx, "", nil, nil)
		})
	})
	return target{subscriber, in.store()}
}

func (in *Inbox[Tx]) deliver(ctx context.Context, handle func(context.Context, Tx) error) error {
	record := consumer.RecordFrom(ctx)
	if record == nil {
		return errors.New("the inbox's target needs the record in its context; in a test, use consumer.ContextWithRecord")
	}
	if record.Observed() {
		return fmt.Errorf("%w: the inbox drops duplicates, and observe mode must drop none; "+
			"leave out WithObserveMode, or observe with a target that is not an inbox", consumer.ErrFatal)
	}
	if !record.HasID() && !in.warnedOfNoID.Swap(true) {
		about(in.config.Logger.Warn(), record).Msg("a record has no ID, so the inbox cannot drop its copies; this is logged once")
	}
	if err := in.awaitAdmission(ctx, record); err != nil {
		return err
	}
	committed, err := in.doPatiently(ctx, record, handle)
	if err != nil {
		return err
	}
	if !committed {
		about(in.config.Logger.Debug(), record).Msg("dropped a duplicate")
	}
	record.Ack()
	return nil
}

// awaitAdmission waits out an outage, which is not the record's fault.
func (in *Inbox[Tx]) awaitAdmission(ctx context.Context, record *consumer.Record) error {
	waits := newOutageBackoff()
	for {
		err := in.admit(ctx, record)
		if err == nil || ctx.Err() != nil || errors.Is(err, consumer.ErrFatal) {
			return err
		}
		if !in.waitForDatabase(ctx, record, err, waits.NextBackOff()) {
			return explain(ctx, err)
		}
	}
}

// doPatiently goes on until the handler has had its turn and the outcome is known. No other failure is
// the record's fault, and a record that may have committed must not become a dead letter.
func (in *Inbox[Tx]) doPatiently(ctx context.Context, record *consumer.Record, handle func(context.Context, Tx) error) (bool, error) {
	id, mark := identify(record)
	c, err := in.newCall(id, handle)
	if err != nil {
		return false, err
	}
	c.mark = []byte(mark)
	waits := newOutageBackoff()
	for cuts := 0; ; {
		committed, err := c.run(ctx)
		handlerFailed := c.claimed && !c.inDoubt()
		switch {
		case err == nil, ctx.Err() != nil:
			return committed, err
		case lacksPreparedStatements(err), !c.claimed && isLasting(err):
			return false, in.fatal(err)
		case c.cutShort && cuts < mostCuts:
			cuts++
		case handlerFailed && !isDiskFull(err):
			return false, err
		}
		if !in.waitForDatabase(ctx, record, err, waits.NextBackOff()) {
			return false, explain(ctx, err)
		}
	}
}

func newOutageBackoff() backoff.BackOff { return newBackoff(100*time.Millisecond, 2*time.Second) }

// waitForDatabase returns false if ctx ended first.
func (in *Inbox[Tx]) waitForDatabase(ctx context.Context, record *consumer.Record, cause error, wait time.Duration) bool {
	about(in.config.Logger.Warn(), record).Err(cause).Msg("waiting for the database")
	return pause.For(ctx, wait)
}

// fatal returns an error that stops the consumer.
func (in *Inbox[Tx]) fatal(cause error) error {
	return fmt.Errorf("%w: the inbox %s: %w", consumer.ErrFatal, in.table, cause)
}

func about(line *zerolog.Event, record *consumer.Record) *zerolog.Event {
	topic, partition, offset := record.Position()
	return line.Str("id", record.ID()).Str("topic", topic).Int32("partition", partition).Int64("offset", offset)
}
