//go:build cgo

package broadcast

import "github.com/confluentinc/confluent-kafka-go/v2/kafka"

// KafkaSettings are librdkafka's settings, by name.
type KafkaSettings = kafka.ConfigMap
