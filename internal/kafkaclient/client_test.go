package kafkaclient_test

import (
	"sync/atomic"
	"testing"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/seenlog/seenlog/internal/faketest"
	"github.com/seenlog/seenlog/internal/kafkaclient"
)

// The hang takes a race, so this checks that its condition never arises.
func TestWaitingAssignmentIsAnsweredBeforeClosingBegins(t *testing.T) {
	for name, settings := range map[string]kafka.ConfigMap{
		"eager":       {},
		"cooperative": {"partition.assignment.strategy": "cooperative-sticky"},
		"static":      {"group.instance.id": "a"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cluster := faketest.New(t, kfake.SeedTopics(1, "source"))
			beaten, left := received(cluster, kmsg.Heartbeat), received(cluster, kmsg.LeaveGroup)
			client, err := kafkaclient.NewConsumer(kafkaclient.Options{
				Brokers: cluster.ListenAddrs(), User: settings,
				Defaults: kafka.ConfigMap{"group.id": "group", "heartbeat.interval.ms": 50},
			})
			if err != nil {
				t.Fatal(err)
			}
			var held []kafka.TopicPartition // a closing client takes no partitions
			if err := client.Subscribe("source", func(c *kafka.Consumer, event kafka.Event) error {
				assigned, ok := event.(kafka.AssignedPartitions)
				if !ok {
					return nil
				}
				assign := c.Assign
				if name == "cooperative" {
					assign = c.IncrementalAssign
				}
				err := assign(assigned.Partitions)
				held, _ = c.Assignment()
				return err
			}); err != nil {
				t.Fatal(err)
			}
			faketest.Eventually(t, "a heartbeat, which follows the assignment", beaten.Load)

			if err := client.Close(); err != nil || len(held) != 1 {
				t.Fatalf("Close returned %v, and the assignment gave %v", err, held)
			}
			if name != "static" {
				faketest.Eventually(t, "the member to leave", left.Load)
			} else if left.Load() {
				t.Error("the static member gave up its place")
			}
		})
	}
}

func received(cluster *kfake.Cluster, key kmsg.Key) *atomic.Bool {
	var seen atomic.Bool
	cluster.ControlKey(key.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		seen.Store(true)
		return nil, nil, false
	})
	return &seen
}
