package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"maps"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/seenlog/seenlog/bench/load"
)

// filledTopic returns a new topic with a record for each of the sequence's first count IDs.
func (t *trial) filledTopic(ctx context.Context, partitions, count int, record func(n int, id []byte) *kafka.Message) (string, error) {
	log.Printf("  writing %s records", grouped(count))
	topic, err := t.createTopic(ctx, partitions)
	if err != nil {
		return "", err
	}
	const chunk = 100_000
	config := t.clientConfig()
	maps.Copy(*config, kafka.ConfigMap{
		"enable.idempotence": true, "queue.buffering.max.messages": 2 * chunk,
		// As a string: the Go client refuses the bool, for the sake of per-message channels, which we do not use.
		"delivery.report.only.error": "true",
	})
	producer, err := kafka.NewProducer(config)
	if err != nil {
		return "", err
	}
	defer producer.Close()

	var id []byte
	for n := range count {
		id = load.AppendID(id[:0], int64(n))
		m := record(n, id)
		m.TopicPartition = kafka.TopicPartition{Topic: &topic, Partition: int32(n % partitions)}
		if err := producer.Produce(m, nil); err != nil {
			return "", err
		}
		if (n+1)%chunk != 0 && n+1 != count {
			continue
		}
		if left := producer.Flush(int(load.Patience.Milliseconds())); left > 0 || ctx.Err() != nil {
			return "", errors.Join(ctx.Err(), fmt.Errorf("topic %s is not filled: %d records or errors are left in the producer", topic, left))
		}
	}

	var stored int64
	for partition := range int32(partitions) {
		_, end, err := producer.QueryWatermarkOffsets(topic, partition, int(load.Patience.Milliseconds()))
		if err != nil {
			return "", err
		}
		stored += end
	}
	if stored != int64(count) {
		return "", fmt.Errorf("topic %s holds %d records, not %d", topic, stored, count)
	}
	return topic, nil
}
