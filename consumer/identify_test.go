//go:build cgo

package consumer_test

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"github.com/rs/zerolog"

	"github.com/seenlog/seenlog/consumer"
	"github.com/seenlog/seenlog/eventid"
	"github.com/seenlog/seenlog/headers"
	"github.com/seenlog/seenlog/internal/delivery"
	"github.com/seenlog/seenlog/internal/testing/expect"
	"github.com/seenlog/seenlog/internal/testing/recordtest"
)

func TestBinaryCountersAreEachHandledOnce(t *testing.T) {
	b := newBed(t, 1)
	values := recordtest.IDs("e", 4000)
	for range 2 {
		events := recordtest.Events(0, values...)
		for i, event := range events { // from 0, and where they look like text
			event.Headers[0].Value = binary.BigEndian.AppendUint32(nil, uint32(i/2000*0x6b354000+i%2000))
		}
		b.Write(source, events...)
	}
	b.start(b.builder(nil))
	b.awaitCommit(0, int64(2*len(values)))
	b.expectHandled(values...)
}

func TestPlaceholdersAreHandledAndAConstantIDIsToldOf(t *testing.T) {
	b := newBed(t, 1)
	events := recordtest.Events(0, recordtest.IDs("e", 20)...)
	for i, event := range events {
		event.Headers[0].Value = []byte([]string{"00000000-0000-0000-0000-000000000000", "null", "undefined", "constant"}[i%4])
	}
	b.Write(source, events...)
	var log recordtest.Log
	b.start(b.builder(nil).WithLogger(zerolog.New(&log)))
	b.awaitCommit(0, 20)
	if len(b.handled()) != 16 || log.Count("is a placeholder") != 1 || log.Count("share one ID") != 1 {
		t.Errorf("handled %q, and said\n%s", b.handled(), &log)
	}
}

func TestAnIDThatNoRecordHasStopsTheConsumerUntilOneHasIt(t *testing.T) {
	b := newBed(t, 2)
	b.send(0, recordtest.IDs("e", 100)...)
	builder := b.builder(nil).WithIDRule(eventid.DebeziumOutbox())
	b.expectEnd(b.start(builder), consumer.ErrNoID, `no header "id"; found "event_id"`)
	b.expectHandled()
	b.expectCommit(0, 0)

	b.Write(source, &kafka.Message{TopicPartition: kafka.TopicPartition{Partition: 1}, Headers: []kafka.Header{header("id", "1")}})
	b.Commit(group, source, 1, 1, "")
	b.start(builder)
	b.awaitCommit(0, 100)
}

func TestAPlaceIsToldFromThatOfAnotherLeader(t *testing.T) {
	b := newBed(t, 1)
	b.sendWithoutIDs("a", "b")
	b.cluster.ShufflePartitionLeaders()
	b.sendWithoutIDs("c")
	var places []string
	first := b.start(b.plain(func(_ context.Context, r *consumer.Record) error {
		places = append(places, r.ID())
		return nil
	}).WithGroupID("another"))
	b.awaitHandled(3)
	expect.NoError(t, first.Stop())
	withoutEpoch, _ := strings.CutSuffix(places[0], "#0")
	lost, elected := strings.CutSuffix(places[2], "#1")
	if withoutEpoch == places[0] || !elected {
		t.Fatalf("the places are %q", places)
	}

	// An earlier release handled a. The first leader had another record where c is.
	for _, id := range []string{withoutEpoch, lost + "#0"} {
		_, err := b.repo.Add(t.Context(), id)
		expect.NoError(t, err)
	}
	for _, origin := range places {
		b.Write(source, &kafka.Message{Value: []byte("redriven"), Headers: []kafka.Header{header("seenlog.origin", origin)}})
	}
	b.start(b.builder(nil))
	b.awaitCommit(0, 6)
	b.expectHandled("a", "b", "c", "b", "c")
}

func mistyped(value string) *kafka.Message {
	return &kafka.Message{Value: []byte(value), Headers: []kafka.Header{header("eventId", value)}}
}

// storingTarget keeps IDs itself, as an inbox does.
type storingTarget struct{ consumer.RecordFunc }

func (storingTarget) IDStore() (delivery.Store, bool) {
	return delivery.Store{Announce: func(context.Context, string, bool) ([]string, error) { return nil, nil }}, true
}

func TestAMisspeltDefaultHeaderStopsAConsumerThatDeduplicates(t *testing.T) {
	b := newBed(t, 1)
	b.Write(source, mistyped("a"), mistyped("a"))
	b.expectEnd(b.start(b.builder(nil)), consumer.ErrNoID, `perhaps "eventId"`)
	inbox := storingTarget{func(context.Context, *consumer.Record) error { return nil }}
	b.expectEnd(b.start(b.plain(nil).WithTarget(inbox)), consumer.ErrNoID, `perhaps "eventId"`)
	b.expectHandled()
	b.start(b.plain(nil))
	b.awaitCommit(0, 2)
	b.expectHandled("a", "a")
}

func TestRecordsWithoutAnIDAreCountedAndWarnedOfOnce(t *testing.T) {
	for name, id := range map[string]func(*kafka.Message) string{"header": nil, "function": func(*kafka.Message) string { return "" }} {
		t.Run(name, func(t *testing.T) {
			b := newBed(t, 1)
			b.Write(source, mistyped("a"), mistyped("a"), mistyped("b"))
			var log recordtest.Log
			c := b.start(b.builder(nil).WithIDRule(eventid.Rule{Optional: true}).WithIDFunc(id).WithLogger(zerolog.New(&log)))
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
			expect.NoError(t, c.Stop())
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
