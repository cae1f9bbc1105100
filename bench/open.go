package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/seenlog/seenlog/integration/camel"
	"github.com/seenlog/seenlog/repository"
)

func openLongTopic(ctx context.Context, t *trial) error {
	long, err := t.oldTopic(ctx, t.records)
	if err != nil {
		return err
	}
	short, err := t.oldTopic(ctx, t.records/10)
	if err != nil {
		return err
	}
	all, err := t.alternate(ctx, seconds,
		t.seenlogOpening(long, t.records), t.camelOpening(long, t.records), t.seenlogOpening(short, t.records/10))
	if err != nil {
		return err
	}
	t.compare(all[1], all[0], atLeast(10))
	t.compare(all[0], all[2], atMost(1.5))
	return nil
}

// oldTopic holds adds in Camel's format, dated over the hour that ended an hour ago.
func (t *trial) oldTopic(ctx context.Context, count int) (string, error) {
	start, step, add := time.Now().Add(-2*time.Hour), time.Hour/time.Duration(count), []byte("add")
	return t.filledTopic(ctx, 1, count, func(n int, id []byte) *kafka.Message {
		return &kafka.Message{Key: id, Value: add, Timestamp: start.Add(time.Duration(n) * step)}
	})
}

func (t *trial) seenlogOpening(topic string, count int) contender {
	return contender{"seenlog, " + grouped(count) + " records", ours, ready(func(ctx context.Context, _ int) (sample, error) {
		began := time.Now()
		repo, err := repository.Open(ctx, repository.Config{Brokers: t.kafka, Topic: topic, Capacity: t.capacity})
		if err != nil {
			return sample{}, err
		}
		took := time.Since(began)
		return sample{value: took.Seconds()}, errors.Join(t.expectWindow(ctx, repo, count), repo.Close())
	})}
}

func (t *trial) camelOpening(topic string, count int) contender {
	return t.camelContender("Camel, "+grouped(count)+" records", func(_ context.Context, jvm *camel.JVM) (turn, error) {
		return func(ctx context.Context, _ int) (sample, error) {
			repo, err := jvm.Open(ctx, camel.Config{Brokers: t.kafka, Topic: topic, Capacity: t.capacity})
			if err != nil {
				return sample{}, err
			}
			return sample{value: repo.OpenTime.Seconds()}, errors.Join(t.expectWindow(ctx, repo, count), repo.Close())
		}, nil
	})
}

// expectWindow checks both edges of what a repository holds after reading count IDs.
func (t *trial) expectWindow(ctx context.Context, repo repository.Idempotent, count int) error {
	oldest := count - t.capacity
	for n, want := range map[int]bool{0: false, oldest - 1: false, oldest: true, oldest + t.capacity/2: true, count - 1: true} {
		if got, err := repo.Contains(ctx, makeIDs(int64(n), 1)[0]); err != nil || got != want {
			return errors.Join(err, fmt.Errorf("wrong answer: Contains is %v for ID number %d of %d", got, n, count))
		}
	}
	return nil
}
