//go:build cgo

package consumer_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rs/zerolog"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/seenlog/seenlog/consumer"
	"github.com/seenlog/seenlog/internal/testing/expect"
	"github.com/seenlog/seenlog/internal/testing/recordtest"
	"github.com/seenlog/seenlog/repository"
)

var errBroken = errors.New("broken")

func TestNoCommitPassesAFailingRecord(t *testing.T) {
	modes := []consumer.CommitMode{consumer.CommitAfterProcess, consumer.CommitPeriodic, consumer.CommitManual}
	for i, fault := range []string{"error", "panic", "error in manual mode", "decoder"} {
		t.Run(fault, func(t *testing.T) {
			b := newBed(t, 1)
			b.send(0, "a", "bad", "c")
			var cured atomic.Bool
			c := b.start(b.builder(func(_ context.Context, r *consumer.Record) error {
				switch {
				case r.ID() != "bad" || cured.Load():
					r.Ack()
					return nil
				case fault == "panic":
					panic(errBroken)
				}
				return errBroken
			}).WithDecoder(func(_ string, value []byte) (any, error) {
				if fault == "decoder" && string(value) == "bad" && !cured.Load() {
					return nil, errBroken
				}
				return value, nil
			}).WithCommitMode(modes[i%3]).WithCommitInterval(5 * time.Millisecond))
			b.await("many tries", func() bool { return c.Stats().Failures >= 10 })
			b.awaitCommit(0, 1)
			b.expectHandled("a")
			b.expectStored("bad", false)
			cured.Store(true)
			b.awaitCommit(0, 3)
			b.expectHandled("a", "bad", "c")
		})
	}
}

func TestNoLeaseIsHeldDuringABackoff(t *testing.T) {
	b := newBed(t, 1)
	ids := recordtest.IDs("e", 20)
	b.send(0, ids...)
	c := b.start(b.builder(failOn("e6")).WithRetryBackoff(time.Hour, time.Hour))
	b.await("the backoff", func() bool { return c.Stats().Retrying == 1 })
	for _, id := range ids[6:] {
		if ran, err := b.repo.Do(t.Context(), id, func(context.Context) error { return nil }); !ran || err != nil {
			t.Fatalf("Do(%s) = %v, %v", id, ran, err)
		}
	}
	expect.NoError(t, c.Stop())
	b.expectCommit(0, 6)
}

func failOn(id string) handler {
	return func(_ context.Context, r *consumer.Record) error {
		if r.ID() == id {
			return errBroken
		}
		return nil
	}
}

func TestADeadLetterIsCompleteAndItsIDCanBeSentAgain(t *testing.T) {
	b := newBed(t, 1)
	bad := recordtest.Event(0, "A")
	bad.Key, bad.Headers = []byte("key"), append(bad.Headers, header("x", "1"), header("x", "2"))
	bad.Timestamp = time.UnixMilli(1_700_000_000_123)
	b.Write(source, recordtest.Event(0, "first"), bad, recordtest.Event(0, "last"))
	refusal := b.cluster.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Topic: dead, Err: kerr.InvalidRecord, Count: -1})
	c := b.start(b.builder(func(_ context.Context, r *consumer.Record) error {
		if r.Message().Key != nil {
			return errBroken
		}
		return nil
	}).WithDeadLetter(dead, 3))

	b.await("the dead letter to be refused", func() bool { return refusal.Hits() >= 3 })
	b.awaitCommit(0, 1)
	b.expectHandled("first")
	refusal.Remove()
	b.awaitCommit(0, 3)
	b.expectStored("A", false)

	letters := b.Read(dead, 0)
	if len(letters) != 1 {
		t.Fatalf("%d dead letters, want 1", len(letters))
	}
	got := fmt.Sprintf("%s %s %v", letters[0].Key, letters[0].Value, letters[0].Headers)
	if want := `key A [event_id="A" x="1" x="2" seenlog.error="broken" seenlog.topic="source" seenlog.partition="0" ` +
		`seenlog.offset="1" seenlog.group="group" seenlog.id="A" seenlog.tries="3" seenlog.timestamp="1700000000123"]`; got != want {
		t.Errorf("the dead letter is\n%s, want\n%s", got, want)
	}

	b.send(0, "A")
	b.awaitCommit(0, 4)
	b.expectHandled("first", "last", "A")
	if stats := c.Stats(); stats.Failures != 3 || stats.DeadLettered != 1 || stats.Duplicates != 0 {
		t.Errorf("stats are %+v", stats)
	}
}

func TestTheConsumerWaitsForItsRepository(t *testing.T) {
	b := newBed(t, 1)
	b.send(0, "a", "b")
	var refused atomic.Int64
	c := b.start(b.builder(nil).WithDeadLetter(dead, 1).WithRepository(intercepted{b.repo,
		func(ctx context.Context, ids []string, work work) ([]repository.Outcome, error) {
			if refused.Add(1) <= 3 {
				return make([]repository.Outcome, len(ids)), context.DeadlineExceeded
			}
			return b.repo.DoBatch(ctx, ids, work)
		}}))
	b.awaitCommit(0, 2)
	b.expectHandled("a", "b")
	if stats := c.Stats(); stats.Failures != 0 {
		t.Errorf("an outage counted against the record: %+v", stats)
	}
}

