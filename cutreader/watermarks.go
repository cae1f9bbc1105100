//go:build cgo

package cutreader

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

const (
	// queryTimeout bounds one request. The client takes no context, so a cancellation waits for it.
	queryTimeout  = 3 * time.Second
	retryInterval = 100 * time.Millisecond
	// maxDrainedEvents bounds the search of the client's queue for the cause of a failed request.
	maxDrainedEvents = 100
)

// watermarks say which records the topic held at one moment.
type watermarks struct {
	topicID    string // empty when the Consumer cannot tell
	partitions []span // by partition number
}

// span is the offsets from start up to, but not including, end.
type span struct {
	start, end int64
}

// continues reports whether w differs from earlier only by appended records and added partitions.
func (w watermarks) continues(earlier watermarks) bool {
	if w.topicID != earlier.topicID || len(w.partitions) < len(earlier.partitions) {
		return false
	}
	for i, then := range earlier.partitions {
		if now := w.partitions[i]; now.start != then.start || now.end < then.end {
			return false
		}
	}
	return true
}

// awaitWatermarks asks the cluster for the topic's watermarks, and retries until the stall timeout.
func (r *Reader) awaitWatermarks(ctx context.Context) (watermarks, error) {
	remaining, cancel := context.WithTimeout(ctx, r.stallTimeout)
	defer cancel()
	var lastErr error
	found, err := backoff.Retry(remaining, func() (watermarks, error) {
		found, err := r.queryWatermarks(remaining)
		if err == nil || errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled) {
			return found, err
		}
		if isTransient(err) {
			err = r.explain(err)
		}
		if !isTransient(err) {
			return found, backoff.Permanent(err)
		}
		if lastErr == nil || !hasCode(err, kafka.ErrTimedOut, kafka.ErrAllBrokersDown) {
			lastErr = err
		}
		return found, err
	}, backoff.WithBackOff(backoff.NewConstantBackOff(retryInterval)), backoff.WithMaxElapsedTime(0))
	if err != nil && remaining.Err() != nil {
		return found, withLastError(fmt.Errorf("waiting for the end offsets: %w", cmp.Or(ctx.Err(), r.errStalled())), lastErr)
	}
	return found, err
}

// explain looks for the cause of a failed request. To the request a refused password is only a
// timeout: the client reports it as an event.
func (r *Reader) explain(err error) error {
	for range maxDrainedEvents {
		switch event := r.consumer.Poll(0).(type) {
		case nil:
			return err
		case kafka.Error:
			if !isTransient(event) {
				return event
			}
			if hasCode(event, kafka.ErrTransport, kafka.ErrResolve) {
				err = event
			}
		}
	}
	return err
}

func (r *Reader) queryWatermarks(ctx context.Context) (watermarks, error) {
	count, err := r.queryPartitionCount(ctx)
	if err != nil {
		return watermarks{}, err
	}
	topicID, err := r.queryTopicID(ctx)
	if err != nil {
		return watermarks{}, err
	}
	starts, err := r.queryOffsets(ctx, count, kafka.OffsetBeginning)
	if err != nil {
		return watermarks{}, err
	}
	ends, err := r.queryOffsets(ctx, count, kafka.OffsetEnd)
	if err != nil {
		return watermarks{}, err
	}
	found := watermarks{topicID: topicID, partitions: make([]span, count)}
	for i := range found.partitions {
		found.partitions[i] = span{start: starts[i], end: ends[i]}
	}
	return found, nil
}

func (r *Reader) queryPartitionCount(ctx context.Context) (int, error) {
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	metadata, err := r.consumer.GetMetadata(new(Topic), false, millisecondsWithin(ctx, queryTimeout))
	if err != nil {
		return 0, fmt.Errorf("get metadata: %w", err)
	}
	topic, listed := metadata.Topics[Topic]
	switch {
	case !listed || hasCode(topic.Error, kafka.ErrUnknownTopicOrPart, kafka.ErrUnknownTopic):
		return 0, ErrTopicMissing
	case topic.Error.Code() != kafka.ErrNoError:
		return 0, fmt.Errorf("get metadata: %w", topic.Error)
	case len(topic.Partitions) == 0:
		return 0, kafka.NewError(kafka.ErrLeaderNotAvailable, "the topic has no partitions yet", false)
	}
	return len(topic.Partitions), nil
}

// queryTopicID tells a recreated topic from the old one, which offsets cannot do once the new one
// has grown as long. Only the admin API has the ID, and only a real consumer can lend one its client.
func (r *Reader) queryTopicID(ctx context.Context) (string, error) {
	consumer, ok := r.consumer.(*kafka.Consumer)
	if !ok {
		return "", nil
	}
	admin, err := kafka.NewAdminClientFromConsumer(consumer)
	if err != nil {
		return "", fmt.Errorf("describe the topic: %w", err)
	}
	defer admin.Close()
	result, err := admin.DescribeTopics(ctx, kafka.NewTopicCollectionOfTopicNames([]string{Topic}),
		kafka.SetAdminRequestTimeout(queryTimeout))
	if err != nil {
		return "", fmt.Errorf("describe the topic: %w", err)
	}
	if len(result.TopicDescriptions) == 0 {
		return "", ErrTopicMissing
	}
	topic := result.TopicDescriptions[0]
	if topic.Error.Code() != kafka.ErrNoError {
		return "", fmt.Errorf("describe the topic: %w", topic.Error)
	}
	return topic.TopicID.String(), nil
}

// queryOffsets resolves OffsetBeginning or OffsetEnd for all partitions with one request per broker,
// where watermark queries would take a round trip per partition. It goes through the consumer so
// that the ends are those of the consumer's own isolation level.
func (r *Reader) queryOffsets(ctx context.Context, count int, which kafka.Offset) ([]int64, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	query := make([]kafka.TopicPartition, count)
	for i := range query {
		query[i] = kafka.TopicPartition{Topic: new(Topic), Partition: int32(i), Offset: which}
	}
	answers, err := r.consumer.OffsetsForTimes(query, millisecondsWithin(ctx, queryTimeout))
	if err != nil {
		return nil, fmt.Errorf("list offsets: %w", err)
	}
	byPartition := make(map[int32]kafka.TopicPartition, count)
	for _, answer := range answers {
		byPartition[answer.Partition] = answer
	}
	offsets := make([]int64, count)
	for i := range offsets {
		answer, answered := byPartition[int32(i)]
		if answer.Error == nil && (!answered || answer.Offset < 0) {
			answer.Error = kafka.NewError(kafka.ErrOffsetNotAvailable, "no offset in the answer", false)
		}
		if answer.Error != nil {
			return nil, fmt.Errorf("list offsets of partition %d: %w", i, answer.Error)
		}
		offsets[i] = int64(answer.Offset)
	}
	return offsets, nil
}

// millisecondsWithin returns timeout, cut to ctx's deadline, as the client wants it: in an int32,
// and above zero, because a negative timeout waits for ever.
func millisecondsWithin(ctx context.Context, timeout time.Duration) int {
	if deadline, ok := ctx.Deadline(); ok {
		timeout = min(timeout, time.Until(deadline))
	}
	return int(min(max(timeout.Milliseconds(), 1), math.MaxInt32))
}

func withLastError(err, lastErr error) error {
	if lastErr == nil {
		return err
	}
	return fmt.Errorf("%w; last error: %w", err, lastErr)
}
