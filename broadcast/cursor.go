package broadcast

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/seenlog/seenlog/internal/record"
)

const (
	// pollTimeout is how soon a reader notices that its context has ended.
	pollTimeout = 50 * time.Millisecond
	// maxPolled bounds the records, and maxPolledIDs roughly the IDs, that are
	// handed on together, and so how long the receiver holds its lock.
	maxPolled    = 256
	maxPolledIDs = 4096
)

// cursor turns the consumer's events into records, with a Gap wherever offsets
// are missing.
type cursor struct {
	topic   *Topic
	next    []int64 // by partition, the first offset not yet polled
	records []Record
	movedAt time.Time
}

// poll returns the records that are ready, waiting briefly for the first. They
// are valid until the next call.
func (c *cursor) poll(ctx context.Context) ([]Record, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	clear(c.records)
	c.records = c.records[:0]
	wait, ids := int(pollTimeout.Milliseconds()), 0
	for ; len(c.records) < maxPolled && ids < maxPolledIDs; wait = 0 {
		event := c.topic.consumer.Poll(wait)
		if event == nil {
			break
		}
		if err := c.take(event); err != nil {
			return nil, err
		}
		if n := len(c.records); n > 0 {
			ids += len(c.records[n-1].IDs)
		}
	}
	if len(c.records) > 0 {
		c.movedAt = time.Now()
	}
	return c.records, nil
}

func (c *cursor) take(event kafka.Event) error {
	switch event := event.(type) {
	case *kafka.Message:
		if err := event.TopicPartition.Error; err != nil {
			return c.topic.breakOff(err)
		}
		return c.takeRecord(decode(event))
	case kafka.PartitionEOF:
		// A tail of transaction markers or of compacted records shows only here.
		c.skipTo(event.Partition, int64(event.Offset))
	case kafka.Error:
		return c.takeError(event)
	}
	return nil
}

func decode(event *kafka.Message) Record {
	at := event.TopicPartition
	m := record.Message{Partition: at.Partition, Offset: int64(at.Offset), Time: event.Timestamp, Key: event.Key, Value: event.Value}
	for _, header := range event.Headers {
		m.SetHeader(header.Key, header.Value)
	}
	return record.Decode(&m)
}

func (c *cursor) takeRecord(r Record) error {
	switch {
	case r.Offset < c.next[r.Partition]:
		return c.topic.breakOff(fmt.Errorf("partition %d went back from offset %d to %d", r.Partition, c.next[r.Partition], r.Offset))
	case r.Err != nil && errors.Is(r.Err, ErrNewerFormat):
		return fmt.Errorf("topic %q, partition %d, offset %d: %w", c.topic.Name(), r.Partition, r.Offset, r.Err)
	}
	c.skipTo(r.Partition, r.Offset)
	c.records = append(c.records, r)
	c.next[r.Partition]++
	return nil
}

func (c *cursor) skipTo(partition int32, offset int64) {
	if offset > c.next[partition] {
		c.records = append(c.records, Record{Action: Gap, Partition: partition, Offset: offset - 1})
		c.next[partition] = offset
	}
}

// takeError lets pass what librdkafka recovers from by itself. That includes a
// missing right to the group, which is never joined.
func (c *cursor) takeError(event kafka.Error) error {
	consumer := c.topic.consumer
	consumer.Note(event)
	switch code := event.Code(); {
	case event.IsFatal(), code == kafka.ErrAutoOffsetReset, code == kafka.ErrOffsetOutOfRange, code == kafka.ErrLogTruncation:
		return c.topic.breakOff(consumer.Explain(event))
	case code == kafka.ErrTopicAuthorizationFailed:
		return fmt.Errorf("%w; grant Read on the topic", consumer.Explain(event))
	}
	c.topic.cfg.Logger.Debug().Err(consumer.Explain(event)).Msg("passing fault while reading the state topic")
	return nil
}

// at names a partition's position for the consumer.
func (c *cursor) at(partition int32) kafka.TopicPartition {
	return kafka.TopicPartition{Topic: &c.topic.cfg.Topic, Partition: partition, Offset: kafka.Offset(c.next[partition])}
}
