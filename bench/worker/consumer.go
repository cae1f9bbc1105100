package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"github.com/google/uuid"

	"github.com/seenlog/seenlog/bench/load"
	"github.com/seenlog/seenlog/consumer"
	"github.com/seenlog/seenlog/repository"
)

// consumeOnce drains the source through a repository on a new topic.
func (w *worker) consumeOnce(ctx context.Context, round int) (load.Sample, error) {
	cfg := w.config()
	cfg.Topic = w.Topics[round]
	repo, err := repository.Open(ctx, cfg)
	if err != nil {
		return load.Sample{}, err
	}
	s, err := w.drain(ctx, consumer.NewConsumer().WithRepository(repo))
	if size := repo.Stats().CacheSize; err == nil && size != min(w.Count, w.Capacity) {
		err = fmt.Errorf("wrong answer: %d IDs are marked after %d events", size, w.Count)
	}
	return s, errors.Join(err, repo.Close())
}

func (w *worker) consumeBare(ctx context.Context, _ int) (load.Sample, error) {
	return w.drain(ctx, consumer.NewConsumer())
}

// drain reads the source in a new group. It times from the first event's arrival
// in the handler to the last one's end, which leaves out joining the group.
func (w *worker) drain(ctx context.Context, builder *consumer.Builder) (load.Sample, error) {
	var calls atomic.Int64
	var began atomic.Pointer[time.Time]
	c, err := builder.WithBaseConfig(kafka.ConfigMap{"bootstrap.servers": strings.Join(w.Brokers, ","), "log_level": 3}).
		WithGroupID("seenlog-bench-" + uuid.NewString()).
		WithSubscription(consumer.Subscription{Topic: w.Source}).
		WithTarget(consumer.SubscriberFunc(func(context.Context, string, any, map[string]string) error {
			if calls.Add(1) == 1 {
				began.Store(new(time.Now()))
			}
			return nil
		})).Build()
	if err != nil {
		return load.Sample{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, 5*load.Patience)
	defer cancel()
	if err := c.Start(ctx); err != nil {
		return load.Sample{}, err
	}

	var stats consumer.Stats
	for tick := time.Tick(2 * time.Millisecond); stats.Handled+stats.Duplicates < int64(w.Count); stats = c.Stats() {
		select {
		case <-tick:
		case <-c.Done():
			return load.Sample{}, errors.Join(c.Wait(), ctx.Err(), fmt.Errorf("the consumer ended after %d of %d events", stats.Handled, w.Count))
		}
	}
	ended := time.Now()
	if err := c.Stop(); err != nil {
		return load.Sample{}, err
	}
	if calls.Load() != int64(w.Count) {
		return load.Sample{}, fmt.Errorf("wrong answer: the handler ran %d times for %d distinct events", calls.Load(), w.Count)
	}
	return load.Sample{Value: float64(w.Count) / ended.Sub(*began.Load()).Seconds()}, nil
}
