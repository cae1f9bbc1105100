//go:build cgo

package consumer_test

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"github.com/rs/zerolog"

	"github.com/seenlog/seenlog/consumer"
	"github.com/seenlog/seenlog/eventid"
	"github.com/seenlog/seenlog/eventid/registry"
	"github.com/seenlog/seenlog/internal/testing/expect"
	"github.com/seenlog/seenlog/internal/testing/recordtest"
	"github.com/seenlog/seenlog/internal/testing/schematest"
	"github.com/seenlog/seenlog/repository"
)

// inEachWay runs a test with and without concurrency, and with and without manual acks.
func inEachWay(t *testing.T, test func(b *bed, builder *consumer.Builder)) {
	t.Parallel()
	for _, concurrent := range []bool{false, true} {
		for _, mode := range []string{"after process", "manual"} {
			t.Run(fmt.Sprintf("%s, concurrent=%v", mode, concurrent), func(t *testing.T) {
				b := newBed(t, 1)
				builder := b.builder(func(_ context.Context, r *consumer.Record) error {
					go r.Ack()
					return nil
				}).WithCommitMode(commitModes[mode])
				if concurrent {
					builder.WithConcurrency(4)
				}
				test(b, builder)
			})
		}
	}
}

// sendPayloads sends events of one key, whose ID is their value's first letter.
func (b *bed) sendPayloads(values ...string) {
	records := make([]*kafka.Message, len(values))
	for i, value := range values {
		records[i] = recordtest.Event(0, value[:1])
		records[i].Key, records[i].Value = []byte("k"), []byte(value)
	}
	b.Write(source, records...)
}

func TestEachDropLeavesATrace(t *testing.T) {
	inEachWay(t, func(b *bed, builder *consumer.Builder) {
		b.sendPayloads("a", "a", "b", "c", "b")
		var log recordtest.Log
		b.start(builder.WithLogger(zerolog.New(&log)).WithOnDuplicate(func(r *consumer.Record) {
			topic, partition, offset := r.Position()
			fmt.Fprintln(&log, "told of", r.ID(), topic, partition, offset, r.Duplicate())
			r.Ack()
			panic("and that stops nothing")
		}))
		b.awaitCommit(0, 5)
		for text, want := range map[string]int{
			"told of": 2, "told of a source 0 1 true": 1, "told of b source 0 4 true": 1,
			`"topic":"source","partition":0,"offset":4,"id":"b","message":"dropped a duplicate"`: 1,
		} {
			if got := log.Count(text); got != want {
				b.Errorf("%d lines say %s, want %d", got, text, want)
			}
		}
	})
}

func TestTheSameIDWithAnotherPayloadIsDeadLettered(t *testing.T) {
	inEachWay(t, func(b *bed, builder *consumer.Builder) {
		b.sendPayloads("a1", "b1", "c1", "d1", "e1", "f1", "f2", "f1", "g1")
		c := b.start(builder.WithConflictCheck().WithDeadLetter(dead, 5))
		b.awaitCommit(0, 9)
		b.sendPayloads("a2", "a1", "h1")
		b.awaitCommit(0, 12)
		b.expectHandled("a1", "b1", "c1", "d1", "e1", "f1", "g1", "h1")
		var letters []string
		for _, letter := range b.Read(dead, 0) {
			if headers := fmt.Sprint(letter.Headers); !strings.Contains(headers, `seenlog.conflict="true"`) {
				b.Errorf("a letter has the headers %s", headers)
			}
			letters = append(letters, string(letter.Value))
		}
		if stats := c.Stats(); !slices.Equal(letters, []string{"f2", "a2"}) || stats.Conflicts != 2 || stats.Duplicates != 2 {
			b.Errorf("the dead letters are %q, and stats %+v", letters, stats)
		}
	})
}

func TestACopyInANewerSchemaIsNoConflict(t *testing.T) {
	t.Parallel()
	schemas := schematest.New(t)
	const order = `{"type":"record","name":"Order","fields":[{"name":"total","type":"long"}%s]}`
	first := schemas.Avro(source+"-value", 1, fmt.Sprintf(order, ""))
	second := schemas.Avro(source+"-value", 2, fmt.Sprintf(order, `,{"name":"note","type":["null","string"]}`))
	client, err := registry.New(registry.Config{URL: schemas.URL})
	expect.NoError(t, err)
	for name, id := range map[string]func(*kafka.Message) string{"header": nil, "function": func(*kafka.Message) string { return "a" }} {
		t.Run(name, func(t *testing.T) {
			b := newBed(t, 1)
			events := recordtest.Events(0, "a", "a", "a")
			events[0].Value = first(`{"total":1500000000}`)
			events[1].Value = second(`{"total":1500000000,"note":null}`)
			events[2].Value = second(`{"total":1600000000,"note":null}`)
			b.Write(source, events...)
			c := b.start(b.builder(nil).WithConflictCheck().WithIDFunc(id).WithIDRule(eventid.Rule{Registry: client}))
			b.expectEnd(c, repository.ErrConflict, "offset 2")
		})
	}
}

