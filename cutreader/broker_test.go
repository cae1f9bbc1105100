//go:build cgo

package cutreader_test

import (
	"encoding/binary"
	"hash/crc32"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"github.com/rs/zerolog"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/seenlog/seenlog/broadcast"
	"github.com/seenlog/seenlog/cutreader"
	"github.com/seenlog/seenlog/franz"
	"github.com/seenlog/seenlog/internal/testing/expect"
	"github.com/seenlog/seenlog/kafkatest"
)

// These tests put the real clients between the reader and the embedded broker.

type opener func(brokers []string, settings kafka.ConfigMap, opts ...cutreader.Option) *cutreader.Reader

// onEachSource runs a test with the caller's consumer, and with clients of the reader's own on both drivers.
func onEachSource(t *testing.T, test func(*testing.T, opener)) {
	t.Parallel()
	for name, driver := range map[string]broadcast.Driver{"consumer": nil, "librdkafka": broadcast.Librdkafka(), "franz-go": franz.Driver()} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, func(brokers []string, settings kafka.ConfigMap, opts ...cutreader.Option) *cutreader.Reader {
				if driver == nil {
					return cutreader.New(newConsumer(t, brokers, settings), opts...)
				}
				r, err := cutreader.Open(cutreader.Config{Brokers: brokers, Driver: driver, Kafka: settings, Logger: zerolog.Nop()}, opts...)
				expect.NoError(t, err)
				t.Cleanup(func() { expect.NoError(t, r.Close()) })
				return r
			})
		})
	}
}

func newConsumer(t *testing.T, brokers []string, settings kafka.ConfigMap) *kafka.Consumer {
	t.Helper()
	config := kafka.ConfigMap{
		"bootstrap.servers": strings.Join(brokers, ","), "group.id": "unused", "log_level": 0,
		"enable.auto.commit": false, "enable.partition.eof": true, "fetch.wait.max.ms": 10,
	}
	maps.Copy(config, settings)
	consumer, err := kafka.NewConsumer(&config)
	expect.NoError(t, err)
	t.Cleanup(func() { _ = consumer.Close() })
	return consumer
}

func produce(t *testing.T, brokers []string, partition int32, epochs ...int64) {
	t.Helper()
	producer, err := kafka.NewProducer(&kafka.ConfigMap{
		"bootstrap.servers": strings.Join(brokers, ","), "log_level": 0, "linger.ms": 0, "message.timeout.ms": 30000,
	})
	expect.NoError(t, err)
	defer producer.Close()
	reports := make(chan kafka.Event, 1)
	for _, epoch := range epochs {
		key, value := encode(t, group, epoch, cutreader.Complete)
		to := kafka.TopicPartition{Topic: new(cutreader.Topic), Partition: partition}
		expect.NoError(t, producer.Produce(&kafka.Message{TopicPartition: to, Key: key, Value: value}, reports))
		expect.NoError(t, (<-reports).(*kafka.Message).TopicPartition.Error)
	}
}

// faultyBroker gives the embedded broker itself, for its faults and hooks.
func faultyBroker(t *testing.T, opts ...kfake.Opt) *kfake.Cluster {
	t.Helper()
	cluster, err := kfake.NewCluster(append(opts, kfake.NumBrokers(1), kfake.SeedTopics(1, cutreader.Topic))...)
	expect.NoError(t, err)
	t.Cleanup(cluster.Close)
	return cluster
}

func TestATopicFromBeforeItExists(t *testing.T) {
	onEachSource(t, func(t *testing.T, open opener) {
		broker := kafkatest.New(t)
		r := open(broker.Brokers(), nil)
		wantIs(t, wantFailure(t.Context(), t, r), cutreader.ErrTopicMissing)
		expect.NoError(t, broker.CreateTopic(cutreader.Topic, 50))
		wantEpochs(t, r)
		produce(t, broker.Brokers(), 49, 1, 2)
		wantEpochs(t, r, 1, 2)
		produce(t, broker.Brokers(), 49, 3)
		produce(t, broker.Brokers(), 0, 4)
		wantEpochs(t, r, 1, 2, 3, 4)

		expect.NoError(t, r.Close())
		_ = wantFailure(t.Context(), t, r, "closed")
	})
}

