package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/seenlog/seenlog/bench/load"
)

// lightLoad is in new IDs a second.
const lightLoad = 500

// delay times events from their producer's call until a committed-only reader of the target has them.
// The first tenth, in which that reader connects, is not counted.
func (d *deduplicator) delay(ctx context.Context, length time.Duration) (load.Sample, error) {
	reader, err := kgo.NewClient(kgo.SeedBrokers(d.kafka...), kgo.ConsumeTopics(d.target), kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.ConsumeResetOffset(kgo.NewOffset().AfterMilli(time.Now().UnixMilli())))
	if err != nil {
		return load.Sample{}, err
	}
	defer reader.Close()

	first, count := d.source.ids, max(10, int(lightLoad*length.Seconds()))
	sent, arrived := make([]time.Time, count), make([]time.Time, count)
	ctx, cancel := context.WithTimeout(ctx, length+load.Patience)
	defer cancel()
	group, running := errgroup.WithContext(ctx)
	group.Go(func() error {
		ticks := time.Tick(time.Second / lightLoad)
		for i := range sent {
			<-ticks
			sent[i] = time.Now()
			if err := d.source.add(running, 1); err != nil {
				return err
			}
		}
		return nil
	})
	group.Go(func() error {
		for left := count; left > 0; {
			fetches := reader.PollFetches(running)
			if err := fetches.Err(); err != nil {
				return errors.Join(fmt.Errorf("wait for %d more events: %w", left, err), d.process.Alive())
			}
			fetches.EachRecord(func(r *kgo.Record) {
				if n, ok := numberOf(r); ok && n >= first && arrived[n-first].IsZero() {
					arrived[n-first] = time.Now()
					left--
				}
			})
		}
		return nil
	})
	if err := group.Wait(); err != nil {
		return load.Sample{}, err
	}

	var delays []time.Duration
	for i := count / 10; i < count; i++ {
		delays = append(delays, arrived[i].Sub(sent[i]))
	}
	sample := load.Rate(delays, 1, length)
	sample.Value = sample.P99.Seconds()
	return sample, nil
}