// The first release stored the digest of the value's bytes, whatever a header said of its schema.
func TestWithoutARegistryTheDigestIsThatOfTheBytes(t *testing.T) {
	b := newBed(t, 1)
	event := recordtest.Event(0, "a")
	event.Value = []byte("at 09:00:00")
	event.Headers = append(event.Headers, header("__value_schema_id", "\x00\x00\x00\x00\x01"))
	sum := sha256.Sum256(event.Value)
	_, err := b.repo.DoBatch(t.Context(), []string{"a"}, func(_ context.Context, _ []int, done func(int)) error {
		done(0)
		return nil
	}, repository.WithDigests([]repository.Digest{repository.Digest(sum[:16])}, nil))
	expect.NoError(t, err)
	b.Write(source, event, recordtest.Event(0, "a"))
	b.expectEnd(b.start(b.builder(nil).WithConflictCheck()), repository.ErrConflict, "offset 1")
}

func (b *bed) expectEnd(c *consumer.Consumer, cause error, parts ...string) {
	b.Helper()
	b.awaitClosed("the end", c.Done())
	if !errors.Is(c.Wait(), cause) {
		b.Fatalf("it ended with: %v", c.Wait())
	}
	expectFaults(b.T, c.Wait(), parts...)
}

func TestWithoutADeadLetterTopicAConflictIsNeverCommittedPast(t *testing.T) {
	inEachWay(t, func(b *bed, builder *consumer.Builder) {
		b.sendPayloads("a1@noon", "a1@night", "a2@night", "b1")
		builder.WithConflictCheck().
			WithPayloadFunc(func(m *kafka.Message) []byte { payload, _, _ := bytes.Cut(m.Value, []byte("@")); return payload })
		b.expectEnd(b.start(builder), repository.ErrConflict, "offset 2", "another payload", "dead-letter topic")
		if at := b.Committed(group, source, 0); at > 2 || slices.Contains(b.handled(), "a2@night") {
			b.Errorf("offset %d is committed, and %q handled", at, b.handled())
		}
	})
}

func TestAKeyAloneStopsAtAnUpdateOrATombstone(t *testing.T) {
	byKey := eventid.Rule{Parts: []eventid.Part{eventid.FromKey()}}
	inEachWay(t, func(b *bed, builder *consumer.Builder) {
		b.sendPayloads("a at 09:00:00", "a at 09:00:00", "a at 10:30:00")
		b.expectEnd(b.start(builder.WithIDRule(byKey)), repository.ErrConflict, "offset 2", "FirstPerKey")
		_, err := b.repo.Add(b.Context(), "stored without a digest")
		expect.NoError(b, err)
		b.Write(source, &kafka.Message{Key: []byte("stored without a digest")})
		b.start(builder.WithDeadLetter(dead, 1))
		b.awaitCommit(0, 4)
		b.expectHandled("a at 09:00:00")
		if letters := b.Read(dead, 0); len(letters) != 2 {
			b.Errorf("the dead letters are %v", letters)
		}
	})
}

func TestAWrapperThatHidesPayloadsStopsTheConsumer(t *testing.T) {
	b := newBed(t, 1)
	b.sendPayloads("a1", "a2", "a3")
	c := b.start(b.builder(nil).WithConflictCheck().WithRepository(intercepted{b.repo,
		func(_ context.Context, ids []string, work work) ([]repository.Outcome, error) {
			return b.repo.DoBatch(t.Context(), ids, work)
		}}))
	b.awaitClosed("the end", c.Done())
	expectFaults(t, c.Wait(), "payloads are not compared")
	b.expectCommit(0, 1)
}

func TestARedrivenRecordWithoutAnIDKeepsItsFirstPlace(t *testing.T) {
	b := newBed(t, 1)
	redriven := func(value, origin string) *kafka.Message {
		return &kafka.Message{Value: []byte(value), Headers: []kafka.Header{header("seenlog.origin", origin)}}
	}
	b.Write(source, redriven("a", "source:0:9"), redriven("b", "source:0:9"), redriven("c", "other:0:9"), redriven("d", "other:0:9"))
	b.start(b.builder(func(_ context.Context, r *consumer.Record) error {
		if r.HasID() {
			t.Errorf("%s passes for the record's own ID", r.ID())
		}
		return nil
	}))
	b.awaitCommit(0, 4)
	b.expectHandled("a", "c", "d")
}

// The copy's ID is stored already, so its batch and the background check both come to finish it.
func TestADropIsNotCommittedBeforeItIsToldOf(t *testing.T) {
	b := newBed(t, 2)
	_, err := b.repo.Add(t.Context(), "old")
	expect.NoError(t, err)
	b.send(0, "a", "old", "b") // the first batch has one record
	told := newGate("old")
	defer told.open()
	c := b.start(b.builder(func(_ context.Context, r *consumer.Record) error {
		if r.ID() == "b" {
			<-told.reached
		}
		return nil
	}).WithOnDuplicate(func(r *consumer.Record) { _ = told.hold(t.Context(), r) })) // it ends when the gate opens
	b.awaitHandled(2)
	b.send(1, "other")
	b.awaitCommit(1, 1)
	if got := b.Committed(group, source, 0); got > 1 {
		t.Errorf("offset %d is committed during the call", got)
	}
	told.open()
	b.awaitCommit(0, 3)
	if dropped := c.Stats().Duplicates; dropped != 1 {
		t.Errorf("%d drops are counted", dropped)
	}
}
