//go:build !release

package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/seenlog/seenlog/bench/load"
	"github.com/seenlog/seenlog/consumer"
	"github.com/seenlog/seenlog/repository"
)

// consumeConcurrently returns the shortest possible time as a share of the time that it took.
func (w *worker) consumeConcurrently(ctx context.Context, round int) (load.Sample, error) {
	cfg := w.config()
	cfg.Topic = w.Topics[round]
	repo, err := repository.Open(ctx, cfg)
	if err != nil {
		return load.Sample{}, err
	}
	var calls callLog
	builder := consumer.NewConsumer().WithRepository(repo).WithConcurrency(load.Slots)
	took, err := w.drain(ctx, builder, 2*w.Count, func(ctx context.Context) {
		r := consumer.RecordFrom(ctx)
		m := r.Message()
		defer calls.begin(r.ID(), string(m.Key), m.TopicPartition.Offset)()
		time.Sleep(load.HandlerTime)
	})
	return load.Sample{Value: w.Length.Seconds() / took.Seconds()}, errors.Join(err, calls.fault, repo.Close())
}

// callLog checks that speed was not bought with a repeat, a further slot or a key's order.
type callLog struct {
	mu      sync.Mutex
	seen    map[string]bool         // by ID
	running map[string]bool         // by key
	last    map[string]kafka.Offset // by key
	fault   error
}

func (l *callLog) begin(id, key string, offset kafka.Offset) (end func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.seen == nil {
		l.seen, l.running, l.last = map[string]bool{}, map[string]bool{}, map[string]kafka.Offset{}
	}
	if l.seen[id] || l.running[key] || len(l.running) >= load.Slots || offset < l.last[key] {
		l.fault = fmt.Errorf("wrong answer: offset %d is a repeat, out of its key's order, or one call too many", offset)
	}
	l.seen[id], l.running[key], l.last[key] = true, true, offset
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		delete(l.running, key)
	}
}
