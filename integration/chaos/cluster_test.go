//go:build integration

package chaos

import (
	"context"
	"errors"
	"maps"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/seenlog/seenlog/broadcast"
	"github.com/seenlog/seenlog/integration/testbed"
	"github.com/seenlog/seenlog/internal/testing/expect"
)

const brokerCount = 3

// cluster is three brokers, each behind a proxy.
type cluster struct {
	*testbed.Cluster
	network *network
	admin   *kafka.AdminClient
}

func startCluster(t *testing.T) *cluster {
	c := &cluster{network: newNetwork()}
	t.Cleanup(c.network.close)
	c.Cluster = must(testbed.StartCluster(t.Context(), testbed.Options{
		Nodes: brokerCount, Advertise: c.network.proxy,
		Properties: map[string]string{
			"default.replication.factor": "3", "min.insync.replicas": "2",
			"auto.leader.rebalance.enable":   "false", // it would be a fault that nobody recorded
			"log.cleaner.dedupe.buffer.size": "2097152",
		},
	}))(t)
	t.Cleanup(func() { expect.NoError(t, c.Close()) })
	c.admin = must(kafka.NewAdminClient(c.clientConfig(nil)))(t)
	t.Cleanup(c.admin.Close)
	return c
}

func (c *cluster) clientConfig(more kafka.ConfigMap) *kafka.ConfigMap {
	config := kafka.ConfigMap{
		"bootstrap.servers": strings.Join(c.Brokers(), ","), "log_level": 0,
		"reconnect.backoff.max.ms": 500, "topic.metadata.refresh.interval.ms": 2000,
	}
	maps.Copy(config, more)
	return &config
}

func (c *cluster) createTopics(t *testing.T, topics namespace) {
	for _, topic := range stateTopics() {
		c.createStateTopic(t, topics, topic)
	}
	expect.NoError(t, testbed.CreateTopic(t.Context(), c.admin, topics.events(), 3, nil))
}

// createStateTopic has it compacted as eagerly as its lag allows.
func (c *cluster) createStateTopic(t *testing.T, topics namespace, topic stateTopic) {
	millis := func(d time.Duration) string { return strconv.FormatInt(d.Milliseconds(), 10) }
	expect.NoError(t, testbed.CreateTopic(t.Context(), c.admin, topics.state(topic), int(topic.rules.Partitions), map[string]string{
		"cleanup.policy": "compact,delete", "message.timestamp.type": "LogAppendTime",
		"min.compaction.lag.ms": millis(topic.lag), "segment.ms": millis(max(time.Second, topic.lag/12)), "min.cleanable.dirty.ratio": "0.05",
		"segment.index.bytes": "65536", "file.delete.delay.ms": "1000",
	}))
}

// partitions describes a topic, or returns nothing if the broker that was asked did not answer.
func (c *cluster) partitions(topic string) []kafka.PartitionMetadata {
	metadata, err := c.admin.GetMetadata(&topic, false, 1000)
	if err != nil {
		return nil
	}
	return metadata.Topics[topic].Partitions
}

// inSync reports whether every partition has a leader and all its replicas.
func (c *cluster) inSync() bool {
	metadata, err := c.admin.GetMetadata(nil, true, 1000)
	if err != nil || len(metadata.Brokers) < brokerCount {
		return false
	}
	for _, topic := range metadata.Topics {
		for _, partition := range topic.Partitions {
			if partition.Leader < 0 || len(partition.Isrs) < brokerCount {
				return false
			}
		}
	}
	return true
}

// compacted reports whether records are really gone from a state topic's first partition.
func (c *cluster) compacted(t *testing.T, name string) bool {
	topic := must(broadcast.Connect(t.Context(), broadcast.Config{Brokers: c.Brokers(), Topic: name, ReadOnly: true}))(t)
	defer topic.Close()
	ends := must(topic.Ends(t.Context()))(t)
	from := append([]int64{0}, ends[1:]...)
	errFound := errors.New("found a gap")
	err := topic.Read(t.Context(), from, ends, func(records []broadcast.Record) error {
		for _, record := range records {
			if record.Action == broadcast.Gap {
				return errFound
			}
		}
		return nil
	})
	if !errors.Is(err, errFound) {
		expect.NoError(t, err)
	}
	return err != nil
}

const (
	eventBeat     = 500 * time.Millisecond
	eventsPerBeat = 20
)

// publishEvents feeds the consumers each event twice, mostly on two partitions.
// The function that it returns stops that, and gives the IDs once all are stored.
func (c *cluster) publishEvents(t *testing.T, topic string) (finish func() []uint32) {
	producer := must(kafka.NewProducer(c.clientConfig(kafka.ConfigMap{
		"enable.idempotence": true, "linger.ms": 100, "sticky.partitioning.linger.ms": 0, "message.timeout.ms": 0,
	})))(t)
	failures := make(chan error, 1)
	fail := func(err error) {
		select {
		case failures <- err:
		default:
		}
	}
	go func() {
		for event := range producer.Events() {
			if message, ok := event.(*kafka.Message); ok && message.TopicPartition.Error != nil {
				fail(message.TopicPartition.Error)
			}
		}
	}()

	ctx, stop := context.WithCancel(t.Context())
	stopped := make(chan struct{})
	var keys []uint32
	go func() {
		defer close(stopped)
		for sleep(ctx, eventBeat) {
			for range eventsPerBeat {
				key := firstEvent + uint32(len(keys))
				keys = append(keys, key)
				event := &kafka.Message{
					TopicPartition: kafka.TopicPartition{Topic: &topic, Partition: kafka.PartitionAny},
					Headers:        []kafka.Header{{Key: "event_id", Value: []byte(idOf(key))}},
				}
				for copied := range uint32(2) {
					event.Key = recordKey(key, copied)
					if err := producer.Produce(event, nil); err != nil {
						fail(err)
					}
				}
			}
		}
	}()
	t.Cleanup(func() {
		<-stopped
		producer.Close()
	})

	return func() []uint32 {
		stop()
		<-stopped
		if left := producer.Flush(int(patience.Milliseconds())); left > 0 {
			t.Fatalf("%d events were not published", left)
		}
		if len(failures) > 0 {
			t.Fatalf("publish an event: %v", <-failures)
		}
		return keys
	}
}

// recordKey gives an event's two copies no key, one key, or a key each.
func recordKey(event, copied uint32) []byte {
	if event%3 == 0 {
		return nil
	}
	return []byte(idOf((event + copied*(event%3-1)) % 16))
}
