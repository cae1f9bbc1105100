package main

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"github.com/google/uuid"

	"github.com/seenlog/seenlog/consumer"
	"github.com/seenlog/seenlog/eventid"
	"github.com/seenlog/seenlog/repository"
)

const sourcePartitions = 4

func consume(ctx context.Context, t *trial) error {
	count, value := t.records/20, []byte(`{"amount":1200}`)
	source, err := t.filledTopic(ctx, sourcePartitions, count, func(_ int, id []byte) *kafka.Message {
		return &kafka.Message{Value: value, Headers: []kafka.Header{{Key: eventid.Header, Value: id}}}
	})
	if err != nil {
		return err
	}
	all, err := t.alternate(ctx, eventsPerSecond,
		contender{"with deduplication", ours, ready(func(ctx context.Context, _ int) (sample, error) {
			repo, err := repository.Open(ctx, t.seenlogConfig(true))
			if err != nil {
				return sample{}, err
			}
			s, err := t.drain(ctx, consumer.NewConsumer().WithRepository(repo), source, count)
			if size := repo.Stats().CacheSize; err == nil && size != min(count, t.capacity) {
				err = fmt.Errorf("wrong answer: %d IDs are marked after %d events", size, count)
			}
			return s, errors.Join(err, repo.Close())
		})},
		contender{"without", baseline, ready(func(ctx context.Context, _ int) (sample, error) {
			return t.drain(ctx, consumer.NewConsumer(), source, count)
		})})
	if err != nil {
		return err
	}
	t.compare(all[0], all[1], atLeast(0.5))
	return nil
}

// drain reads a topic in a new group. It times from the first event's arrival
// in the handler to the last one's end, which leaves out joining the group.
func (t *trial) drain(ctx context.Context, builder *consumer.Builder, source string, count int) (sample, error) {
	var calls atomic.Int64
	var began atomic.Pointer[time.Time]
	c, err := builder.WithBaseConfig(*t.clientConfig()).WithGroupID("seenlog-bench-" + uuid.NewString()).
		WithSubscription(consumer.Subscription{Topic: source}).
		WithTarget(consumer.SubscriberFunc(func(context.Context, string, any, map[string]string) error {
			if calls.Add(1) == 1 {
				began.Store(new(time.Now()))
			}
			return nil
		})).Build()
	if err != nil {
		return sample{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, 5*patience)
	defer cancel()
	if err := c.Start(ctx); err != nil {
		return sample{}, err
	}

	var stats consumer.Stats
	for tick := time.Tick(2 * time.Millisecond); stats.Handled+stats.Duplicates < int64(count); stats = c.Stats() {
		select {
		case <-tick:
		case <-c.Done():
			return sample{}, errors.Join(c.Wait(), ctx.Err(), fmt.Errorf("the consumer ended after %d of %d events", stats.Handled, count))
		}
	}
	ended := time.Now()
	if err := c.Stop(); err != nil {
		return sample{}, err
	}
	if calls.Load() != int64(count) {
		return sample{}, fmt.Errorf("wrong answer: the handler ran %d times for %d distinct events", calls.Load(), count)
	}
	return sample{value: float64(count) / ended.Sub(*began.Load()).Seconds()}, nil
}
