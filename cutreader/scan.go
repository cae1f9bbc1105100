//go:build cgo

package cutreader

import (
	"fmt"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

// scan follows one pass from an index's watermarks to later ones, and collects the changes on the way.
// It does no I/O.
type scan struct {
	cursors []cursor // by partition number
	left    int64    // offsets still to cover, in all partitions
	changes changes
}

type cursor struct {
	next, end int64
	resumed   bool // an earlier pass read records below next
}

func newScan(from, to watermarks) *scan {
	s := &scan{cursors: make([]cursor, len(to.partitions)), changes: changes{}}
	for i, now := range to.partitions {
		c := cursor{next: now.start, end: now.end}
		if i < len(from.partitions) && from.partitions[i].end > now.start {
			c.next, c.resumed = from.partitions[i].end, true
		}
		s.cursors[i] = c
		s.left += max(c.end-c.next, 0)
	}
	return s
}

// assignment returns every partition at the next offset that is wanted from it.
func (s *scan) assignment() []kafka.TopicPartition {
	list := make([]kafka.TopicPartition, len(s.cursors))
	for i, c := range s.cursors {
		list[i] = kafka.TopicPartition{Topic: new(Topic), Partition: int32(i), Offset: kafka.Offset(c.next)}
	}
	return list
}

// record takes in a fetched record. One beyond the end is left for the next pass.
func (s *scan) record(m *kafka.Message) error {
	c, offset := s.unfinished(m.TopicPartition), int64(m.TopicPartition.Offset)
	if c == nil {
		return nil
	}
	if offset < c.next {
		return fmt.Errorf("%w: partition %d went back from offset %d to %d", errStale, m.TopicPartition.Partition, c.next, offset)
	}
	if err := s.reach(m.TopicPartition); err != nil || c.next == c.end {
		return err
	}
	c.next++
	s.left--
	return s.changes.add(m)
}

// reach notes that the consumer has nothing more to deliver below an offset. What it passed over
// are transaction markers, aborted records, or records that were compacted away.
func (s *scan) reach(at kafka.TopicPartition) error {
	c := s.unfinished(at)
	if c == nil || int64(at.Offset) <= c.next {
		return nil
	}
	if c.resumed {
		// Compaction removes old withdrawals too, so the gap may have held one for a cut we keep.
		return fmt.Errorf("%w: partition %d has a gap at offset %d", errStale, at.Partition, c.next)
	}
	next := min(int64(at.Offset), c.end)
	s.left -= next - c.next
	c.next = next
	return nil
}

func (s *scan) unfinished(at kafka.TopicPartition) *cursor {
	if at.Topic == nil || *at.Topic != Topic || at.Partition < 0 || int(at.Partition) >= len(s.cursors) {
		return nil
	}
	if c := &s.cursors[at.Partition]; c.next < c.end {
		return c
	}
	return nil
}

// progress names the first partition that has not reached its end.
func (s *scan) progress() string {
	for i, c := range s.cursors {
		if c.next < c.end {
			return fmt.Sprintf("partition %d is at offset %d, short of %d", i, c.next, c.end)
		}
	}
	return "every partition is at its end"
}
