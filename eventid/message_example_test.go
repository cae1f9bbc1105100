//go:build cgo

package eventid_test

import (
	"fmt"
	"log"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/seenlog/seenlog/eventid"
)

func ExampleResolve() {
	topic := "orders"
	m := &kafka.Message{TopicPartition: kafka.TopicPartition{Topic: &topic, Partition: 3, Offset: 42}}
	fmt.Println(eventid.Resolve(m))

	m.Headers = []kafka.Header{{Key: eventid.Header, Value: []byte(" payment-17\n")}}
	fmt.Println(eventid.Resolve(m))
	// Output:
	// orders:3:42
	// payment-17
}

func ExampleLookup() {
	m := &kafka.Message{Headers: []kafka.Header{{Key: eventid.Header, Value: []byte("  ")}}}
	if _, ok := eventid.Lookup(m); !ok {
		fmt.Println("the producer sent no ID")
	}
	// Output: the producer sent no ID
}

func ExampleResolver() {
	outbox := eventid.Resolver{Header: "id"}
	m := &kafka.Message{Headers: []kafka.Header{{Key: "id", Value: []byte("A234-1234")}}}
	fmt.Println(outbox.Resolve(m))
	// Output: A234-1234
}

func ExampleStamp() {
	m := &kafka.Message{Value: []byte(`{"amount": 100}`)}
	id, err := eventid.Stamp(m)
	if err != nil {
		log.Fatal(err)
	}
	// Produce m, and on a failure produce the same m again.
	fmt.Println(len(id), eventid.Resolve(m) == id)
	// Output: 36 true
}
