package main

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/seenlog/seenlog/bench/load"
	"github.com/seenlog/seenlog/eventid"
)

// consumeConcurrently goes from keys so even that the slots set the limit, to a busiest key that does.
func consumeConcurrently(ctx context.Context, t *trial) error {
	t.turns = min(t.turns, 2)
	events := load.Slots * max(1, int(2*t.length/load.HandlerTime))
	for _, flatness := range []float64{50, 10, 4} {
		keys, busiest := skewedKeys(events, flatness)
		order := eachTwice(events)
		source, err := t.filledTopic(ctx, 1, len(order), func(n int, _ []byte) *kafka.Message {
			id := load.AppendID(nil, int64(order[n]))
			return &kafka.Message{Key: []byte(keys[order[n]]), Value: []byte(`{"amount":1200}`), Headers: []kafka.Header{{Key: eventid.Header, Value: id}}}
		})
		if err != nil {
			return err
		}
		contenders := make([]contender, drivers)
		for i, driver := range driverNames {
			name := fmt.Sprintf("seenlog, %s; busiest key %.1f%%", driver, 100*float64(busiest)/float64(events))
			contenders[i] = t.working(name, ours, t.today, load.Job{
				Work: load.ConsumeConcurrently, Source: source, Count: events, Franz: i == onFranz, Topics: topics(t.turns + 1),
				Length: load.HandlerTime * time.Duration(max(events/load.Slots, busiest)),
			})
		}
		if _, err := t.alternate(ctx, ofTheLimit, contenders...); err != nil {
			return err
		}
	}
	return nil
}

// skewedKeys draws from 1,000 keys by Zipf's law, and counts the events of the busiest.
func skewedKeys(events int, flatness float64) (keys []string, busiest int) {
	zipf, counts := rand.NewZipf(rand.New(rand.NewPCG(1, 1)), 1.1, flatness, 999), map[string]int{}
	for range events {
		key := fmt.Sprint(zipf.Uint64())
		keys = append(keys, key)
		counts[key]++
	}
	return keys, slices.Max(slices.Collect(maps.Values(counts)))
}

// eachTwice orders the events so that a copy comes while its original waits, runs or has just ended.
func eachTwice(events int) []int {
	order := make([]int, 2*events)
	for i := range order {
		order[i] = i / 2
	}
	random := rand.New(rand.NewPCG(2, 2))
	for block := range slices.Chunk(order, 4*load.Slots) {
		random.Shuffle(len(block), func(i, j int) { block[i], block[j] = block[j], block[i] })
	}
	return order
}
