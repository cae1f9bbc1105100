//go:build integration

package relay

import (
	"context"
	"testing"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/seenlog/seenlog/integration/testbed"
	"github.com/seenlog/seenlog/internal/testing/expect"
)

// findCoordinator also has Kafka create the coordinators' log.
func findCoordinator(t *testing.T, client *kgo.Client) (id int32) {
	const ofTransactions = 1
	request := kmsg.NewPtrFindCoordinatorRequest()
	request.CoordinatorType, request.CoordinatorKey = ofTransactions, "any"
	expect.NoError(t, await(t.Context(), "a coordinator", func() bool {
		response, err := request.RequestWith(t.Context(), client)
		if err != nil || response.ErrorCode != 0 {
			return false
		}
		id = response.NodeID
		return true
	}))
	return id
}

func (c *cluster) leaderOf(t *testing.T, topic string) (id int) {
	expect.NoError(t, await(t.Context(), "the metadata", func() bool {
		metadata, err := c.admin.GetMetadata(&topic, false, 1000)
		if err == nil {
			id = int(metadata.Topics[topic].Partitions[0].Leader)
		}
		return err == nil
	}))
	return id
}

// createLedBy creates a topic with a partition for each of the leaders.
func (c *cluster) createLedBy(t *testing.T, topic string, leaders []int32) {
	var replicas [][]int32
	for _, id := range leaders {
		replicas = append(replicas, []int32{id, (id + 1) % brokerCount, (id + 2) % brokerCount})
	}
	results := must(c.admin.CreateTopics(t.Context(), []kafka.TopicSpecification{
		{Topic: topic, NumPartitions: len(leaders), ReplicaAssignment: replicas},
	}))(t)
	if results[0].Error.Code() != kafka.ErrNoError {
		t.Fatal(results[0].Error)
	}
	expect.NoError(t, testbed.AwaitTopic(t.Context(), c.admin, topic, len(leaders)))
}

// Who asks decides where a partition ends: at its first open transaction, or after what is not yet replicated.
const committedReader, debuggingReplica = -1, -2

// endOffsets adds up the ends of a topic's first partitions.
func endOffsets(t *testing.T, leader *kgo.Broker, topic string, partitions, asker int32) (sum int64) {
	request := kmsg.NewPtrListOffsetsRequest()
	request.ReplicaID, request.IsolationLevel, request.Topics = asker, 1, []kmsg.ListOffsetsRequestTopic{{Topic: topic}}
	for partition := range partitions {
		p := kmsg.NewListOffsetsRequestTopicPartition()
		p.Partition, p.Timestamp = partition, -1
		request.Topics[0].Partitions = append(request.Topics[0].Partitions, p)
	}
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	for _, p := range must(request.RequestWith(ctx, leader))(t).Topics[0].Partitions {
		expect.NoError(t, kerr.ErrorForCode(p.ErrorCode))
		sum += p.Offset
	}
	return sum
}
