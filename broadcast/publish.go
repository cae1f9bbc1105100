package broadcast

import (
	"context"
	"fmt"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/seenlog/seenlog/internal/kafkaclient"
)

const (
	// defaultMaxBatch is librdkafka's batch.size and message.max.bytes, just
	// under Kafka's default limit.
	defaultMaxBatch = 1_000_000
	// recordOverhead bounds all that a batch of one record holds besides IDs.
	recordOverhead = 256
	// Larger records gain no speed, and delay those behind them.
	maxPayload = 256 << 10
)

// Publish queues a record for its Partition, and does not wait. Records for one
// partition are stored in the order of the calls. Each is tried until it is
// stored or refused, or the Topic is closed. A refusal goes to Config.OnFailure.
func (t *Topic) Publish(r Record) error {
	if t.cfg.ReadOnly {
		return ErrReadOnly
	}
	m, err := encode(r)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrRefused, err)
	}
	m.TopicPartition.Topic = &t.cfg.Topic

	t.inUse.RLock()
	defer t.inUse.RUnlock()
	if t.life.Err() != nil {
		return context.Cause(t.life)
	}
	if err := t.producer.Produce(m, nil); err != nil {
		return fmt.Errorf("%w: %w", ErrRefused, withFix(err))
	}
	return nil
}

// MaxPayload returns the most that the IDs of one record may add up to, by
// EncodedSize, for the client and the broker to take it.
func (t *Topic) MaxPayload() int {
	return min(t.maxBatch-recordOverhead, maxPayload)
}

func (t *Topic) openProducer(options kafkaclient.Options) error {
	opened := make(chan struct{})
	defer close(opened)
	producer, err := kafkaclient.NewProducer(options, func(event kafka.Event) {
		<-opened // an event can come before t.producer is set
		t.onProducerEvent(event)
	})
	if err != nil {
		return err
	}
	t.producer = producer
	t.admin, err = kafka.NewAdminClientFromProducer(producer.Producer)
	return err
}

// fitBatches replaces the producer if the topic would refuse its batches as too
// large, which only a connected client can find out.
func (t *Topic) fitBatches() error {
	clientLimit := sizeLimit(t.cfg.Kafka["message.max.bytes"], defaultMaxBatch)
	t.maxBatch = sizeLimit(t.settings["max.message.bytes"], clientLimit)
	if t.maxBatch == clientLimit || t.cfg.ReadOnly {
		return nil
	}
	if err := t.producer.Close(); err != nil {
		return err
	}
	options := t.cfg.producerOptions()
	options.Defaults["batch.size"] = t.maxBatch
	return t.openProducer(options)
}

func (t *Topic) onProducerEvent(event kafka.Event) {
	switch event := event.(type) {
	case kafka.Error:
		if event.IsFatal() {
			_ = t.breakOff(withFix(t.producer.Explain(event)))
		}
	case *kafka.Message:
		if event.TopicPartition.Error == nil || t.cfg.OnFailure == nil {
			return
		}
		header, _ := ourHeader(event)
		if r, _, err := decodeHeader(header); err == nil {
			t.cfg.OnFailure(event.TopicPartition.Partition, r.Token, t.deliveryError(event.TopicPartition.Error))
		}
	}
}

func (t *Topic) deliveryError(err error) error {
	if kafkaclient.HasCode(err, kafka.ErrTopicAuthorizationFailed, kafka.ErrClusterAuthorizationFailed,
		kafka.ErrMsgSizeTooLarge, kafka.ErrRecordListTooLarge, kafka.ErrInvalidRecord,
		kafka.ErrInvalidTimestamp, kafka.ErrPolicyViolation) {
		return fmt.Errorf("%w: %w", ErrRefused, withFix(err))
	}
	return t.producer.Explain(err)
}

// withFix adds the likely cure to an error from a write.
func withFix(err error) error {
	switch {
	case kafkaclient.HasCode(err, kafka.ErrTopicAuthorizationFailed, kafka.ErrClusterAuthorizationFailed):
		return fmt.Errorf("%w; grant Write on the topic", err)
	case kafkaclient.HasCode(err, kafka.ErrMsgSizeTooLarge, kafka.ErrRecordListTooLarge):
		return fmt.Errorf("%w; set the client's message.max.bytes no higher than the topic's max.message.bytes, and both above the longest ID", err)
	}
	return err
}
