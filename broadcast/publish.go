package broadcast

import (
	"context"
	"fmt"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/seenlog/seenlog/internal/kafkaclient"
	"github.com/seenlog/seenlog/internal/record"
)

const (
	// defaultMaxBatch is librdkafka's batch.size and message.max.bytes, just
	// under Kafka's default limit.
	defaultMaxBatch = 1_000_000
	// recordOverhead bounds all that a batch of one record holds besides IDs.
	recordOverhead = 256
	// maxFraming bounds what Kafka adds to a lone record's key, value and header value:
	// 66 fixed bytes, the header's name, and four lengths of up to three bytes.
	maxFraming = 66 + len(record.HeaderName) + 4*3
	// Larger records gain no speed, and delay those behind them.
	maxPayload = 256 << 10
)

// Publish queues a record for its Partition, and does not wait. Records for one
// partition are stored in the order of the calls. Each is tried until it is
// stored or the Topic is closed. If the broker refuses one, the Topic breaks.
func (t *Topic) Publish(r Record) error {
	if t.cfg.ReadOnly {
		return ErrReadOnly
	}
	encoded, err := record.Encode(&r)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrRefused, err)
	}
	m := &kafka.Message{
		TopicPartition: kafka.TopicPartition{Topic: &t.cfg.Topic, Partition: r.Partition},
		Key:            encoded.Key, Value: encoded.Value, Headers: []kafka.Header{{Key: record.HeaderName, Value: encoded.Header}},
	}
	if encoded.Meta != nil {
		m.Headers = append(m.Headers, kafka.Header{Key: record.MetaName, Value: encoded.Meta})
	}
	// Left to the broker, one long ID would break the Topic for every caller.
	if size := maxFraming + len(m.Key) + len(m.Value) + len(m.Headers[0].Value); size > t.maxBatch {
		return fmt.Errorf("%w: a record of up to %d bytes is over the limit of %d; raise the topic's max.message.bytes "+
			"or the client's message.max.bytes", ErrRefused, size, t.maxBatch)
	}

	t.inUse.RLock()
	defer t.inUse.RUnlock()
	if t.life.Err() != nil {
		return context.Cause(t.life)
	}
	// A fatal error is about to break the Topic, with a better account of the cause.
	if err := t.producer.Produce(m, nil); err != nil && !kafkaclient.HasCode(err, kafka.ErrFatal) {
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

// onProducerEvent breaks the Topic when a write fails. A refusal also shows as a gapless
// error and as purged records, but only the refused record's report has the broker's code.
func (t *Topic) onProducerEvent(event kafka.Event) {
	var err error
	switch event := event.(type) {
	case kafka.Error:
		if event.IsFatal() {
			err = event
		}
	case *kafka.Message:
		err = event.TopicPartition.Error
	}
	if err != nil && !kafkaclient.HasCode(err, kafka.ErrGaplessGuarantee, kafka.ErrPurgeQueue, kafka.ErrPurgeInflight) {
		_ = t.breakOff(writeError(t.producer.Explain(err)))
	}
}

func writeError(err error) error {
	if kafkaclient.HasCode(err, kafka.ErrTopicAuthorizationFailed, kafka.ErrClusterAuthorizationFailed,
		kafka.ErrMsgSizeTooLarge, kafka.ErrRecordListTooLarge, kafka.ErrInvalidRecord,
		kafka.ErrInvalidTimestamp, kafka.ErrPolicyViolation, kafka.ErrInvalidRequiredAcks,
		kafka.ErrUnsupportedCompressionType, kafka.ErrUnsupportedForMessageFormat) {
		return fmt.Errorf("%w: %w", ErrRefused, withFix(err))
	}
	return fmt.Errorf("a write failed: %w", err)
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
