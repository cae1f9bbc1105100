// Franz is a franz-go group consumer that books each event of the topic "payments" once, however
// many copies of it arrive and however many replicas run. It needs no cgo.
//
//	CGO_ENABLED=0 go run ./examples/franz localhost:9092
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/rs/zerolog"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/seenlog/seenlog/eventid"
	"github.com/seenlog/seenlog/franz"
	"github.com/seenlog/seenlog/repository"
)

const (
	// A rebalance waits for the batch in hand, so book one well within kgo.RebalanceTimeout.
	batchSize     = 500
	commitTimeout = 10 * time.Second
)

type bookFunc func(ctx context.Context, id string, payment []byte) error

func main() {
	log := zerolog.New(os.Stderr).Level(zerolog.InfoLevel).With().Timestamp().Logger()
	if len(os.Args) != 2 {
		log.Fatal().Msg("usage: franz HOST:PORT")
	}
	book := func(_ context.Context, id string, payment []byte) error {
		_, err := fmt.Printf("booked %q: %q\n", id, payment)
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	// TLS and SASL options go here too, for both the consumer and the repository.
	if err := run(ctx, book, log, kgo.SeedBrokers(os.Args[1])); ctx.Err() == nil {
		log.Fatal().Err(err).Send() //nolint:gocritic // there is nothing left to stop
	}
}

// run ends with the context, or at a payment that cannot be booked. The next run starts at or before that one.
func run(ctx context.Context, book bookFunc, log zerolog.Logger, connection ...kgo.Opt) error {
	seen, err := repository.Open(ctx, repository.Config{
		Driver:   franz.Driver(connection...),
		Topic:    "payments-booking-seen", // this group's own; created if missing
		Capacity: 1_000_000,               // a copy is caught while its ID is among the last million
		Logger:   log,
	})
	if err != nil {
		return err
	}
	defer seen.Close()

	client, err := kgo.NewClient(append([]kgo.Opt{
		kgo.ConsumerGroup("payments-booking"),
		kgo.ConsumeTopics("payments"),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), // an aborted copy must not stand for the event
		kgo.DisableAutoCommit(),                      // commit only what is booked and marked
		kgo.BlockRebalanceOnPoll(),                   // and only while its partition is ours
	}, connection...)...)
	if err != nil {
		return err
	}
	defer client.CloseAllowingRebalance()

	for ctx.Err() == nil {
		fetches := client.PollRecords(ctx, batchSize)
		if err := fetches.Err(); err != nil && ctx.Err() == nil {
			log.Warn().Err(err).Msg("fetching failed; franz-go goes on trying")
		}
		records := fetches.Records()
		if err := bookOnce(ctx, seen, records, book); err != nil {
			return err // polling again would pass over these records
		}
		if err := commit(ctx, client, records); err != nil {
			log.Warn().Err(err).Msg("a commit failed; its records may come again, and are then dropped as copies")
		}
		client.AllowRebalance()
	}
	return ctx.Err()
}

// bookOnce returns nil only if every record is booked and marked, here or elsewhere.
func bookOnce(ctx context.Context, seen *repository.Repository, records []*kgo.Record, book bookFunc) (err error) {
	ids := make([]string, len(records))
	for i, r := range records {
		if ids[i], err = idOf(r); err != nil {
			return fmt.Errorf("partition %d, offset %d: %w", r.Partition, r.Offset, err)
		}
	}
	_, err = seen.DoBatch(ctx, ids, func(ctx context.Context, held []int, done func(int)) error {
		for _, i := range held {
			if ctx.Err() != nil { // we are stopping, or the lease is lost
				return context.Cause(ctx)
			}
			if err := book(ctx, ids[i], records[i].Value); err != nil {
				return fmt.Errorf("book %q: %w", ids[i], err)
			}
			done(i)
		}
		return nil
	})
	return err
}

// idOf gives the ID that seenlog's own consumer would: by default, the event_id header.
func idOf(r *kgo.Record) (string, error) {
	event := eventid.Record{Key: r.Key, Value: r.Value}
	for _, header := range r.Headers {
		event.Headers = append(event.Headers, eventid.RecordHeader(header))
	}
	id, err := eventid.Rule{}.ID(event)
	return repository.FitID(id), err
}

// commit outlasts the context, so that a stop does not waste the last batch.
func commit(ctx context.Context, client *kgo.Client, records []*kgo.Record) error {
	if len(records) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), commitTimeout)
	defer cancel()
	return client.CommitRecords(ctx, records...)
}
