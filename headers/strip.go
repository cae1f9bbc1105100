//go:build cgo

package headers

import (
	"slices"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

// StripTransportProtocol removes every [TransportProtocolKey] header in place and returns the
// shortened slice. It never allocates, and it zeroes the freed tail so that the schema can be
// collected. Use [WithoutTransportProtocol] when something else still holds list.
func StripTransportProtocol(list []kafka.Header) []kafka.Header {
	return slices.DeleteFunc(list, isTransportProtocol)
}

// WithoutTransportProtocol returns the headers other than [TransportProtocolKey] and leaves list
// as it is. When there is nothing to strip it returns list itself, without allocating.
func WithoutTransportProtocol(list []kafka.Header) []kafka.Header {
	if !slices.ContainsFunc(list, isTransportProtocol) {
		return list
	}
	return StripTransportProtocol(slices.Clone(list))
}

func isTransportProtocol(header kafka.Header) bool {
	return header.Key == TransportProtocolKey
}
