//go:build cgo

package consumer_test

import (
	"context"
	"fmt"
	"log"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/seenlog/seenlog/consumer"
	"github.com/seenlog/seenlog/kafkatest"
	"github.com/seenlog/seenlog/repository"
)

func Example() {
	broker := brokerWithOrders("order-1", "order-1", "order-2")
	defer broker.Close()
	ctx, stop := context.WithCancel(context.Background())
	defer stop()

	seen, err := repository.Open(ctx, repository.Config{Brokers: broker.Brokers(), Topic: "shipping-seen"})
	check(err)
	defer seen.Close()

	ship := func(ctx context.Context, topic string, msg any, _ map[string]string) error {
		id := consumer.RecordFrom(ctx).ID()
		fmt.Println(topic, id, msg)
		if id == "order-2" {
			stop()
		}
		return nil
	}
	orders, err := consumer.NewConsumer().
		WithBaseConfig(kafka.ConfigMap{"bootstrap.servers": broker.Brokers()[0]}).
		WithGroupID("shipping").
		WithSubscription(consumer.Subscription{Topic: "orders"}).
		WithTarget(consumer.SubscriberFunc(ship)).
		WithRepository(seen).
		Build()
	check(err)
	check(orders.Start(ctx))
	check(orders.Wait())
	// Output:
	// orders order-1 map[items:3]
	// orders order-2 map[items:3]
}

func brokerWithOrders(ids ...string) *kafkatest.Broker {
	broker, err := kafkatest.Start()
	check(err)
	check(broker.CreateTopic("orders", 1))
	producer, err := kafka.NewProducer(&kafka.ConfigMap{"bootstrap.servers": broker.Brokers()[0], "enable.metrics.push": false})
	check(err)
	defer producer.Close()
	for _, id := range ids {
		check(producer.Produce(&kafka.Message{
			TopicPartition: kafka.TopicPartition{Topic: new("orders")},
			Headers:        []kafka.Header{{Key: "event_id", Value: []byte(id)}},
			Value:          []byte(`{"items": 3}`),
		}, nil))
		<-producer.Events()
	}
	return broker
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
