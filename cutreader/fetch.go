//go:build cgo

package cutreader

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

// fetch drives the consumer until s has reached the end of every partition.
func (r *Reader) fetch(ctx context.Context, s *scan) (err error) {
	// Assigning with offsets is the seek. The client's own Seek can block without a timeout.
	if err := r.consumer.Assign(s.assignment()); err != nil {
		return fmt.Errorf("assign: %w", err)
	}
	// An assigned consumer would go on fetching between reads, and queries would wait behind it.
	defer func() {
		if unassignErr := r.consumer.Unassign(); unassignErr != nil {
			err = errors.Join(err, fmt.Errorf("unassign: %w", unassignErr))
		}
	}()

	var lastErr error
	deadline := time.Now().Add(r.stallTimeout)
	for s.left > 0 {
		if ctx.Err() != nil {
			return withLastError(fmt.Errorf("%s: %w", s.progress(), ctx.Err()), lastErr)
		}
		remaining := time.Until(deadline)
		if remaining <= 0 {
			return withLastError(fmt.Errorf("%s: %w (check the brokers, and that the consumer has enable.partition.eof=true)",
				s.progress(), r.errStalled()), lastErr)
		}
		before := s.left
		switch err := r.poll(s, millisecondsWithin(ctx, min(r.pollTimeout, remaining))); {
		case isTransient(err):
			lastErr = err
		case hasCode(err, kafka.ErrAutoOffsetReset, kafka.ErrOffsetOutOfRange, kafka.ErrLogTruncation):
			return fmt.Errorf("%w: %s: %w", errStale, s.progress(), err)
		case err != nil:
			return err
		}
		if s.left < before {
			deadline, lastErr = time.Now().Add(r.stallTimeout), nil
		}
	}
	return nil
}

// poll feeds s one event. A partition can end in three ways: with a record; with a transaction
// marker, which moves only the position; or with a compacted gap, which yields only an EOF.
func (r *Reader) poll(s *scan, timeoutMs int) error {
	switch event := r.consumer.Poll(timeoutMs).(type) {
	case *kafka.Message:
		if event.TopicPartition.Error != nil {
			return fmt.Errorf("fetch partition %d: %w", event.TopicPartition.Partition, event.TopicPartition.Error)
		}
		return s.record(event)
	case kafka.PartitionEOF:
		return s.reach(kafka.TopicPartition(event))
	case kafka.Error:
		return fmt.Errorf("fetch: %w", event)
	default:
		return r.checkPositions(s)
	}
}

func (r *Reader) checkPositions(s *scan) error {
	positions, err := r.consumer.Position(s.assignment())
	if err != nil {
		return fmt.Errorf("get positions: %w", err)
	}
	for _, position := range positions {
		if err := s.reach(position); err != nil {
			return err
		}
	}
	return nil
}