func TestATopicRecreatedAndGrownLonger(t *testing.T) {
	onEachSource(t, func(t *testing.T, open opener) {
		cluster := faultyBroker(t)
		r := open(cluster.ListenAddrs(), nil)
		produce(t, cluster.ListenAddrs(), 0, 8, 9)
		wantEpochs(t, r, 8, 9)
		expect.NoError(t, cluster.DeleteTopic(cutreader.Topic))
		expect.NoError(t, cluster.CreateTopic(cutreader.Topic, 1, nil))
		produce(t, cluster.ListenAddrs(), 0, 1, 2, 3)
		wantEpochs(t, r, 1, 2, 3)
		expect.NoError(t, cluster.DeleteRecords(cutreader.Topic, 0, 3))
		wantEpochs(t, r)
	})
}

// When Kafka's cleaner removes all of the last batch's records, it keeps the batch's header. The
// embedded broker never does that, so the test answers the fetch with such a batch.
func TestATopicThatEndsInACompactedBatch(t *testing.T) {
	onEachSource(t, func(t *testing.T, open opener) {
		cluster := faultyBroker(t)
		produce(t, cluster.ListenAddrs(), 0, 1, 2, 3)
		const end = 3
		batch := (&kmsg.RecordBatch{Length: 49, Magic: 2, LastOffsetDelta: end - 1, ProducerID: -1}).AppendTo(nil)
		binary.BigEndian.PutUint32(batch[17:], crc32.Checksum(batch[21:], crc32.MakeTable(crc32.Castagnoli)))
		cluster.ControlKey(int16(kmsg.Fetch), func(request kmsg.Request) (kmsg.Response, error, bool) {
			topic := request.(*kmsg.FetchRequest).Topics[0]
			partition := kmsg.NewFetchResponseTopicPartition()
			partition.HighWatermark, partition.LastStableOffset, partition.RecordBatches = end, end, batch
			response := request.ResponseKind().(*kmsg.FetchResponse)
			response.Topics = []kmsg.FetchResponseTopic{{
				Topic: topic.Topic, TopicID: topic.TopicID, Partitions: []kmsg.FetchResponseTopicPartition{partition},
			}}
			return response, nil, true
		})
		wantEpochs(t, open(cluster.ListenAddrs(), nil))
	})
}

func TestAMissingACLIsNamed(t *testing.T) {
	onEachSource(t, func(t *testing.T, open opener) {
		for _, request := range []kmsg.Key{kmsg.Metadata, kmsg.ListOffsets, kmsg.Fetch} {
			cluster := faultyBroker(t)
			produce(t, cluster.ListenAddrs(), 0, 1)
			cluster.Fault(kfake.Fault{Keys: []kmsg.Key{request}, Err: kerr.TopicAuthorizationFailed, Count: -1})
			r := open(cluster.ListenAddrs(), nil)
			_ = wantFailure(t.Context(), t, r, "uthoriz")
		}
	})
}

func TestAWrongPasswordIsNamedButNotShown(t *testing.T) {
	onEachSource(t, func(t *testing.T, open opener) {
		cluster := faultyBroker(t, kfake.EnableSASL(), kfake.Superuser("PLAIN", "reader", "right"))
		r := open(cluster.ListenAddrs(), kafka.ConfigMap{
			"security.protocol": "SASL_PLAINTEXT", "sasl.mechanism": "PLAIN", "sasl.username": "reader", "sasl.password": "hunter2",
		}, cutreader.WithStallTimeout(2*time.Second))
		if err := wantFailure(t.Context(), t, r, "SASL"); strings.Contains(err.Error(), "hunter2") {
			t.Errorf("the password is in %q", err)
		}
	})
}

func TestAStoppedBrokerDoesNotHangARead(t *testing.T) {
	onEachSource(t, func(t *testing.T, open opener) {
		// The port of a broker that was closed could go to another test's.
		// After two seconds, a reader with a client of its own would give up by itself.
		r := open([]string{"127.0.0.1:1"}, nil, cutreader.WithStallTimeout(time.Second))
		wantIs(t, wantFailure(t.Context(), t, r, "refused"), cutreader.ErrStalled)
	})
}
