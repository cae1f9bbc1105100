package relay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/seenlog/seenlog/internal/kafka"
	"github.com/seenlog/seenlog/internal/kafka/franzgo"
	"github.com/seenlog/seenlog/internal/record"
)

var ownHeaders = []kgo.RecordHeader{{Key: record.HeaderName, Value: record.RelayHeader()}}

// ownRecord is one for the relay's own topics. It has no key, so a compacted topic refuses it.
func ownRecord(topic string, partition int32, value []byte) *kgo.Record {
	return &kgo.Record{Topic: topic, Partition: partition, Value: value, Headers: ownHeaders}
}

func messageOf(r *kgo.Record) *record.Message {
	m := &record.Message{Key: r.Key, Value: r.Value}
	for _, header := range r.Headers {
		m.SetHeader(header.Key, header.Value)
	}
	return m
}

// isForeign reports whether a decoder's error is about a record that a reader passes over.
func isForeign(err error) bool { return isAny(err, record.ErrNotChangelog, record.ErrOldChangelog) }

func unreadable(r *kgo.Record, err error) error {
	return finalf("%q cannot be read at partition %d offset %d: %w", r.Topic, r.Partition, r.Offset, err)
}

// produce waits no longer than ctx lasts. ProduceSync would, for records that are being retried.
func produce(ctx context.Context, client *kgo.Client, records ...*kgo.Record) error {
	outcomes := make(chan error, len(records))
	for _, r := range records {
		client.Produce(ctx, r, func(r *kgo.Record, err error) { outcomes <- writeError(r, err) })
	}
	for range records {
		select {
		case <-ctx.Done():
			return fmt.Errorf("write to %q: %w", records[0].Topic, context.Cause(ctx))
		case err := <-outcomes:
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// awaitWrites reports whether the writes have all ended before ctx. A client whose context has ended
// holds on to the records that it was retrying, until it is closed.
func awaitWrites(ctx context.Context, writes *sync.WaitGroup) bool {
	ended := make(chan struct{})
	go func() {
		writes.Wait()
		close(ended)
	}()
	select {
	case <-ended:
		return true
	case <-ctx.Done():
		return false
	}
}

func writeError(r *kgo.Record, err error) error {
	if err == nil && r.Offset < 0 {
		err = errors.New("the broker gave no offset")
	}
	if err != nil {
		return fmt.Errorf("write to %q: %w", r.Topic, err)
	}
	return nil
}

// tellShards writes a change to every shard.
func (r *Relay) tellShards(ctx context.Context, client *kgo.Client, change record.Change) error {
	var records []*kgo.Record
	for shard := range r.settings.Shards {
		records = append(records, ownRecord(r.cfg.Topic, shard, change.Value()))
	}
	return produce(ctx, client, records...)
}

// spans returns what the partitions hold.
func (r *Relay) spans(ctx context.Context, topic string, partitions []int32, level kafka.Isolation) (map[int32]kafka.Span, error) {
	ctx, cancel := context.WithTimeout(ctx, r.cfg.Timeout)
	defer cancel()
	return kafka.Spans(ctx, franzgo.Admin(r.client), topic, partitions, level)
}

// errEnough ends a scan early.
var errEnough = errors.New("enough was read")

// scan visits the committed records within some spans of a topic, with a client that lasts for this call.
func (r *Relay) scan(ctx context.Context, topic string, within map[int32]kafka.Span, visit func(*kgo.Record) error, more ...kgo.Opt) error {
	starts, ends := map[int32]kgo.Offset{}, map[int32]int64{}
	for partition, span := range within {
		if span.Start < span.End {
			starts[partition], ends[partition] = kgo.NewOffset().At(span.Start), span.End
		}
	}
	if len(ends) == 0 {
		return nil
	}
	client, err := r.newClient(ctx, append(more, kgo.KeepControlRecords(), kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{topic: starts}))...)
	if err != nil {
		return err
	}
	defer client.Close()
	for len(ends) > 0 {
		polling, cancel := context.WithTimeout(ctx, r.cfg.Timeout)
		fetches := client.PollFetches(polling)
		cancel()
		if err := fetches.Err(); err != nil {
			return fmt.Errorf("read %q, partitions %v: %w", topic, slices.Sorted(maps.Keys(ends)), cmp.Or(context.Cause(ctx), err)) // the client ends with ctx
		}
		for read := range fetches.RecordsAll() {
			end, wanted := ends[read.Partition]
			if wanted && read.Offset+1 >= end {
				delete(ends, read.Partition)
				client.PauseFetchPartitions(map[string][]int32{topic: {read.Partition}})
			}
			if read.Offset >= end || read.Attrs.IsControl() {
				continue
			}
			if err := visit(read); errors.Is(err, errEnough) {
				return nil
			} else if err != nil {
				return err
			}
		}
	}
	return nil
}

// consumeFrom is the option for a client that follows one partition.
func consumeFrom(topic string, partition int32, offset int64) kgo.Opt {
	return kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{topic: {partition: kgo.NewOffset().At(offset)}})
}
