//go:build !cgo

package broadcast

// KafkaSettings are librdkafka's settings, by name. Without cgo there is no
// librdkafka, and any are refused.
type KafkaSettings = map[string]any
