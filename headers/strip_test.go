//go:build cgo

package headers_test

import (
	"slices"
	"testing"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"pgregory.net/rapid"

	"github.com/seenlog/seenlog/headers"
)

func TestStrippingKeepsAllButTheSchema(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		original := anyList.Draw(t, "list")
		var want []kafka.Header
		for _, h := range original {
			if h.Key != "vtp" {
				want = append(want, h)
			}
		}

		list := slices.Clone(original)
		if got := headers.WithoutTransportProtocol(list); !same(got, want) || !same(list, original) {
			t.Fatalf("by copy: got %v, leaving %v, want %v", got, list, want)
		}
		got := headers.StripTransportProtocol(list)
		if zeroedTail := make([]kafka.Header, len(list)-len(want)); !same(got, want) || !same(list, append(want, zeroedTail...)) {
			t.Fatalf("in place: got %v, leaving %v, want %v", got, list, want)
		}
	})
}

func TestHotPathsDoNotAllocate(t *testing.T) {
	plain := []kafka.Header{{Key: "a"}, {Key: "b"}}
	scratch := make([]kafka.Header, 2)
	for name, call := range map[string]func(){
		"by copy, absent":  func() { headers.WithoutTransportProtocol(plain) },
		"in place, absent": func() { headers.StripTransportProtocol(plain) },
		"in place, present": func() {
			scratch[0].Key = headers.TransportProtocolKey
			headers.StripTransportProtocol(scratch)
		},
		"Last": func() { headers.Last(plain, "a") },
	} {
		if allocations := testing.AllocsPerRun(100, call); allocations != 0 {
			t.Errorf("%s: %v allocations", name, allocations)
		}
	}
}
