package ask

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Span is a partition's offsets from its first to before its end.
type Span struct {
	Start, End int64
	Epoch      int32 // of the leader that said so, or -1
}

// Isolation says where a span ends, by Kafka's numbers.
type Isolation int8

const (
	PastOpenTransactions Isolation = iota
	BeforeOpenTransactions
)

// Partitions returns the numbers of a topic's partitions.
func Partitions(count int32) []int32 {
	partitions := make([]int32, count)
	for i := range partitions {
		partitions[i] = int32(i)
	}
	return partitions
}

// Spans returns what each of the partitions holds. A leader that was deposed during a pause may give an old end.
func Spans(ctx context.Context, client *kgo.Client, topic string, partitions []int32, level Isolation) (map[int32]Span, error) {
	const earliest, latest = -2, -1
	starts, err := listOffsets(ctx, client, topic, partitions, earliest, level)
	if err != nil {
		return nil, err
	}
	ends, err := listOffsets(ctx, client, topic, partitions, latest, level)
	if err != nil {
		return nil, err
	}
	spans := map[int32]Span{}
	for _, partition := range partitions {
		spans[partition] = Span{starts[partition].Offset, ends[partition].Offset, ends[partition].Epoch}
	}
	return spans, nil
}

func listOffsets(ctx context.Context, client *kgo.Client, topic string, partitions []int32, at int64, level Isolation,
) (map[int32]kgo.EpochOffset, error) {
	offsets, err := Until(ctx, func() (map[int32]kgo.EpochOffset, error) {
		request := kmsg.NewPtrListOffsetsRequest()
		request.IsolationLevel, request.Topics = int8(level), []kmsg.ListOffsetsRequestTopic{{Topic: topic}}
		for _, partition := range partitions {
			asked := kmsg.NewListOffsetsRequestTopicPartition()
			asked.Partition, asked.Timestamp = partition, at
			request.Topics[0].Partitions = append(request.Topics[0].Partitions, asked)
		}
		response, err := request.RequestWith(ctx, client)
		if err != nil {
			return nil, err
		}
		offsets := map[int32]kgo.EpochOffset{}
		for _, t := range response.Topics {
			for _, p := range t.Partitions {
				if err := kerr.ErrorForCode(p.ErrorCode); err != nil {
					return nil, err
				}
				offsets[p.Partition] = kgo.EpochOffset{Epoch: p.LeaderEpoch, Offset: p.Offset}
			}
		}
		if len(offsets) != len(partitions) {
			return nil, ErrUnanswered
		}
		return offsets, nil
	})
	if err != nil {
		return nil, fmt.Errorf("list the offsets of %q: %w", topic, err)
	}
	return offsets, nil
}
