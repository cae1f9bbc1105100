//go:build cgo

package consumer

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/seenlog/seenlog/internal/commitmeta"
	"github.com/seenlog/seenlog/internal/kafkaclient"
	"github.com/seenlog/seenlog/internal/pause"
)

const watchInterval = time.Second

var errNoTopicID = errors.New("the brokers give it no topic ID, so its first records would be lost if it were recreated; " +
	"use Kafka 2.8 or later, or promise not to recreate it (WithTopicsNeverRecreated, or relay's --never-recreated)")

// lookUpClusterID returns the ID that came with the client's metadata, or "" if none did.
// DescribeCluster would crash librdkafka on a cluster that has none.
func (s *session) lookUpClusterID() string {
	ctx, cancel := context.WithTimeout(s.alive, requestTimeout)
	defer cancel()
	id, _ := s.admin.ClusterID(ctx) // a timeout is how it says that there is none
	return url.PathEscape(id)       // commit metadata is split at white space
}

// describeTopics returns the subscribed topics that exist.
func (s *session) describeTopics() ([]kafka.TopicDescription, error) {
	ctx, cancel := context.WithTimeout(s.alive, requestTimeout)
	defer cancel()
	result, err := s.admin.DescribeTopics(ctx, kafka.NewTopicCollectionOfTopicNames(s.settings.topics()))
	if err != nil {
		return nil, fmt.Errorf("describe the subscribed topics: %w", err)
	}
	s.silence.end()
	var topics []kafka.TopicDescription
	for _, topic := range result.TopicDescriptions {
		switch topic.Error.Code() {
		case kafka.ErrNoError:
			topics = append(topics, topic)
		case kafka.ErrUnknownTopicOrPart:
		default:
			return nil, fmt.Errorf("describe topic %s: %w", topic.Name, topic.Error)
		}
	}
	return topics, nil
}

// topicID is empty on brokers that give topics no IDs.
func topicID(topic kafka.TopicDescription) string {
	if topic.TopicID.GetMostSignificantBits() == 0 && topic.TopicID.GetLeastSignificantBits() == 0 {
		return ""
	}
	return topic.TopicID.String()
}

// watchTopics ends the session when a topic appears or is replaced. librdkafka would carry its
// position over into the new topic. Whatever is skipped or dropped before this notices is read
// again, because commits name the old topic.
func (s *session) watchTopics() {
	for pause.For(s.alive, watchInterval) {
		topics, err := s.describeTopics()
		if err != nil {
			s.settings.logger.Debug().Err(err).Msg("cannot check the subscribed topics")
		}
		for _, topic := range topics {
			if was, known := s.topicIDs[topic.Name]; !known || was != topicID(topic) {
				s.settings.logger.Warn().Str("topic", topic.Name).Msg("the topic was created anew; rejoining to read it from its start")
				s.end()
			}
		}
	}
}

// moveGroup sets the group's offsets before joining it. The broker allows that only while the
// group is empty, which is what keeps a member that joins later from moving it again.
func (s *session) moveGroup(start StartOffset, topics []kafka.TopicDescription) error {
	ctx, cancel := context.WithTimeout(s.alive, requestTimeout)
	defer cancel()
	offsets, err := s.listOffsets(ctx, start, topics)
	if err != nil || len(offsets) == 0 {
		return err
	}
	group := []kafka.ConsumerGroupTopicPartitions{{Group: s.settings.group, Partitions: offsets}}
	result, err := s.admin.AlterConsumerGroupOffsets(ctx, group)
	if err == nil {
		err = partitionErrors(result.ConsumerGroupsTopicPartitions[0].Partitions)
	}
	if kafkaclient.HasCode(err, kafka.ErrUnknownMemberID, kafka.ErrIllegalGeneration, kafka.ErrRebalanceInProgress) {
		s.settings.logger.Info().Msg("the group has members, so it goes on from its stored offsets")
		return nil
	}
	if err != nil {
		return fmt.Errorf("move the group to its start offset: %w", err)
	}
	return nil
}

func (s *session) listOffsets(ctx context.Context, start StartOffset, topics []kafka.TopicDescription) ([]kafka.TopicPartition, error) {
	spec := kafka.EarliestOffsetSpec
	if start == StartLatest {
		spec = kafka.LatestOffsetSpec
	}
	wanted := map[kafka.TopicPartition]kafka.OffsetSpec{}
	for _, topic := range topics {
		for _, partition := range topic.Partitions {
			wanted[kafka.TopicPartition{Topic: &topic.Name, Partition: int32(partition.Partition)}] = spec
		}
	}
	if len(wanted) == 0 {
		return nil, nil
	}
	offsets, err := kafkaclient.ListOffsets(ctx, s.admin, wanted)
	if err != nil {
		return nil, fmt.Errorf("find the start offsets: %w", err)
	}
	for i, at := range offsets {
		offsets[i].Metadata = new(commitmeta.Metadata{Origin: commitmeta.Origin{ClusterID: s.clusterID, TopicID: s.topicIDs[*at.Topic]}}.String())
	}
	return offsets, nil
}
