package broadcast

import (
	"context"
	"errors"
	"fmt"

	"github.com/seenlog/seenlog/internal/record"
)

// maxPolled bounds the records, and maxPolledIDs roughly the IDs, that are
// handed on together, and so how long the receiver holds its lock.
const (
	maxPolled    = 256
	maxPolledIDs = 4096
)

// cursor turns the reader's messages into records, with a Gap wherever offsets
// are missing.
type cursor struct {
	topic   *Topic
	next    []int64 // by partition, the first offset not yet polled
	records []Record
}

// poll returns the records that are ready, waiting briefly for the first. They
// are valid until the next call.
func (c *cursor) poll(ctx context.Context) ([]Record, error) {
	clear(c.records)
	c.records = c.records[:0]
	if err := c.fetch(ctx); err != nil {
		return nil, err
	}
	batch := &c.topic.fetched
	for ids := 0; len(batch.Messages) > 0 && len(c.records) < maxPolled && ids < maxPolledIDs; {
		r := record.Decode(&batch.Messages[0])
		if err := c.take(&r); err != nil {
			return nil, err
		}
		batch.Messages = batch.Messages[1:]
		ids += len(r.IDs)
	}
	if len(batch.Messages) == 0 {
		for _, position := range batch.Reached {
			c.skipTo(position.Partition, position.Offset)
		}
	}
	return c.records, nil
}

// fetch gets the next batch, once the last is used up.
func (c *cursor) fetch(ctx context.Context) (err error) {
	t := c.topic
	if err := ctx.Err(); err != nil || len(t.fetched.Messages) > 0 {
		return err
	}
	t.fetched, err = t.reader.Poll(ctx)
	return withGrant(err, "Read on the topic")
}

func (c *cursor) take(r *Record) error {
	last := &c.topic.landmarks[r.Partition]
	switch {
	case last.passes(r):
		return nil
	case r.Offset < c.next[r.Partition]:
		return c.topic.breakOff(fmt.Errorf("partition %d went back from offset %d to %d", r.Partition, c.next[r.Partition], r.Offset))
	case r.Err != nil && errors.Is(r.Err, ErrNewerFormat):
		return fmt.Errorf("topic %q, partition %d, offset %d: %w", c.topic.Name(), r.Partition, r.Offset, r.Err)
	}
	c.skipTo(r.Partition, r.Offset)
	c.records = append(c.records, *r)
	c.next[r.Partition]++
	*last = landmarkOf(r)
	return nil
}

func (c *cursor) skipTo(partition int32, offset int64) {
	if offset > c.next[partition] {
		c.records = append(c.records, Record{Action: Gap, Partition: partition, Offset: offset - 1})
		c.next[partition] = offset
	}
}
