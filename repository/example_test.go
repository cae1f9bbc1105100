package repository_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/seenlog/seenlog/kafkatest"
	"github.com/seenlog/seenlog/repository"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

// Two replicas are handed the same payment, and one of them wins it.
func Example() {
	ctx := context.Background()
	broker := must(kafkatest.Start())
	defer broker.Close()

	cfg := repository.Config{Brokers: broker.Brokers(), Topic: "payments-seen", Capacity: 100_000}
	east, west := must(repository.Open(ctx, cfg)), must(repository.Open(ctx, cfg))
	defer east.Close()
	defer west.Close()

	fmt.Println(east.Add(ctx, "payment-42"))
	fmt.Println(west.Add(ctx, "payment-42"))
	// Output:
	// true <nil>
	// false <nil>
}

// Work that fails is tried again. Work that succeeded is not.
func ExampleRepository_Do() {
	repo := must(repository.NewMemory(repository.Config{}))
	defer repo.Close()

	for _, result := range []error{errors.New("the bank is closed"), nil, nil} {
		fmt.Println(repo.Do(context.Background(), "payment-42", func(context.Context) error { return result }))
	}
	// Output:
	// true the bank is closed
	// true <nil>
	// false <nil>
}

func ExampleRepository_DoBatch() {
	repo := must(repository.NewMemory(repository.Config{}))
	defer repo.Close()

	ids := []string{"a", "b", "a", "c"}
	outcomes := must(repo.DoBatch(context.Background(), ids, func(ctx context.Context, held []int, done func(int)) error {
		for _, position := range held {
			if err := ctx.Err(); err != nil {
				return err
			}
			fmt.Println("handling", ids[position])
			done(position)
		}
		return nil
	}))
	fmt.Println(outcomes[1], outcomes[2])
	// Output:
	// handling a
	// handling b
	// handling c
	// done duplicate
}

func ExampleRepository_AddBatch() {
	repo := must(repository.NewMemory(repository.Config{}))
	defer repo.Close()

	fmt.Println(repo.AddBatch(context.Background(), []string{"a", "b", "a"}))
	// Output: [true true false] <nil>
}
