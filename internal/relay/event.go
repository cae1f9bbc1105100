package relay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/seenlog/seenlog/eventid"
	"github.com/seenlog/seenlog/internal/deadletter"
	"github.com/seenlog/seenlog/internal/identify"
	"github.com/seenlog/seenlog/internal/kafka"
	"github.com/seenlog/seenlog/internal/record"
	"github.com/seenlog/seenlog/internal/relay/rules"
)

// event is a record that was read, and what is known of it.
type event struct {
	*kgo.Record
	offset  int64 // where it was read; writing overwrites the record's
	id      record.Fingerprint
	run     uint32
	digest  uint32
	kind    kind
	checked bool // an operator has skipped it
}

type kind uint8

const (
	identified kind = iota // to the target, if its claim wins
	withoutID              // to the target
	deadLetter
)

var errSkipping = restartError{errors.New("going past the offsets that the group was set to skip")}

// identify fills a chunk's events, up to a record that ends the session.
func (s *session) identify(ctx context.Context, c *chunk) error {
	c.events = make([]event, 0, len(c.records))
	var headers identify.Headers[kgo.RecordHeader]
	for _, read := range c.records {
		treatment, run := rules.Treat(&c.stream.Stream, read.Offset)
		if treatment == rules.Skipped {
			c.next = record.Position{Next: c.stream.SkipTo, Epoch: rules.None}
			return errSkipping
		}
		next := record.Position{Next: read.Offset + 1, Epoch: read.LeaderEpoch}
		if !read.Attrs.IsControl() {
			e := event{Record: read, offset: read.Offset, run: run, checked: treatment == rules.Checked}
			if err := s.readID(ctx, c.stream, &e, &headers); err != nil {
				return recordError{fmt.Errorf("%v offset %d: %w", c.stream.Place, e.offset, err), c.stream.index, e.offset}
			}
			if e.kind == identified || !e.checked {
				c.events = append(c.events, e)
			}
		}
		c.next = next
	}
	c.records = nil
	return nil
}

func (s *session) readID(ctx context.Context, stream *stream, e *event, room *identify.Headers[kgo.RecordHeader]) error {
	if stream.identifier == nil {
		return unroute(e)
	}
	verdict, err := stream.identifier.Identify(ctx, e.offset, recordOf(e.Record, room))
	switch {
	case errors.Is(err, identify.ErrNoID):
		return finalError{err}
	case err != nil:
		return err
	case verdict.Refusal != nil && (s.cfg.DeadLetter != "" || e.checked):
		e.kind = deadLetter
		s.setAside(e.Record, s.layout.deadLetters, verdict.Refusal.Error())
	case verdict.Refusal != nil:
		return finalError{verdict.Refusal}
	case verdict.ID == "":
		e.kind = withoutID
	default:
		e.id = record.FingerprintOf(verdict.ID)
		if s.keyOnly {
			e.digest = record.ClaimDigest(stream.identifier.Payload(e.Value))
		}
	}
	return nil
}

// setAside addresses a record of a source to another topic, with the headers that a consumer's dead letters have.
// Like those, it keeps fewer of them, and then none, if it would be too large.
func (s *session) setAside(r *kgo.Record, topic topicLayout, why string) {
	forms := deadletter.Forms(r.Headers, deadletter.Failure{
		Source: deadletter.Position{Topic: r.Topic, Partition: r.Partition, Offset: r.Offset}, Timestamp: r.Timestamp, Group: s.cfg.Group, Error: why,
	})
	for _, headers := range forms {
		r.Headers = headers
		if sizeOf(r) <= cmp.Or(topic.maxBytes, usualBatchBytes) {
			break
		}
	}
	r.Topic, r.Partition, r.Timestamp = topic.name, r.Partition%max(topic.partitions, 1), time.Time{}
}

// recordOf keeps the headers in room, until its next use.
func recordOf(r *kgo.Record, room *identify.Headers[kgo.RecordHeader]) eventid.Record {
	return eventid.Record{Key: r.Key, Value: r.Value, Headers: room.Of(r.Headers), Timestamp: r.Timestamp, Topic: r.Topic}
}

// sourceLog reads a source beside a session's reader.
type sourceLog struct {
	*session
	topic string
}

func (l sourceLog) Latest(ctx context.Context, offsets int64, visit identify.Visit) error {
	count := l.layout.sources[l.topic].partitions
	return l.read(ctx, kafka.Partitions(count), visit, func(holds kafka.Span) (from, to int64) {
		return holds.End - max(offsets/int64(count), 1), holds.End
	})
}

func (l sourceLog) Between(ctx context.Context, partition int32, from, to int64, visit identify.Visit) error {
	return l.read(ctx, []int32{partition}, visit, func(kafka.Span) (int64, int64) { return from, to })
}

func (l sourceLog) read(ctx context.Context, partitions []int32, visit identify.Visit, wanted func(holds kafka.Span) (from, to int64)) error {
	spans, err := l.spans(ctx, l.topic, partitions, kafka.ReadCommitted)
	if err != nil {
		return err
	}
	for partition, holds := range spans {
		from, to := wanted(holds)
		spans[partition] = kafka.Span{Start: max(from, holds.Start), End: min(to, holds.End)}
	}
	var headers identify.Headers[kgo.RecordHeader]
	return l.scan(ctx, l.topic, spans, func(r *kgo.Record) error {
		if !visit(recordOf(r, &headers)) {
			return errEnough
		}
		return nil
	}, kgo.FetchMaxBytes(l.fetches.fetchBytes()))
}
