//go:build cgo

package cutreader_test

import (
	"context"
	"fmt"
	"log"
	"strings"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/seenlog/seenlog/cutreader"
	"github.com/seenlog/seenlog/kafkatest"
)

func ExampleReader_LatestCompleteCut() {
	broker, err := kafkatest.Start()
	if err != nil {
		log.Fatal(err)
	}
	defer broker.Close()
	if err := broker.CreateTopic(cutreader.Topic, 50); err != nil {
		log.Panic(err)
	}

	consumer, err := kafka.NewConsumer(&kafka.ConfigMap{
		"bootstrap.servers":    strings.Join(broker.Brokers(), ","),
		"group.id":             "cut-reader", // required by the client, never joined
		"enable.auto.commit":   false,
		"enable.partition.eof": true,
	})
	if err != nil {
		log.Panic(err)
	}
	defer consumer.Close()

	cut, found, err := cutreader.New(consumer).LatestCompleteCut(context.Background(), "nightly")
	switch {
	case err != nil:
		log.Panic(err)
	case found:
		fmt.Println("rewind to", cut.TopicPartitions())
	default:
		fmt.Println("no cut yet")
	}
	// Output: no cut yet
}

func ExampleEncode() {
	now := time.Now()
	key, value, err := cutreader.Encode(cutreader.Cut{
		Group: "nightly", Epoch: 7, TriggeredAt: now, CompletedAt: now,
		Topics: []cutreader.TopicOffsets{{
			Name:       "orders",
			Partitions: []cutreader.PartitionOffset{{Partition: 0, Offset: 1024}, {Partition: 1, Offset: 2048}},
		}},
	})
	if err != nil {
		log.Fatal(err)
	}
	// Produce key and value to cutreader.Topic. A reader sees:
	cut, _, err := cutreader.Decode(key, value)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(cut.Group, cut.Epoch, cut.Status)
	fmt.Println(cut.TopicPartitions())
	fmt.Println(cut.Offsets("orders"), cut.Offsets("refunds"))
	fmt.Println(cut.Offset("orders", 1))
	fmt.Println(cut.Offset("orders", 2))
	// Output:
	// nightly 7 complete
	// [orders[0]@1024 orders[1]@2048]
	// map[0:1024 1:2048] map[]
	// 2048 true
	// 0 false
}
