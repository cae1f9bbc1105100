//go:build cgo

package eventid_test

import (
	"testing"

	"github.com/seenlog/seenlog/eventid"
)

func BenchmarkMessageID(b *testing.B) {
	m := record(header("trace", "1"), header(eventid.Header, "0192f0c1-7c1e-7a52-9d0e-3b6f1a2c4d5e"))
	m.Key, m.Value = []byte("order-17"), []byte(`{"amount":100,"order":{"id":"order-17"}}`)
	for name, rule := range map[string]eventid.Rule{"header": {}, "key and field": ruleOf(eventid.FromKey(), field("order.id"))} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if _, err := rule.MessageID(m); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
