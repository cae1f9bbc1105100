//go:build cgo

package relay

import (
	"context"
	"fmt"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"github.com/rs/zerolog"

	"github.com/seenlog/seenlog/internal/kafkaclient"
)

// prepareTopics returns the target's partition count. A missing topic to write gets the source's.
func prepareTopics(ctx context.Context, producer *kafkaclient.Producer, cfg Config) (int32, error) {
	ctx, cancel := context.WithTimeout(ctx, cfg.Timeout)
	defer cancel()
	admin, err := kafka.NewAdminClientFromProducer(producer.Producer)
	if err != nil {
		return 0, err
	}
	source, err := partitionCount(ctx, admin, cfg.From, "Read")
	if err != nil {
		return 0, err
	}
	if source == 0 {
		return 0, fmt.Errorf("the topic to copy, %q, does not exist", cfg.From)
	}
	if cfg.DeadLetter != "" {
		if _, err := ensureTopic(ctx, admin, cfg.DeadLetter, source, cfg.Logger); err != nil {
			return 0, err
		}
	}
	target, err := ensureTopic(ctx, admin, cfg.To, source, cfg.Logger)
	if err != nil {
		return 0, err
	}
	if target != source {
		cfg.Logger.Warn().Int32("source", source).Int32("target", target).
			Msg("the topics have different partition counts, so keys will not be where a producer would put them")
	}
	return target, nil
}

// partitionCount is 0 for a missing topic. right is what the relay needs on it, which implies Describe.
func partitionCount(ctx context.Context, admin *kafka.AdminClient, topic, right string) (int32, error) {
	result, err := admin.DescribeTopics(ctx, kafka.NewTopicCollectionOfTopicNames([]string{topic}))
	if err != nil {
		return 0, fmt.Errorf("describe topic %q: %w", topic, err)
	}
	found := result.TopicDescriptions[0]
	if code := found.Error.Code(); code != kafka.ErrNoError && code != kafka.ErrUnknownTopicOrPart {
		return 0, fmt.Errorf("describe topic %q: %w", topic, nameRight(found.Error, right))
	}
	return int32(len(found.Partitions)), nil
}

// ensureTopic returns the partition count of a topic to write, which it creates if it is missing.
func ensureTopic(ctx context.Context, admin *kafka.AdminClient, topic string, partitions int32, log zerolog.Logger) (int32, error) {
	if count, err := partitionCount(ctx, admin, topic, "Write"); err != nil || count > 0 {
		return count, err
	}
	results, err := admin.CreateTopics(ctx, []kafka.TopicSpecification{{
		Topic:         topic,
		NumPartitions: int(partitions),
		Config:        map[string]string{"message.timestamp.type": "CreateTime"},
	}})
	if err == nil && results[0].Error.Code() != kafka.ErrNoError {
		err = results[0].Error
	}
	switch {
	case err == nil:
		log.Info().Str("topic", topic).Int32("partitions", partitions).Msg("created the topic")
	case !kafkaclient.HasCode(err, kafka.ErrTopicAlreadyExists): // another relay may have come first
		return 0, fmt.Errorf("create the missing topic %q: %w", topic, nameRight(err, "Create"))
	}
	return partitions, nil
}

// nameRight adds the right to grant, if err is a refusal. Kafka's own text leaves it out.
func nameRight(err error, right string) error {
	if kafkaclient.HasCode(err, kafka.ErrTopicAuthorizationFailed, kafka.ErrClusterAuthorizationFailed) {
		return fmt.Errorf("%w; grant %s on it", err, right)
	}
	return err
}
