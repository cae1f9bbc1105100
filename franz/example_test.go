package franz_test

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/seenlog/seenlog/franz"
	"github.com/seenlog/seenlog/kafkatest"
	"github.com/seenlog/seenlog/repository"
)

func ExampleDriver() {
	broker, err := kafkatest.Start()
	if err != nil {
		panic(err)
	}
	defer broker.Close()

	ctx := context.Background()
	seen, err := repository.Open(ctx, repository.Config{
		Brokers: broker.Brokers(),
		Topic:   "payments-seen",
		Driver:  franz.Driver(kgo.ClientID("payments")),
	})
	if err != nil {
		panic(err)
	}
	defer seen.Close()

	fmt.Println(seen.Add(ctx, "p1"))
	fmt.Println(seen.Add(ctx, "p1"))
	// Output:
	// true <nil>
	// false <nil>
}
