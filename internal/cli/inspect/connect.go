package inspect

import (
	"cmp"
	"context"
	"errors"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/seenlog/seenlog/broadcast"
	"github.com/seenlog/seenlog/internal/kafkaclient"
)

// WithTopic lends use a read-only connection to a state topic.
func WithTopic(ctx context.Context, cfg broadcast.Config, use func(*broadcast.Topic) error) error {
	cfg.ReadOnly = true
	topic, err := broadcast.Connect(ctx, cfg)
	if err != nil {
		return err
	}
	err = use(topic)
	return errors.Join(err, topic.Close())
}

// Describe asks about a topic and this client's rights to it. It fails, with the
// likely cause, if the cluster does not answer. What the cluster has against the
// topic is in the description's Error.
func Describe(ctx context.Context, cfg broadcast.Config) (found kafka.TopicDescription, err error) {
	producer, err := kafkaclient.NewProducer(kafkaclient.Options{
		Brokers: cfg.Brokers, User: cfg.Kafka, Logger: cfg.Logger,
		Required: kafka.ConfigMap{"allow.auto.create.topics": false},
	}, nil)
	if err != nil {
		return found, err
	}
	defer func() { err = errors.Join(err, producer.Close()) }()
	admin, err := kafka.NewAdminClientFromProducer(producer.Producer)
	if err != nil {
		return found, err
	}

	ctx, cancel := context.WithTimeout(ctx, cmp.Or(cfg.Timeout, broadcast.DefaultTimeout))
	defer cancel()
	err = producer.Guard(ctx, func(ctx context.Context) error {
		result, err := admin.DescribeTopics(ctx, kafka.NewTopicCollectionOfTopicNames([]string{cfg.Topic}),
			kafka.SetAdminOptionIncludeAuthorizedOperations(true))
		if err != nil {
			return producer.Explain(err)
		}
		if len(result.TopicDescriptions) != 1 {
			return errors.New("the broker did not describe the topic that was asked for")
		}
		found = result.TopicDescriptions[0]
		return nil
	})
	return found, err
}
