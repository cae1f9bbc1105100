package consumer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/seenlog/seenlog/internal/kafkaclient"
)

// longestError keeps an error's text from making a dead letter too large to write.
const longestError = 1024

type deadLetterPolicy struct {
	topic string
	tries int
}

// deadLetters writes the records that have had their tries.
type deadLetters struct {
	topic, group string

	mu       sync.RWMutex // Produce must not overlap Close, and abandoned work may still call it
	producer *kafkaclient.Producer
	closed   bool
}

func (s *settings) deadLetterClientOptions() kafkaclient.Options {
	return kafkaclient.Options{
		User:   s.base,
		Logger: s.logger,
		Defaults: kafka.ConfigMap{
			"linger.ms":          0,
			"message.timeout.ms": 10_000,
			"message.max.bytes":  100 << 20, // the topic's own limit decides
			"partitioner":        "murmur2_random",
		},
		Required: kafka.ConfigMap{
			"acks":                      "all",
			"allow.auto.create.topics":  false,
			"go.delivery.report.fields": "none",
			// With it, successes would go unreported.
			"delivery.report.only.error": nil,
		},
	}
}

func newDeadLetters(s *settings) (*deadLetters, error) {
	producer, err := kafkaclient.NewProducer(s.deadLetterClientOptions(), nil)
	if err != nil {
		return nil, err
	}
	return &deadLetters{topic: s.deadLetter.topic, group: s.group, producer: producer}, nil
}

// write returns once the brokers have acknowledged the dead letter.
func (d *deadLetters) write(ctx context.Context, e *entry) error {
	report := make(chan kafka.Event, 1)
	err := d.produce(d.letter(e), report)
	if err == nil {
		select {
		case event := <-report:
			err = event.(*kafka.Message).TopicPartition.Error
		case <-ctx.Done():
			err = context.Cause(ctx)
		}
	}
	if err != nil {
		return fmt.Errorf("write to the dead-letter topic %s: %w; it must exist and allow Write", d.topic, d.producer.Explain(err))
	}
	return nil
}

func (d *deadLetters) produce(letter *kafka.Message, report chan kafka.Event) error {
	d.mu.RLock()
	defer d.mu.RUnlock()
	if d.closed {
		return errors.New("the consumer has stopped")
	}
	return d.producer.Produce(letter, report)
}

func (d *deadLetters) letter(e *entry) *kafka.Message {
	m, cause := e.message, fmt.Sprint(e.lastError)
	header := func(name, value string) kafka.Header {
		return kafka.Header{Key: "seenlog." + name, Value: []byte(value)}
	}
	return &kafka.Message{
		TopicPartition: kafka.TopicPartition{Topic: &d.topic, Partition: kafka.PartitionAny},
		Key:            m.Key,
		Value:          m.Value,
		Headers: append(slices.Clip(m.Headers),
			header("error", strings.ToValidUTF8(cause[:min(len(cause), longestError)], "\uFFFD")),
			header("topic", *m.TopicPartition.Topic),
			header("partition", strconv.Itoa(int(m.TopicPartition.Partition))),
			header("offset", strconv.FormatInt(e.offset, 10)),
			header("group", d.group),
			header("id", e.id),
			header("tries", strconv.Itoa(e.failures)),
		),
	}
}

func (d *deadLetters) close() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.closed = true
	return d.producer.Close()
}
