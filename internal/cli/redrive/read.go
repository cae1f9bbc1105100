package redrive

import (
	"context"
	"errors"
	"fmt"

	"github.com/cenkalti/backoff/v5"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/seenlog/seenlog/internal/cli/mirror"
)

// span is a partition's offsets from its first to before its end.
type span struct{ start, end int64 }

// isolation says where a span ends, by Kafka's numbers.
type isolation int8

const (
	pastOpenTransactions isolation = iota
	beforeOpenTransactions
)

func (r *run) spans(ctx context.Context, topic mirror.Topic, level isolation) ([]span, error) {
	const earliest, latest = -2, -1
	starts, err := r.offsets(ctx, topic, earliest, level)
	if err != nil {
		return nil, err
	}
	ends, err := r.offsets(ctx, topic, latest, level)
	if err != nil {
		return nil, err
	}
	spans := make([]span, topic.Partitions)
	for p := range spans {
		spans[p] = span{starts[p], ends[p]}
	}
	return spans, nil
}

func (r *run) offsets(ctx context.Context, topic mirror.Topic, at int64, level isolation) ([]int64, error) {
	asked := kmsg.ListOffsetsRequestTopic{Topic: topic.Name}
	for p := range topic.Partitions {
		partition := kmsg.NewListOffsetsRequestTopicPartition()
		partition.Partition, partition.Timestamp = p, at
		asked.Partitions = append(asked.Partitions, partition)
	}
	request := kmsg.NewPtrListOffsetsRequest()
	request.IsolationLevel, request.Topics = int8(level), []kmsg.ListOffsetsRequestTopic{asked}

	offsets, err := ask(ctx, r, func(ctx context.Context) ([]int64, error) {
		response, err := request.RequestWith(ctx, r.client)
		if err != nil {
			return nil, err
		}
		offsets, answers := make([]int64, topic.Partitions), int32(0)
		for _, answered := range response.Topics {
			for _, p := range answered.Partitions {
				if err := mirror.Refusal(p.ErrorCode, "", "Read"); err != nil {
					return nil, err
				}
				if p.Partition >= 0 && p.Partition < topic.Partitions {
					offsets[p.Partition], answers = p.Offset, answers+1
				}
			}
		}
		if answers < topic.Partitions {
			return nil, errors.New("the broker's answer leaves out a partition")
		}
		return offsets, nil
	})
	if err != nil {
		return nil, fmt.Errorf("list the offsets of topic %q: %w", topic.Name, err)
	}
	return offsets, nil
}

// ask puts a question until it is answered, it is refused for good, or the timeout has passed.
func ask[T any](ctx context.Context, r *run, question func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, r.Timeout)
	defer cancel()
	var last error
	answer, err := backoff.Retry(ctx, func() (answer T, err error) {
		if answer, last = question(ctx); isFinal(last) {
			return answer, backoff.Permanent(last)
		}
		return answer, last
	}, backoff.WithBackOff(backoff.NewConstantBackOff(retryPause)))
	if err != nil && !errors.Is(last, err) {
		err = fmt.Errorf("%w: %w", err, last)
	}
	return answer, err
}

func isFinal(err error) bool {
	code, ok := errors.AsType[*kerr.Error](err)
	return ok && !code.Retriable
}

// read hands on the committed records of a span, in order.
func (r *run) read(ctx context.Context, topic string, partition int32, s span, take func(*kgo.Record) error) error {
	if s.start >= s.end {
		return nil
	}
	r.client.AddConsumePartitions(map[string]map[int32]kgo.Offset{topic: {partition: kgo.NewOffset().At(s.start)}})
	defer r.client.RemoveConsumePartitions(map[string][]int32{topic: {partition}})
	for next := s.start; next < s.end; {
		records, err := r.poll(ctx)
		if err != nil {
			return fmt.Errorf("read topic %q, partition %d, at offset %d of %d: %w", topic, partition, next, s.end, err)
		}
		for _, record := range records {
			// A transaction's marker is kept only to show that the end has come.
			if next = record.Offset + 1; record.Offset < s.end && !record.Attrs.IsControl() {
				if err := take(record); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func (r *run) poll(ctx context.Context) ([]*kgo.Record, error) {
	ctx, cancel := context.WithTimeout(ctx, r.Timeout)
	defer cancel()
	fetches := r.client.PollFetches(ctx)
	if errors.Is(fetches.Err(), kerr.TopicAuthorizationFailed) {
		return nil, mirror.Refusal(kerr.TopicAuthorizationFailed.Code, "", "Read")
	}
	return fetches.Records(), fetches.Err()
}
