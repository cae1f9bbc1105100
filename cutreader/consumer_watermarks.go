//go:build cgo

package cutreader

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	confluent "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/seenlog/seenlog/internal/kafka"
	"github.com/seenlog/seenlog/internal/kafka/librdkafka"
)

const (
	// queryTimeout bounds one request. The client takes no context, so a cancellation waits for it.
	queryTimeout = 3 * time.Second
	// maxDrainedEvents bounds the search of the client's queue for the cause of a failed request.
	maxDrainedEvents = 100
)

// watermarks goes on giving the fault that said most, where the client only times out or finds no connection.
func (c *borrowed) watermarks(ctx context.Context) (watermarks, error) {
	found, err := c.queryWatermarks(ctx)
	saysLittle := librdkafka.HasCode(err, confluent.ErrTimedOut, confluent.ErrAllBrokersDown, confluent.ErrTransport)
	if librdkafka.Passes(err) {
		if cause := c.queuedCause(); cause != nil {
			err, saysLittle = cause, false
		}
	}
	if !librdkafka.Passes(err) {
		c.lastFault = nil
		return found, err
	}
	if c.lastFault == nil || !saysLittle {
		c.lastFault = err
	}
	return found, kafka.Classify(c.lastFault, kafka.ErrPassing)
}

// queuedCause looks for the cause of a failed request. To the request a refused password is only a
// timeout: the client reports it as an event.
func (c *borrowed) queuedCause() (err error) {
	for range maxDrainedEvents {
		switch event := c.consumer.Poll(0).(type) {
		case nil:
			return err
		case confluent.Error:
			if !librdkafka.Passes(event) {
				return event
			}
			if librdkafka.HasCode(event, confluent.ErrTransport, confluent.ErrResolve) {
				err = event
			}
		}
	}
	return err
}

func (c *borrowed) queryWatermarks(ctx context.Context) (watermarks, error) {
	count, err := c.queryPartitionCount(ctx)
	if err != nil {
		return watermarks{}, err
	}
	topicID, err := c.queryTopicID(ctx)
	if err != nil {
		return watermarks{}, err
	}
	starts, err := c.queryOffsets(ctx, count, confluent.OffsetBeginning)
	if err != nil {
		return watermarks{}, err
	}
	ends, err := c.queryOffsets(ctx, count, confluent.OffsetEnd)
	if err != nil {
		return watermarks{}, err
	}
	found := watermarks{topicID: topicID, partitions: make([]span, count)}
	for i := range found.partitions {
		found.partitions[i] = span{start: starts[i], end: ends[i]}
	}
	return found, nil
}

func (c *borrowed) queryPartitionCount(ctx context.Context) (int, error) {
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	metadata, err := c.consumer.GetMetadata(new(Topic), false, millisecondsWithin(ctx, queryTimeout))
	if err != nil {
		return 0, fmt.Errorf("get metadata: %w", err)
	}
	topic, listed := metadata.Topics[Topic]
	switch {
	case !listed || librdkafka.HasCode(topic.Error, confluent.ErrUnknownTopicOrPart, confluent.ErrUnknownTopic):
		return 0, ErrTopicMissing
	case topic.Error.Code() != confluent.ErrNoError:
		return 0, fmt.Errorf("get metadata: %w", topic.Error)
	case len(topic.Partitions) == 0:
		return 0, confluent.NewError(confluent.ErrLeaderNotAvailable, "the topic has no partitions yet", false)
	}
	return len(topic.Partitions), nil
}

// queryTopicID tells a recreated topic from the old one, which offsets cannot do once the new one
// has grown as long. Only the admin API has the ID, and only a real consumer can lend one its client.
func (c *borrowed) queryTopicID(ctx context.Context) (string, error) {
	consumer, ok := c.consumer.(*confluent.Consumer)
	if !ok {
		return "", nil
	}
	admin, err := confluent.NewAdminClientFromConsumer(consumer)
	if err != nil {
		return "", fmt.Errorf("describe the topic: %w", err)
	}
	defer admin.Close()
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	topic, err := kafka.DescribeOne(ctx, librdkafka.Admin(admin), Topic)
	if errors.Is(err, kafka.ErrMissing) {
		return "", ErrTopicMissing
	}
	if errors.Is(err, context.DeadlineExceeded) {
		err = confluent.NewError(confluent.ErrTimedOut, "no answer", false)
	}
	if err != nil {
		return "", fmt.Errorf("describe the topic: %w", err)
	}
	return topic.ID, nil
}

// queryOffsets resolves OffsetBeginning or OffsetEnd for all partitions with one request per broker,
// where watermark queries would take a round trip per partition. It goes through the consumer so
// that the ends are those of the consumer's own isolation level.
func (c *borrowed) queryOffsets(ctx context.Context, count int, which confluent.Offset) ([]int64, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	query := make([]confluent.TopicPartition, count)
	for i := range query {
		query[i] = confluent.TopicPartition{Topic: new(Topic), Partition: int32(i), Offset: which}
	}
	answers, err := c.consumer.OffsetsForTimes(query, millisecondsWithin(ctx, queryTimeout))
	if err != nil {
		return nil, fmt.Errorf("list offsets: %w", err)
	}
	byPartition := make(map[int32]confluent.TopicPartition, count)
	for _, answer := range answers {
		byPartition[answer.Partition] = answer
	}
	offsets := make([]int64, count)
	for i := range offsets {
		answer, answered := byPartition[int32(i)]
		if answer.Error == nil && (!answered || answer.Offset < 0) {
			answer.Error = confluent.NewError(confluent.ErrOffsetNotAvailable, "no offset in the answer", false)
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
