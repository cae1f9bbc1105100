package testbed

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// ReadCommitted passes on a topic's committed records, from its start to where it ends now, each partition in order.
// It waits for open transactions to end. Nothing else may write meanwhile.
func ReadCommitted(ctx context.Context, brokers []string, topic string, partitions int, each func(*kgo.Record)) error {
	starts, ends, err := bounds(ctx, brokers, topic, partitions)
	if err != nil {
		return fmt.Errorf("find the ends of %s: %w", topic, err)
	}
	unread := map[int32]kgo.Offset{}
	for partition, end := range ends {
		if starts[partition] < end {
			unread[partition] = kgo.NewOffset().At(starts[partition])
		}
	}
	if len(unread) == 0 {
		return nil
	}
	// The last offset may be a transaction's marker.
	reader, err := kgo.NewClient(kgo.SeedBrokers(brokers...), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords(),
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{topic: unread}))
	if err != nil {
		return err
	}
	defer reader.Close()

	for left := len(unread); left > 0; {
		fetches := reader.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return fmt.Errorf("read %s: %w", topic, err)
		}
		fetches.EachRecord(func(r *kgo.Record) {
			if !r.Attrs.IsControl() {
				each(r)
			}
			if end, ok := ends[r.Partition]; ok && r.Offset+1 >= end {
				delete(ends, r.Partition)
				left--
			}
		})
	}
	return nil
}

// bounds returns each partition's first offset and its high watermark.
func bounds(ctx context.Context, brokers []string, topic string, partitions int) (starts, ends map[int32]int64, err error) {
	client, err := kgo.NewClient(kgo.SeedBrokers(brokers...))
	if err != nil {
		return nil, nil, err
	}
	defer client.Close()
	const earliest, latest = -2, -1
	err = poll(ctx, func() (err error) {
		if starts, err = listOffsets(ctx, client, topic, partitions, earliest); err == nil {
			ends, err = listOffsets(ctx, client, topic, partitions, latest)
		}
		return err
	})
	return starts, ends, err
}

func listOffsets(ctx context.Context, client *kgo.Client, topic string, partitions int, timestamp int64) (map[int32]int64, error) {
	request := kmsg.NewPtrListOffsetsRequest()
	request.Topics = []kmsg.ListOffsetsRequestTopic{{Topic: topic}}
	for partition := range int32(partitions) {
		p := kmsg.NewListOffsetsRequestTopicPartition()
		p.Partition, p.Timestamp = partition, timestamp
		request.Topics[0].Partitions = append(request.Topics[0].Partitions, p)
	}
	response, err := request.RequestWith(ctx, client)
	if err != nil {
		return nil, err
	}
	offsets := map[int32]int64{}
	for _, t := range response.Topics {
		for _, p := range t.Partitions {
			if err := kerr.ErrorForCode(p.ErrorCode); err != nil {
				return nil, fmt.Errorf("partition %d: %w", p.Partition, err)
			}
			offsets[p.Partition] = p.Offset
		}
	}
	return offsets, nil
}
