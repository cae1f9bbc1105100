package broadcast

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/seenlog/seenlog/internal/kafkaclient"
)

// setUp finds the topic, or creates it. It never alters one that exists.
func (t *Topic) setUp(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, t.cfg.timeout())
	defer cancel()

	var found kafka.TopicDescription
	describe := func(ctx context.Context) (err error) {
		found, err = t.describe(ctx)
		return err
	}
	err := t.producer.Guard(ctx, func(ctx context.Context) error { return t.persist(ctx, describe) })
	if errors.Is(err, ErrTopicMissing) && t.cfg.Create != nil && !t.cfg.ReadOnly {
		if err := t.create(ctx); err != nil {
			return err
		}
		// Brokers learn of a new topic a moment after the controller.
		err = t.persist(ctx, describe, ErrTopicMissing)
	}
	if err != nil {
		return err
	}
	t.id = found.TopicID.String()
	t.progress.grow(len(found.Partitions))

	err = t.persist(ctx, t.describeSettings)
	if kafkaclient.HasCode(err, kafka.ErrTopicAuthorizationFailed, kafka.ErrUnsupportedFeature) {
		t.cfg.Logger.Warn().Err(err).Str("topic", t.cfg.Topic).
			Msg("cannot check the state topic's settings; grant DescribeConfigs on it")
		return nil
	}
	return err
}

func (t *Topic) describe(ctx context.Context) (kafka.TopicDescription, error) {
	result, err := t.admin.DescribeTopics(ctx, kafka.NewTopicCollectionOfTopicNames([]string{t.cfg.Topic}))
	var found kafka.TopicDescription
	if err == nil {
		found, err = only(result.TopicDescriptions)
	}
	if err == nil {
		err = failure(found.Error)
	}
	switch {
	case kafkaclient.HasCode(err, kafka.ErrUnknownTopicOrPart):
		return found, fmt.Errorf("%w: %q; check the name, or let a writer create it", ErrTopicMissing, t.cfg.Topic)
	case kafkaclient.HasCode(err, kafka.ErrTopicAuthorizationFailed):
		return found, fmt.Errorf("describe topic %q: %w; grant Read and Write on it", t.cfg.Topic, err)
	case err != nil:
		return found, fmt.Errorf("describe topic %q: %w", t.cfg.Topic, err)
	}
	return found, nil
}

func (t *Topic) create(ctx context.Context) error {
	err := t.persist(ctx, func(ctx context.Context) error {
		results, err := t.admin.CreateTopics(ctx, []kafka.TopicSpecification{t.cfg.Create.specification(t.cfg.Topic)})
		if err != nil {
			return err
		}
		result, err := only(results)
		return errors.Join(err, failure(result.Error))
	})
	switch {
	case err == nil:
		t.cfg.Logger.Info().Str("topic", t.cfg.Topic).Msg("created the state topic")
	case kafkaclient.HasCode(err, kafka.ErrTopicAlreadyExists): // another replica was first
	case kafkaclient.HasCode(err, kafka.ErrTopicAuthorizationFailed, kafka.ErrClusterAuthorizationFailed):
		return fmt.Errorf("create topic %q: %w; grant Create on it, or create it beforehand", t.cfg.Topic, err)
	default:
		return fmt.Errorf("create topic %q: %w", t.cfg.Topic, err)
	}
	return nil
}

func (t *Topic) describeSettings(ctx context.Context) error {
	results, err := t.admin.DescribeConfigs(ctx, []kafka.ConfigResource{{Type: kafka.ResourceTopic, Name: t.cfg.Topic}})
	var result kafka.ConfigResourceResult
	if err == nil {
		result, err = only(results)
	}
	if err = errors.Join(err, failure(result.Error)); err != nil {
		return fmt.Errorf("describe the settings of topic %q: %w", t.cfg.Topic, err)
	}
	t.settings = Settings{}
	for name, entry := range result.Config {
		t.settings[name] = entry.Value
	}
	return nil
}

// persist repeats a request through faults that pass, such as a leader
// election or any of those given, for at most the timeout.
func (t *Topic) persist(ctx context.Context, request func(context.Context) error, passing ...error) error {
	ctx, cancel := context.WithTimeout(ctx, t.cfg.timeout())
	defer cancel()
	pauses := &backoff.ExponentialBackOff{
		InitialInterval: 10 * time.Millisecond, MaxInterval: 500 * time.Millisecond, Multiplier: 2, RandomizationFactor: 0.5,
	}
	var last error
	_, err := backoff.Retry(ctx, func() (struct{}, error) {
		last = request(ctx)
		if last == nil || passes(last, passing) {
			return struct{}{}, last
		}
		return struct{}{}, backoff.Permanent(last)
	}, backoff.WithBackOff(pauses), backoff.WithMaxElapsedTime(0))
	if err != nil && !errors.Is(last, err) {
		last = fmt.Errorf("%w: %w", err, last)
	}
	return t.producer.Explain(last)
}

func passes(err error, passing []error) bool {
	return slices.ContainsFunc(passing, func(target error) bool { return errors.Is(err, target) }) ||
		kafkaclient.HasCode(err, kafka.ErrTransport, kafka.ErrTimedOut, kafka.ErrTimedOutQueue, kafka.ErrAllBrokersDown,
			kafka.ErrDestroy, kafka.ErrDestroyBroker, kafka.ErrRequestTimedOut, kafka.ErrNetworkException,
			kafka.ErrLeaderNotAvailable, kafka.ErrNotLeaderForPartition, kafka.ErrOffsetNotAvailable,
			kafka.ErrUnknownTopicOrPart, kafka.ErrUnknownTopic, kafka.ErrUnknownPartition, kafka.ErrUnknownTopicID,
			kafka.ErrFencedLeaderEpoch, kafka.ErrUnknownLeaderEpoch, kafka.ErrNotController,
			kafka.ErrReplicaNotAvailable, kafka.ErrBrokerNotAvailable, kafka.ErrKafkaStorageError)
}

// failure turns the client's "no error" value into nil.
func failure(err kafka.Error) error {
	if err.Code() == kafka.ErrNoError {
		return nil
	}
	return err
}

func only[T any](answers []T) (answer T, err error) {
	if len(answers) != 1 {
		return answer, fmt.Errorf("the broker gave %d answers to one question", len(answers))
	}
	return answers[0], nil
}
