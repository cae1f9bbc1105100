//go:build cgo

// Package recordtest writes and reads records for tests, on any broker. Every
// failure ends the test, so call it from the test's own goroutine.
package recordtest

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/seenlog/seenlog/eventid"
	"github.com/seenlog/seenlog/internal/kafka/librdkafka"
	"github.com/seenlog/seenlog/internal/testing/expect"
)

const patience = time.Minute

// Client reaches one cluster.
type Client struct {
	tb      testing.TB
	brokers []string
	offsets map[string]*librdkafka.Consumer // by group
}

func New(tb testing.TB, brokers []string) *Client {
	return &Client{tb: tb, brokers: brokers, offsets: map[string]*librdkafka.Consumer{}}
}

// Config returns the settings that reach the cluster.
func (c *Client) Config() kafka.ConfigMap {
	return kafka.ConfigMap{"bootstrap.servers": strings.Join(c.brokers, ",")}
}

// Event returns a record for a partition, with the ID as its event_id and its value.
func Event(partition int, id string) *kafka.Message {
	return &kafka.Message{
		TopicPartition: kafka.TopicPartition{Partition: int32(partition)},
		Value:          []byte(id),
		Headers:        []kafka.Header{{Key: eventid.Header, Value: []byte(id)}},
	}
}

// Events returns an Event for each ID.
func Events(partition int, ids ...string) []*kafka.Message {
	events := make([]*kafka.Message, len(ids))
	for i, id := range ids {
		events[i] = Event(partition, id)
	}
	return events
}

// IDs returns prefix0, prefix1 and so on.
func IDs(prefix string, n int) []string {
	ids := make([]string, n)
	for i := range ids {
		ids[i] = fmt.Sprint(prefix, i)
	}
	return ids
}

// Write returns once the records are stored, in order.
func (c *Client) Write(topic string, records ...*kafka.Message) {
	c.tb.Helper()
	c.StartWriting(topic, records...)()
}

// StartWriting is Write in two steps. Each call has a new producer, which knows
// nothing of earlier topics of the same name.
func (c *Client) StartWriting(topic string, records ...*kafka.Message) (wait func()) {
	c.tb.Helper()
	reports := make(chan kafka.Event, len(records))
	producer, err := librdkafka.NewProducer(librdkafka.Options{Brokers: c.brokers, Defaults: kafka.ConfigMap{
		"max.in.flight": 1, "linger.ms": 2, "allow.auto.create.topics": false, "go.delivery.report.fields": "none",
		"message.timeout.ms": int(patience.Milliseconds()), "queue.buffering.max.messages": 0,
	}}, nil)
	expect.NoError(c.tb, err)
	c.tb.Cleanup(func() { producer.Close() })
	// Asking at once spares the wait for librdkafka's next scan of unknown topics.
	_, err = producer.GetMetadata(&topic, false, int(patience.Milliseconds()))
	expect.NoError(c.tb, err)
	for _, record := range records {
		record.TopicPartition.Topic = &topic
		expect.NoError(c.tb, producer.Produce(record, reports))
	}
	return func() {
		c.tb.Helper()
		defer producer.Close()
		for range records {
			expect.NoError(c.tb, (<-reports).(*kafka.Message).TopicPartition.Error)
		}
	}
}

// Read returns all that a partition holds now. It waits for open transactions, since a producer
// hears of its commit before the marker is written.
func (c *Client) Read(topic string, partition int) []*kafka.Message {
	c.tb.Helper()
	reader := c.consumer("recordtest")
	defer reader.Close()
	expect.NoError(c.tb, reader.Assign([]kafka.TopicPartition{{Topic: &topic, Partition: int32(partition), Offset: kafka.OffsetBeginning}}))
	var records []*kafka.Message
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); {
		switch event := reader.Poll(100).(type) {
		case *kafka.Message:
			records = append(records, event)
		case kafka.PartitionEOF:
			_, end, err := reader.GetWatermarkOffsets(topic, int32(partition))
			expect.NoError(c.tb, err)
			if int64(event.Offset) >= end {
				return records
			}
		}
	}
	c.tb.Fatalf("did not reach the end of %s partition %d", topic, partition)
	return nil
}

// Delete returns once a broker has dropped the topic. The controller answers first, while a busy broker
// would still take writes to it.
func (c *Client) Delete(topic string) {
	c.tb.Helper()
	admin, err := kafka.NewAdminClient(&kafka.ConfigMap{"bootstrap.servers": strings.Join(c.brokers, ","), "log_level": 0})
	expect.NoError(c.tb, err)
	defer admin.Close()
	results, err := admin.DeleteTopics(c.tb.Context(), []string{topic})
	if err != nil || results[0].Error.Code() != kafka.ErrNoError {
		c.tb.Fatalf("delete %s: %v, %v", topic, err, results)
	}
	expect.Eventually(c.tb, "the broker to drop "+topic, func() bool {
		metadata, err := admin.GetMetadata(nil, true, int(patience.Milliseconds()))
		return err == nil && len(metadata.Topics[topic].Partitions) == 0
	})
}

// Committed returns a group's offset, or 0 if it has none.
func (c *Client) Committed(group, topic string, partition int) int64 {
	c.tb.Helper()
	return max(0, int64(c.stored(group, topic, partition).Offset))
}

// CommittedMetadata returns the text that came with a group's offset.
func (c *Client) CommittedMetadata(group, topic string, partition int) string {
	c.tb.Helper()
	if text := c.stored(group, topic, partition).Metadata; text != nil {
		return *text
	}
	return ""
}

func (c *Client) stored(group, topic string, partition int) kafka.TopicPartition {
	c.tb.Helper()
	if c.offsets[group] == nil {
		client := c.consumer(group)
		c.offsets[group] = client
		c.tb.Cleanup(func() { client.Close() })
	}
	stored, err := c.offsets[group].Committed([]kafka.TopicPartition{{Topic: &topic, Partition: int32(partition)}}, int(patience.Milliseconds()))
	if librdkafka.HasCode(err, kafka.ErrGroupIDNotFound) {
		return kafka.TopicPartition{}
	}
	expect.NoError(c.tb, err)
	expect.NoError(c.tb, stored[0].Error)
	return stored[0]
}

// Commit sets the offset of a group that has no members, as an operator's tool would.
func (c *Client) Commit(group, topic string, partition int, offset int64, metadata string) {
	c.tb.Helper()
	client := c.consumer(group)
	defer client.Close()
	stored, err := client.CommitOffsets([]kafka.TopicPartition{
		{Topic: &topic, Partition: int32(partition), Offset: kafka.Offset(offset), Metadata: &metadata},
	})
	expect.NoError(c.tb, err)
	expect.NoError(c.tb, stored[0].Error)
}

func (c *Client) consumer(group string) *librdkafka.Consumer {
	c.tb.Helper()
	client, err := librdkafka.NewConsumer(librdkafka.Options{Brokers: c.brokers, Defaults: kafka.ConfigMap{
		"group.id": group, "enable.auto.commit": false, "enable.partition.eof": true, "fetch.wait.max.ms": 10,
		"fetch.queue.backoff.ms": 10,
	}})
	expect.NoError(c.tb, err)
	return client
}
