package broadcast_test

import (
	"context"
	"fmt"
	"log"

	"github.com/seenlog/seenlog/broadcast"
	"github.com/seenlog/seenlog/kafkatest"
	"github.com/seenlog/seenlog/repository"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

// List what a repository wrote.
func Example() {
	ctx := context.Background()
	broker := must(kafkatest.Start())
	defer broker.Close()
	repo := must(repository.Open(ctx, repository.Config{Brokers: broker.Brokers(), Topic: "seen"}))
	defer repo.Close()
	must(repo.Do(ctx, "payment-42", func(context.Context) error { return nil }))

	topic := must(broadcast.Connect(ctx, broadcast.Config{Brokers: broker.Brokers(), Topic: "seen", ReadOnly: true}))
	defer topic.Close()
	err := topic.Read(ctx, must(topic.Starts(ctx)), must(topic.Ends(ctx)), func(records []broadcast.Record) error {
		for _, r := range records {
			fmt.Println(r.Offset, r.Action, r.IDs)
		}
		return nil
	})
	if err != nil {
		fmt.Println(err)
	}
	// Output:
	// 0 marker []
	// 1 claim [payment-42]
	// 2 add [payment-42]
}
