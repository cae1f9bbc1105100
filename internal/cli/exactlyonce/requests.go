package exactlyonce

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
)

var errUnanswered = errors.New("the broker's answer leaves out a partition")

// ask repeats a request, until ctx ends, for as long as the brokers' answer is "not yet".
func ask[T any](ctx context.Context, request func() (T, error)) (T, error) {
	pauses := &backoff.ExponentialBackOff{InitialInterval: 5 * time.Millisecond, Multiplier: 1.5, MaxInterval: 200 * time.Millisecond}
	var last error
	answer, err := backoff.Retry(ctx, func() (T, error) {
		answer, err := request()
		if err != nil && !isNotYet(err) {
			return answer, backoff.Permanent(err)
		}
		last = err
		return answer, err
	}, backoff.WithBackOff(pauses), backoff.WithMaxElapsedTime(0))
	if err != nil && last != nil && ctx.Err() != nil {
		err = fmt.Errorf("%w (the last answer: %s)", err, last.Error())
	}
	return answer, err
}

// isNotYet includes a broker that is down: the others name it as a leader until its session has run out.
func isNotYet(err error) bool {
	if network, ok := errors.AsType[*net.OpError](err); ok && network.Op == "dial" {
		return true
	}
	// A broker's code decides, since franz-go calls any failure to get a producer ID retryable, a denial too.
	if code, answered := errors.AsType[*kerr.Error](err); answered {
		return code.Retriable || errors.Is(err, kerr.ConcurrentTransactions)
	}
	return kgo.IsRetryableBrokerErr(err)
}

// produce waits no longer than ctx lasts. ProduceSync would, for records that are being retried.
func produce(ctx context.Context, client *kgo.Client, records ...*kgo.Record) error {
	outcomes := make(chan error, len(records))
	for _, r := range records {
		client.Produce(ctx, r, func(_ *kgo.Record, err error) { outcomes <- err })
	}
	for range records {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case err := <-outcomes:
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func clusterID(ctx context.Context, client *kgo.Client) (string, error) {
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{} // nil would ask for all
	response, err := request.RequestWith(ctx, client)
	if err != nil || response.ClusterID == nil {
		return "", err
	}
	return *response.ClusterID, nil
}

// The first versions of TxnOffsetCommit that name the group's generation (KIP-447), and that need no AddOffsetsToTxn (KIP-890).
const fencedCommit, implicitCommit = 3, 5

// transactionVersions returns the versions with which to write transactions to this cluster.
func transactionVersions(ctx context.Context, client *kgo.Client) (*kversion.Versions, error) {
	request := kmsg.NewPtrApiVersionsRequest()
	request.ClientSoftwareName, request.ClientSoftwareVersion = "seenlog", "1"
	response, err := request.RequestWith(ctx, client)
	if err == nil {
		err = kerr.ErrorForCode(response.ErrorCode)
	}
	if err != nil {
		return nil, fmt.Errorf("ask for the brokers' versions: %w", err)
	}
	commit := kmsg.TxnOffsetCommit.Int16()
	if version, _ := kversion.FromApiVersionsResponse(response).LookupMaxKeyVersion(commit); version < fencedCommit {
		return nil, finalf("these brokers cannot fence a replica's transactions by its group; use Kafka 2.5 or later")
	}
	versions := kversion.Stable()
	versions.SetMaxKeyVersion(commit, implicitCommit-1)
	if slices.ContainsFunc(response.FinalizedFeatures, func(f kmsg.ApiVersionsResponseFinalizedFeature) bool {
		return f.Name == "transaction.version" && f.MaxVersionLevel >= 2
	}) {
		versions.SetMaxKeyVersion(commit, implicitCommit)
	}
	return versions, nil
}

// span is the offsets that a partition holds. The end counts open transactions too.
type span struct {
	start, end int64
	epoch      int32 // of the leader that said so, or -1
}

// What ListOffsets takes in place of a timestamp.
const earliest, latest = -2, -1

func listSpans(ctx context.Context, client *kgo.Client, topic string, partitions []int32) (map[int32]span, error) {
	starts, err := listOffsets(ctx, client, topic, partitions, earliest)
	if err != nil {
		return nil, err
	}
	ends, err := listOffsets(ctx, client, topic, partitions, latest)
	if err != nil {
		return nil, err
	}
	spans := map[int32]span{}
	for _, partition := range partitions {
		spans[partition] = span{starts[partition].Offset, ends[partition].Offset, ends[partition].Epoch}
	}
	return spans, nil
}

func listOffsets(ctx context.Context, client *kgo.Client, topic string, partitions []int32, at int64) (map[int32]kgo.EpochOffset, error) {
	offsets, err := ask(ctx, func() (map[int32]kgo.EpochOffset, error) {
		request := kmsg.NewPtrListOffsetsRequest()
		request.Topics = []kmsg.ListOffsetsRequestTopic{{Topic: topic}}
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
			return nil, errUnanswered
		}
		return offsets, nil
	})
	if err != nil {
		return nil, fmt.Errorf("list the offsets of %q: %w", topic, err)
	}
	return offsets, nil
}

// commit is what a group has stored for a partition. Its offset is -1 if that is nothing.
type commit struct {
	offset   int64
	epoch    int32 // of the leader that took the record before it, or -1
	metadata *string
}

// stableCommits waits until no open transaction holds an offset of these partitions.
func stableCommits(ctx context.Context, client *kgo.Client, group, topic string, partitions []int32) (map[int32]commit, error) {
	commits, err := ask(ctx, func() (map[int32]commit, error) {
		request := kmsg.NewPtrOffsetFetchRequest()
		request.Group, request.RequireStable = group, true
		request.Topics = []kmsg.OffsetFetchRequestTopic{{Topic: topic, Partitions: partitions}}
		response, err := request.RequestWith(ctx, client)
		if err == nil {
			err = kerr.ErrorForCode(response.ErrorCode)
		}
		if err != nil {
			return nil, err
		}
		commits := map[int32]commit{}
		for _, t := range response.Topics {
			for _, p := range t.Partitions {
				if err := kerr.ErrorForCode(p.ErrorCode); err != nil {
					return nil, err
				}
				commits[p.Partition] = commit{p.Offset, p.LeaderEpoch, p.Metadata}
			}
		}
		if len(commits) != len(partitions) {
			return nil, errUnanswered
		}
		return commits, nil
	})
	if err != nil {
		return nil, fmt.Errorf("fetch the offsets of group %q: %w", group, err)
	}
	return commits, nil
}

// deleteBefore deletes each partition's records below an offset.
func deleteBefore(ctx context.Context, client *kgo.Client, topic string, offsets map[int32]kgo.EpochOffset) error {
	request := kmsg.NewPtrDeleteRecordsRequest()
	request.Topics = []kmsg.DeleteRecordsRequestTopic{{Topic: topic}}
	for partition, next := range offsets {
		request.Topics[0].Partitions = append(request.Topics[0].Partitions, kmsg.DeleteRecordsRequestTopicPartition{Partition: partition, Offset: next.Offset})
	}
	response, err := request.RequestWith(ctx, client)
	if err != nil {
		return err
	}
	for _, t := range response.Topics {
		for _, p := range t.Partitions {
			if err := kerr.ErrorForCode(p.ErrorCode); err != nil {
				return err
			}
		}
	}
	return nil
}
