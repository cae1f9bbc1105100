//go:build cgo

// Payments is a complete service: it books each event of the topic "payments" once, however many
// copies of it arrive and however many replicas run.
//
//	go run ./examples/payments localhost:9092
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"github.com/rs/zerolog"

	"github.com/seenlog/seenlog/consumer"
	"github.com/seenlog/seenlog/repository"
)

func main() {
	log := zerolog.New(os.Stderr).Level(zerolog.InfoLevel).With().Timestamp().Logger()
	if len(os.Args) != 2 {
		log.Fatal().Msg("usage: payments HOST:PORT")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1], os.Stdout, log)
	stop()
	if err != nil {
		log.Fatal().Err(err).Send()
	}
}

func run(ctx context.Context, broker string, books io.Writer, log zerolog.Logger) error {
	seen, err := repository.Open(ctx, repository.Config{
		Brokers:  []string{broker},
		Topic:    "payments-booking-seen", // this group's own; created if missing
		Capacity: 1_000_000,               // a copy is caught while its ID is among the last million
		Logger:   log,
	})
	if err != nil {
		return err
	}
	defer seen.Close()

	book := func(ctx context.Context, _ string, msg any, _ map[string]string) error {
		payment, ok := msg.(map[string]any)
		if !ok {
			return errors.New("a payment must be a JSON object")
		}
		_, err := fmt.Fprintf(books, "booked %q: %q\n", consumer.RecordFrom(ctx).ID(), payment["amount"])
		return err
	}
	payments, err := consumer.NewConsumer().
		WithBaseConfig(kafka.ConfigMap{"bootstrap.servers": broker}).
		WithGroupID("payments-booking").
		WithSubscription(consumer.Subscription{Topic: "payments"}).
		WithTarget(consumer.SubscriberFunc(book)).
		WithRepository(seen).
		WithDeadLetter("payments-dead", 5). // create it beside "payments"
		WithLogger(log).
		Build()
	if err != nil {
		return err
	}
	if err := payments.Start(ctx); err != nil {
		return err
	}
	return payments.Wait()
}
