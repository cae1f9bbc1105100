//go:build cgo

package consumer_test

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"testing"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"github.com/rs/zerolog"

	"github.com/seenlog/seenlog/consumer"
	"github.com/seenlog/seenlog/eventid"
	"github.com/seenlog/seenlog/headers"
	"github.com/seenlog/seenlog/internal/testing/recordtest"
)

func TestBinaryCountersAreEachHandledOnce(t *testing.T) {
	for copies, rule := range map[int]eventid.Rule{1: {}, 2: {Exact: true}} {
		t.Run(fmt.Sprint("exact=", rule.Exact), func(t *testing.T) {
			b := newBed(t, 1)
			values := recordtest.IDs("e", 20_000)
			for range copies {
				events := recordtest.Events(0, values...)
				for i, event := range events {
					event.Headers[0].Value = binary.BigEndian.AppendUint64(nil, uint64(i+1))
				}
				b.Write(source, events...)
			}
			b.start(b.builder(nil).WithIDRule(rule))
			b.awaitCommit(0, int64(copies*len(values)))
			b.expectHandled(values...)
		})
	}
}

func mistyped(value string) *kafka.Message {
	return &kafka.Message{Value: []byte(value), Headers: []kafka.Header{header("eventId", value)}}
}

func TestRecordsWithoutAnIDAreCountedAndWarnedOfOnce(t *testing.T) {
	for name, id := range map[string]func(*kafka.Message) string{"header": nil, "function": func(*kafka.Message) string { return "" }} {
		t.Run(name, func(t *testing.T) {
			b := newBed(t, 1)
			b.Write(source, mistyped("a"), mistyped("a"), mistyped("b"))
			var log recordtest.Log
			c := b.start(b.builder(nil).WithIDFunc(id).WithLogger(zerolog.New(&log)))
			b.awaitCommit(0, 3)
			b.expectHandled("a", "a", "b")
			if counted, warned := c.Stats().WithoutID, log.Count(`\"eventId\"`); counted != 3 || warned != 1 {
				t.Errorf("counted %d, and named the header %d times", counted, warned)
			}
		})
	}
}

func TestARecordWithoutARequiredID(t *testing.T) {
	for _, mode := range []consumer.CommitMode{consumer.CommitAfterProcess, consumer.CommitPeriodic, consumer.CommitManual} {
		t.Run(fmt.Sprint(mode), func(t *testing.T) {
			b := newBed(t, 1)
			b.Write(source, recordtest.Event(0, "a"), recordtest.Event(0, "b"), mistyped("c"), recordtest.Event(0, "d"))
			strict := func() *consumer.Builder {
				return b.builder(func(_ context.Context, r *consumer.Record) error {
					r.Ack()
					return nil
				}).WithRequiredID().WithCommitMode(mode)
			}
			stopped := b.start(strict())
			b.awaitClosed("the end", stopped.Done())
			if !errors.Is(stopped.Wait(), consumer.ErrNoID) {
				t.Errorf("it ended with: %v", stopped.Wait())
			}
			expectFaults(t, stopped.Wait(), "source partition 0 offset 2", `no header "event_id"; found "eventId"`)
			b.expectHandled("a", "b")
			b.expectCommit(0, 2)

			c := b.start(strict().WithDeadLetter(dead, 100))
			b.awaitHandled(3)
			must(t, c.Stop())
			b.expectHandled("a", "b", "d")
			b.expectCommit(0, 4)
			letters := b.Read(dead, 0)
			if stats := c.Stats(); len(letters) != 1 || stats.WithoutID != 1 || stats.Failures != 0 {
				t.Fatalf("%d dead letters, and stats are %+v", len(letters), stats)
			}
			if cause, _ := headers.Last(letters[0].Headers, "seenlog.error"); string(cause) != `the record has no ID: no header "event_id"; found "eventId"` {
				t.Errorf("the dead letter says: %s", cause)
			}
		})
	}
}
