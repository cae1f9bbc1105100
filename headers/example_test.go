//go:build cgo

package headers_test

import (
	"fmt"
	"log"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/seenlog/seenlog/headers"
)

func ExampleFromKafka() {
	set := headers.FromKafka([]kafka.Header{
		{Key: "attempt", Value: []byte("1")},
		{Key: "tenant", Value: []byte("acme")},
		{Key: "attempt", Value: []byte("2")},
	})
	for key, value := range set.All() {
		fmt.Printf("%s=%s\n", key, value)
	}
	// Output:
	// attempt=2
	// tenant=acme
}

func ExampleSet_RecordCount() {
	var set headers.Set
	for _, count := range []int64{1200, headers.RecordCountUnavailable} {
		if err := set.SetRecordCount(count); err != nil {
			log.Fatal(err)
		}
		fmt.Println(set.RecordCount())
	}
	// Output:
	// 1200 true <nil>
	// 0 false <nil>
}

func ExampleStripTransportProtocol() {
	m := &kafka.Message{Headers: []kafka.Header{
		{Key: headers.TransportProtocolKey, Value: make([]byte, 16<<10)},
		{Key: "tenant", Value: []byte("acme")},
	}}
	m.Headers = headers.StripTransportProtocol(m.Headers)
	fmt.Println(m.Headers)
	// Output: [tenant="acme"]
}
