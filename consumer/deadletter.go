//go:build cgo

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

// longestText bounds the error and the group in a dead letter's headers, in bytes.
const longestText = 1024

const conflictHeader = "seenlog.conflict"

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
		Token:  s.token,
		Logger: s.logger,
		Defaults: kafka.ConfigMap{
			"batch.num.messages":       1, // the topic's size limit applies to a batch
			"linger.ms":                0,
			"message.timeout.ms":       10_000,
			"message.max.bytes":        100 << 20, // the topic's own limit decides
			"reconnect.backoff.max.ms": reconnectMs,
			"partitioner":              "murmur2_random",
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

// write returns once the brokers have acknowledged the dead letter. Where the failure headers would
// make it too large, it keeps only the record's place, and then none; omitted counts the rest.
func (d *deadLetters) write(ctx context.Context, e *entry) (omitted int, err error) {
	all, place := d.failureHeaders(e)
	// A record that failed before has an earlier set.
	own := slices.DeleteFunc(slices.Clone(e.message.Headers), func(old kafka.Header) bool {
		return old.Key == conflictHeader || slices.ContainsFunc(all, func(h kafka.Header) bool { return h.Key == old.Key })
	})
	fix := "raise its max.message.bytes, or set compression.type if the source is compressed"
	for _, failure := range [][]kafka.Header{all, place, nil} {
		err = d.send(ctx, &kafka.Message{
			TopicPartition: kafka.TopicPartition{Topic: &d.topic, Partition: kafka.PartitionAny},
			Key:            e.message.Key,
			Value:          e.message.Value,
			Headers:        slices.Concat(own, failure),
		})
		if err == nil {
			return len(all) - len(failure), nil
		}
		if !kafkaclient.HasCode(err, kafka.ErrMsgSizeTooLarge, kafka.ErrRecordListTooLarge) {
			fix = "it must exist and allow Write"
			break
		}
	}
	return 0, fmt.Errorf("write to the dead-letter topic %s: %w; %s", d.topic, d.producer.Explain(err), fix)
}

func (d *deadLetters) send(ctx context.Context, letter *kafka.Message) error {
	report := make(chan kafka.Event, 1)
	if err := d.produce(letter, report); err != nil {
		return err
	}
	select {
	case event := <-report:
		return event.(*kafka.Message).TopicPartition.Error
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (d *deadLetters) produce(letter *kafka.Message, report chan kafka.Event) error {
	d.mu.RLock()
	defer d.mu.RUnlock()
	if d.closed {
		return errors.New("the consumer has stopped")
	}
	return d.producer.Produce(letter, report)
}

// failureHeaders returns the whole set, and the part of it that says where the record was.
func (d *deadLetters) failureHeaders(e *entry) (all, place []kafka.Header) {
	header := func(name, value string) kafka.Header {
		return kafka.Header{Key: "seenlog." + name, Value: []byte(value)}
	}
	at := e.message.TopicPartition
	all = []kafka.Header{
		header("error", shorten(fmt.Sprint(e.lastError))),
		header("topic", *at.Topic),
		header("partition", strconv.Itoa(int(at.Partition))),
		header("offset", strconv.FormatInt(e.offset, 10)),
		header("group", shorten(d.group)),
		header("id", e.id),
		header("tries", strconv.Itoa(e.failures)),
		header("timestamp", strconv.FormatInt(max(e.message.Timestamp.UnixMilli(), -1), 10)), // -1 is Kafka's none
	}
	if e.conflict {
		conflict := kafka.Header{Key: conflictHeader, Value: []byte("true")}
		return append(all, conflict), append(all[1:4:4], conflict)
	}
	return all, all[1:4]
}

// shorten returns valid UTF-8 of at most longestText bytes.
func shorten(text string) string {
	text = strings.ToValidUTF8(text, "\uFFFD")
	return strings.ToValidUTF8(text[:min(len(text), longestText)], "")
}

func (d *deadLetters) close() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.closed = true
	return d.producer.Close()
}