func TestARepositoryMayReturnAnErrorWithoutOutcomes(t *testing.T) {
	b := newBed(t, 1)
	b.send(0, "a", "b")
	var calls atomic.Int64
	b.start(b.builder(nil).WithRepository(intercepted{b.repo,
		func(ctx context.Context, ids []string, work work) ([]repository.Outcome, error) {
			if calls.Add(1) == 1 {
				return nil, errBroken
			}
			outcomes, err := b.repo.DoBatch(ctx, ids, work)
			if err != nil {
				return nil, fmt.Errorf("wrapped: %w", err)
			}
			return outcomes, nil
		}}))
	b.awaitCommit(0, 2)
	b.expectHandled("a", "b")
}

func TestAStateTopicThatRefusesWritesMidWorkDelaysOnly(t *testing.T) {
	b := newBed(t, 1)
	var repo *repository.Repository
	b.await("the repository to open within the short timeout that the outage needs", func() bool {
		var err error
		repo, err = repository.Open(t.Context(), repository.Config{Brokers: b.cluster.ListenAddrs(), Topic: "state", Timeout: time.Second})
		return err == nil
	})
	t.Cleanup(func() { repo.Close() })
	b.send(0, "a", "b", "c")
	g := newGate("a")
	c := b.start(b.builder(g.hold).WithRepository(repo).WithDeadLetter(dead, 1))
	b.awaitClosed("the target", g.reached)
	outage := b.cluster.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Topic: "state", Err: kerr.NotEnoughReplicas, Count: -1})
	g.open()
	b.await("the consumer to wait", func() bool { return c.Stats().Retrying == 1 })
	b.expectCommit(0, 0)
	outage.Remove()
	b.awaitCommit(0, 3)
	b.expectHandled("a", "b", "c")
}

// losingAdds drops the add of one ID for as long as lose says so.
func losingAdds(repo *repository.Repository, id string, lose func() bool) intercepted {
	return intercepted{repo, func(ctx context.Context, ids []string, work work) ([]repository.Outcome, error) {
		lost := -1
		outcomes, err := repo.DoBatch(ctx, ids, func(ctx context.Context, held []int, done func(int)) error {
			return work(ctx, held, func(i int) {
				if ids[i] == id && lose() {
					lost = i
					return
				}
				done(i)
			})
		})
		if lost >= 0 {
			outcomes[lost], err = repository.Unstored, errors.Join(err, repository.ErrUnknownOutcome)
		}
		return outcomes, err
	}}
}

func TestWorkWhoseIDIsNotStoredIsNeitherCommittedNorRepeated(t *testing.T) {
	for _, stopping := range []bool{false, true} {
		t.Run(fmt.Sprint("stopping=", stopping), func(t *testing.T) {
			b := newBed(t, 1)
			b.send(0, "a", "b", "c")
			var losses atomic.Int64
			var cured atomic.Bool
			c := b.start(b.builder(nil).WithRepository(losingAdds(b.repo, "b", func() bool {
				losses.Add(1)
				return !cured.Load()
			})))
			b.await("several tries to store it", func() bool { return losses.Load() >= 3 })
			b.awaitCommit(0, 1)
			if stopping {
				go func() { _ = c.Stop() }() // the cleanup waits for it
				b.await("the stop", func() bool { return c.Stats().State == consumer.StateStopping })
			}
			cured.Store(true)
			b.awaitCommit(0, 3)
			b.expectHandled("a", "b", "c")
			b.expectStored("b", true)
		})
	}
}

// The repository goes on storing an add that it reported as Unstored, and then calls the ID a duplicate.
func TestWorkWhoseIDIsStoredLateIsNoDuplicate(t *testing.T) {
	for _, observe := range []bool{false, true} {
		t.Run(fmt.Sprint("observe=", observe), func(t *testing.T) {
			b := newBed(t, 1)
			b.send(0, "a", "b", "c")
			builder := b.builder(nil).WithRepository(intercepted{b.repo,
				func(ctx context.Context, ids []string, work work) ([]repository.Outcome, error) {
					outcomes, err := b.repo.DoBatch(ctx, ids, work)
					if i := slices.Index(ids, "b"); i >= 0 && outcomes[i] == repository.Done {
						outcomes[i], err = repository.Unstored, repository.ErrUnknownOutcome
					}
					return outcomes, err
				}})
			if observe {
				builder.WithObserveMode()
			}
			c := b.start(builder)
			b.awaitCommit(0, 3)
			b.expectHandled("a", "b", "c")
			if stats := c.Stats(); stats.Duplicates != 0 {
				t.Errorf("stats are %+v", stats)
			}
		})
	}
}

