//go:build cgo

package relay

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"github.com/rs/zerolog"

	"github.com/seenlog/seenlog/consumer"
	"github.com/seenlog/seenlog/eventid"
	"github.com/seenlog/seenlog/internal/kafkaclient"
	"github.com/seenlog/seenlog/oauth"
)

// Config describes a relay.
type Config struct {
	Kafka           kafka.ConfigMap // with bootstrap.servers
	From, To, Group string
	Token           oauth.Source // for SASL/OAUTHBEARER, or nil
	NeverRecreated  bool         // From may be on brokers that give topics no IDs

	ID         eventid.Rule
	RequireID  bool   // a record without an ID stops the relay with consumer.ErrNoID
	DeadLetter string // with RequireID, the topic that takes such records instead

	Repository  consumer.Repository
	SharedState bool // other groups use the repository's IDs on purpose

	Timeout time.Duration // for looking at the topics
	Logger  zerolog.Logger
}

// Relay is a consumer whose target is a producer.
type Relay struct {
	Consumer *consumer.Consumer

	to         string
	partitions int32 // of the target
	producer   *kafkaclient.Producer
	broken     context.Context // ends with the first copy that fails
	fail       context.CancelCauseFunc
}

// Open checks the topics, creates those to write if they are missing, and returns a relay to run.
func Open(ctx context.Context, cfg Config) (*Relay, error) {
	r := &Relay{to: cfg.To}
	var err error
	if r.Consumer, err = newConsumer(cfg, r.copy); err != nil {
		return nil, err
	}

	r.broken, r.fail = context.WithCancelCause(context.Background())
	if r.producer, err = kafkaclient.NewProducer(producerOptions(cfg), r.onEvent); err != nil {
		return nil, err
	}
	if r.partitions, err = prepareTopics(ctx, r.producer, cfg); err != nil {
		return nil, errors.Join(r.producer.Explain(err), r.producer.Close())
	}
	return r, nil
}

func newConsumer(cfg Config, target consumer.SubscriberFunc) (*consumer.Consumer, error) {
	builder := consumer.NewConsumer().
		WithBaseConfig(cfg.Kafka).
		WithOAuthToken(cfg.Token).
		WithGroupID(cfg.Group).
		WithSubscription(consumer.Subscription{Topic: cfg.From}).
		WithTarget(target).
		WithIDRule(cfg.ID).
		WithDecoder(func(string, []byte) (any, error) { return nil, nil }).
		WithTransportProtocolHeader().
		WithCommitMode(consumer.CommitManual).
		WithRepository(cfg.Repository).
		WithLogger(cfg.Logger)
	if cfg.NeverRecreated {
		builder.WithTopicsNeverRecreated()
	}
	if cfg.SharedState {
		builder.WithSharedState()
	}
	if cfg.RequireID {
		builder.WithRequiredID()
	}
	if cfg.DeadLetter != "" {
		if !cfg.RequireID || cfg.DeadLetter == cfg.To {
			return nil, errors.New("the dead-letter topic takes records without an ID: require IDs, and name another topic than the target")
		}
		builder.WithDeadLetter(cfg.DeadLetter, math.MaxInt) // a refused copy must stop the relay, not be set aside
	}
	return builder.Build()
}

func producerOptions(cfg Config) kafkaclient.Options {
	return kafkaclient.Options{
		User:   cfg.Kafka,
		Token:  cfg.Token,
		Logger: cfg.Logger,
		Defaults: kafka.ConfigMap{
			"linger.ms":          1,
			"message.timeout.ms": 0,         // wait out an outage
			"message.max.bytes":  100 << 20, // the target's own limit decides
		},
		Required: kafka.ConfigMap{
			"acks":                       "all",
			"enable.idempotence":         true,
			"enable.gapless.guarantee":   true, // no copy overtakes one that failed
			"allow.auto.create.topics":   false,
			"go.delivery.report.fields":  "none",
			"delivery.report.only.error": nil,
			"transactional.id":           nil,
		},
	}
}

// Run copies until ctx ends or a copy fails, and then waits for the copies in flight.
func (r *Relay) Run(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(r.broken, cancel)()
	err := r.Consumer.Start(ctx)
	if err == nil {
		err = r.Consumer.Wait()
	}
	return errors.Join(context.Cause(r.broken), err, r.producer.Close())
}

// queuePause is the wait for room in the producer's queue.
const queuePause = 5 * time.Millisecond

func (r *Relay) copy(ctx context.Context, _ string, _ any, _ map[string]string) error {
	record := consumer.RecordFrom(ctx)
	m := record.Message()
	from := m.TopicPartition
	m.TopicPartition = kafka.TopicPartition{Topic: &r.to, Partition: from.Partition % r.partitions}
	m.Opaque = record
	for r.broken.Err() == nil {
		err := r.producer.Produce(m, nil)
		if err == nil {
			return nil
		}
		if !kafkaclient.HasCode(err, kafka.ErrQueueFull) {
			r.refused(from, err)
			break
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(queuePause):
		}
	}
	return context.Cause(r.broken)
}

func (r *Relay) onEvent(event kafka.Event) {
	switch event := event.(type) {
	case *kafka.Message:
		record := event.Opaque.(*consumer.Record)
		if err := event.TopicPartition.Error; err != nil {
			r.refused(record.Message().TopicPartition, err)
			record.Nack(err)
			return
		}
		record.Ack()
	case kafka.Error:
		if event.IsFatal() {
			r.fail(r.writeError("write", event))
		}
	}
}

func (r *Relay) refused(from kafka.TopicPartition, err error) {
	r.fail(r.writeError(fmt.Sprintf("copy %s partition %d offset %d", *from.Topic, from.Partition, from.Offset), err))
}

// writeError names every likely cause: the gapless guarantee hides the broker's code behind its own.
func (r *Relay) writeError(what string, err error) error {
	return fmt.Errorf("%s to %s: %w; check that the relay has Write on the target, and the target's max.message.bytes "+
		"and cleanup.policy (compaction needs keys), then start the relay again: nothing was skipped", what, r.to, r.producer.Explain(err))
}
