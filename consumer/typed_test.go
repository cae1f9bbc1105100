//go:build cgo

package consumer_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/seenlog/seenlog/consumer"
)

type payment struct {
	Cents int64
	Note  any
}

func decoded[T any](value []byte) (text string) {
	target := consumer.JSON(func(_ context.Context, event T) error {
		text = fmt.Sprintf("%+v", event)
		return nil
	})
	record := consumer.NewRecord(&kafka.Message{Value: value}, consumer.RecordOptions{})
	if err := target.OnEvent(consumer.ContextWithRecord(context.Background(), record), "", nil, nil); err != nil {
		return err.Error()
	}
	return text
}

func TestJSONGivesExactValuesOrAnError(t *testing.T) {
	for _, c := range [][2]string{
		{decoded[payment]([]byte(` {"cents": 5, "note": 9007199254740993} `)), "{Cents:5 Note:9007199254740993}"},
		{decoded[*payment](nil), "<nil>"},
		{decoded[payment](nil), "take a pointer"},
		{decoded[payment]([]byte("null\n")), "take a pointer"},
		{decoded[payment]([]byte{}), "EOF"},
		{decoded[payment]([]byte(`{"cents": "5"}`)), "cannot unmarshal"},
		{decoded[payment]([]byte(`{}{}`)), "more follows"},
		{decoded[string]([]byte("\"\xff\"")), "not UTF-8"},
	} {
		if !strings.Contains(c[0], c[1]) {
			t.Errorf("got %q, want %q", c[0], c[1])
		}
	}
	expectFaults(t, consumer.JSON(func(context.Context, int) error { return nil }).OnEvent(t.Context(), "", 1, nil), "ContextWithRecord")
	_, err := consumer.NewConsumer().WithTarget(consumer.JSON[int](nil)).Build()
	expectFaults(t, err, "no target")
}

func TestATypedTargetGetsItsEventAndADerivedContext(t *testing.T) {
	b := newBed(t, 1)
	b.Write(source,
		&kafka.Message{Value: []byte(`[]`)},
		&kafka.Message{Value: []byte(`{"cents": 1}`), Headers: []kafka.Header{header("tenant", "lost")}},
		&kafka.Message{Value: []byte(`{"cents": 2}`), Headers: []kafka.Header{header("tenant", "acme")}})
	type tenant struct{}
	got := make(chan string, 3)
	c := b.start(b.builder(nil).WithDeadLetter(dead, 1).
		WithContextFunc(func(ctx context.Context, fields map[string]string) context.Context {
			if fields["tenant"] == "lost" {
				return t.Context()
			}
			return context.WithValue(ctx, tenant{}, fields["tenant"])
		}).
		WithTarget(consumer.JSON(func(ctx context.Context, p payment) error {
			got <- fmt.Sprint(ctx.Value(tenant{}), p.Cents)
			return nil
		})))
	b.awaitCommit(0, 3)
	if first := <-got; first != "acme2" || c.Stats().DeadLettered != 2 {
		t.Errorf("got %s, with stats %+v", first, c.Stats())
	}
}

func ExampleNewRecord() {
	book := consumer.JSON(func(ctx context.Context, p payment) error {
		r := consumer.RecordFrom(ctx)
		fmt.Println("booked", r.ID(), p.Cents, "on try", r.Attempt())
		r.Ack()
		r.Nack(nil) // only the first answer counts
		return nil
	})

	record := consumer.NewRecord(&kafka.Message{Value: []byte(`{"cents": 995}`)}, consumer.RecordOptions{
		ID:       "payment-1",
		OnAnswer: func(err error) { fmt.Println("answered", err) },
	})
	check(book.OnEvent(consumer.ContextWithRecord(context.Background(), record), "payments", nil, nil))
	// Output:
	// booked payment-1 995 on try 1
	// answered <nil>
}
