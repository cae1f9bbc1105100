//go:build integration

package integration

import (
	"context"
	"testing"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"github.com/jackc/pgx/v5"

	"github.com/seenlog/seenlog/consumer"
	"github.com/seenlog/seenlog/inbox"
	"github.com/seenlog/seenlog/inbox/pgxinbox"
	"github.com/seenlog/seenlog/internal/deadletter"
	"github.com/seenlog/seenlog/internal/testing/expect"
)

// After an unclean election, other records have the offsets of those that were lost.
func TestInboxTargetTellsRecordsWithoutAnIDAtOnePlaceApart(t *testing.T) {
	t.Parallel()
	b := newBank(t)
	in, err := pgxinbox.Open(t.Context(), b.pool, inbox.Config{Scope: "booking"})
	expect.NoError(t, err)
	defer in.Close()
	b.execGolden("version1_place.sql")

	const first, later = 1772355600000, 1772355600001
	for _, c := range []struct {
		what     string
		offset   kafka.Offset
		value    string
		millis   int64
		redriven bool
		handled  bool
	}{
		{"a redelivery", 7, "first", first, false, false},
		{"the same, redriven", 7, "first", later, true, false},
		{"another value", 7, "second", first, false, true},
		{"its redelivery", 7, "second", first, false, false},
		{"the same value, written later", 7, "first", later, false, true},
		{"a row without a mark", 8, "first", first, false, false},
		{"a new place", 9, "first", first, false, true},
		{"its redelivery", 9, "first", first, false, false},
		{"another value there", 9, "second", first, false, true},
	} {
		m := &kafka.Message{TopicPartition: kafka.TopicPartition{Topic: new("payments"), Offset: c.offset}, Value: []byte(c.value), Timestamp: time.UnixMilli(c.millis)}
		if c.redriven {
			m.Headers = []kafka.Header{{Key: deadletter.OriginName, Value: []byte("payments:0:7")}}
		}
		handled := false
		target := in.Target(func(context.Context, pgx.Tx, string, any, map[string]string) error {
			handled = true
			return nil
		})
		err := target.OnEvent(consumer.ContextWithRecord(t.Context(), consumer.NewRecord(m, consumer.RecordOptions{})), "", nil, nil)
		if handled != c.handled || err != nil {
			t.Errorf("%s at offset %d: handled: %t, with %v", c.what, c.offset, handled, err)
		}
	}
	if b.number("SELECT count(*) FROM seenlog_inbox WHERE id_sha256 = sha256('payments:0:9')") != 1 {
		t.Error("a replica of the second release would not find the new place")
	}
}
