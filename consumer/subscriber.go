//go:build cgo

package consumer

import (
	"context"
)

// Subscriber is a consumer's target. Calls for one partition come one at a time and in order;
// calls for different partitions overlap. With [Builder.WithConcurrency] that holds for each key.
type Subscriber interface {
	// OnEvent handles one record. msg is its decoded value (see [Builder.WithDecoder]), fields are its
	// headers with the last of each name winning, and [RecordFrom] gives the rest. After an error
	// or a panic the record is tried again.
	//
	// ctx ends when the record's lease is lost, or when a stop or a rebalance has waited too long.
	OnEvent(ctx context.Context, topic string, msg any, fields map[string]string) error
}

// SubscriberFunc makes a function a [Subscriber].
type SubscriberFunc func(ctx context.Context, topic string, msg any, fields map[string]string) error

// OnEvent calls f.
func (f SubscriberFunc) OnEvent(ctx context.Context, topic string, msg any, fields map[string]string) error {
	return f(ctx, topic, msg, fields)
}

// Subscription is one Kafka topic to consume.
type Subscription struct {
	// Topic is an exact name, never a pattern.
	Topic string

	// Route picks the topic that the target sees; without it, that is Topic. key is empty when the
	// record has none. An error counts as the target's.
	Route func(kafkaTopic, key string, fields map[string]string, msg any) (string, error)
}