func TestARivalsLeaseHoldsThePartitionUntilItEnds(t *testing.T) {
	for _, outcome := range []error{nil, errBroken} {
		t.Run(fmt.Sprint(outcome), func(t *testing.T) {
			b := newBed(t, 1)
			holding, end := make(chan struct{}), make(chan error, 1)
			go func() {
				_, _ = b.repo.Do(t.Context(), "e7", func(context.Context) error { close(holding); return <-end }) // the test picks the result
			}()
			b.awaitClosed("the rival", holding)
			ids := recordtest.IDs("e", 10)
			b.send(0, ids...)
			c := b.start(b.builder(nil))
			b.awaitCommit(0, 7)
			expect.NoError(t, c.Stop()) // does not wait for the rival
			b.expectHandled(ids[:7]...)

			b.awaitAssignment(b.start(b.builder(nil)))
			end <- outcome
			b.awaitCommit(0, 10)
			if outcome == nil {
				ids = slices.Delete(ids, 7, 8)
			}
			b.expectHandled(ids...)
		})
	}
}

func TestALostLeaseCancelsTheTargetAndCostsNoTry(t *testing.T) {
	b := newBed(t, 1)
	b.send(0, "a")
	var tries atomic.Int64
	loseLease := make(chan func(error), 2)
	b.start(b.builder(func(ctx context.Context, _ *consumer.Record) error {
		if tries.Add(1) > 1 {
			return nil
		}
		(<-loseLease)(repository.ErrLeaseLost)
		if cause := context.Cause(ctx); !errors.Is(cause, repository.ErrLeaseLost) {
			t.Errorf("the context's cause is %v", cause)
		}
		return ctx.Err()
	}).WithDeadLetter(dead, 1).WithRepository(intercepted{b.repo,
		func(ctx context.Context, ids []string, work work) ([]repository.Outcome, error) {
			return b.repo.DoBatch(ctx, ids, func(ctx context.Context, held []int, done func(int)) error {
				ctx, cancel := context.WithCancelCause(ctx)
				defer cancel(nil)
				loseLease <- cancel
				return work(ctx, held, done)
			})
		}}))
	b.awaitCommit(0, 1)
	b.expectHandled("a")
}

func TestACommitThatFailsIsMadeAgain(t *testing.T) {
	b := newBed(t, 1)
	b.send(0, "a")
	b.cluster.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.OffsetCommit}, Err: kerr.OffsetMetadataTooLarge, Count: 2})
	c := b.start(b.builder(nil))
	b.awaitCommit(0, 1)
	if stats := c.Stats(); stats.CommitFailures != 2 {
		t.Errorf("stats are %+v", stats)
	}
}

func TestFatalErrorsEndTheConsumer(t *testing.T) {
	refuse := func(key kmsg.Key, err *kerr.Error) func(*bed) {
		return func(b *bed) { b.cluster.Fault(kfake.Fault{Keys: []kmsg.Key{key}, Err: err, Count: -1}) }
	}
	for want, arrange := range map[string]func(*bed){
		"closed":                     func(b *bed) { b.repo.Close() },
		"Topic authorization failed": refuse(kmsg.Fetch, kerr.TopicAuthorizationFailed),
		"Group authorization failed": refuse(kmsg.JoinGroup, kerr.GroupAuthorizationFailed),
		"without returning":          func(*bed) {},
	} {
		t.Run(want, func(t *testing.T) {
			b := newBed(t, 1)
			b.send(0, "a")
			arrange(b)
			c := b.start(b.builder(func(context.Context, *consumer.Record) error {
				runtime.Goexit()
				return nil
			}))
			b.awaitClosed("the end", c.Done())
			expectFaults(t, c.Wait(), want)
			expectFaults(t, c.Stop(), want)
			if state := c.Stats().State; state != consumer.StateFailed {
				t.Errorf("the state is %s", state)
			}
			b.expectCommit(0, 0)
		})
	}
}

// silentAnnouncer never answers an announcement.
type silentAnnouncer struct{ consumer.Repository }

func (silentAnnouncer) Announce(ctx context.Context, _ repository.Group) ([]string, error) {
	<-ctx.Done()
	return nil, ctx.Err()
}

func TestAConsumerThatAwaitsItsAdmissionCanBeStopped(t *testing.T) {
	b := newBed(t, 1)
	b.send(0, "a")
	c := b.start(b.builder(nil).WithRepository(silentAnnouncer{b.repo}))
	expect.NoError(t, c.Stop())
	b.expectHandled()
}

func TestADeadLetterThatTimesOutIsSentAgainWithoutABackoff(t *testing.T) {
	b := newBed(t, 1)
	b.send(0, "bad", "next")
	outage := b.cluster.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Topic: dead, Err: kerr.NotEnoughReplicas, Count: -1})
	var log recordtest.Log
	b.start(b.builder(failOn("bad")).WithDeadLetter(dead, 1).WithRetryBackoff(time.Hour, time.Hour).
		WithBaseConfig(b.librdkafkaConfig("message.timeout.ms", 200)).WithLogger(zerolog.New(&log)))
	b.await("the letter to time out", func() bool { return log.Count("waits for its dead-letter topic") > 0 })
	outage.Remove()
	b.awaitCommit(0, 2)
	b.expectHandled("next")
}
