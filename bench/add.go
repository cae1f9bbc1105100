package main

import (
	"context"
	"fmt"

	"github.com/seenlog/seenlog/integration/camel"
	"github.com/seenlog/seenlog/repository"
)

const manyCallers = 64

// tunedProducer is what a user of Camel who wanted speed would set. By default Camel
// turns batching off, and its client still lingers 5 ms for a batch to fill.
func tunedProducer() map[string]string {
	return map[string]string{"batch.size": "16384", "linger.ms": "0"}
}

func addAlone(ctx context.Context, t *trial) error {
	l := load{1, 1}
	all, err := t.alternate(ctx, idsPerSecond,
		t.seenlogAdding("seenlog", t.seenlogConfig(false), 1, l),
		t.camelAdding("Camel", 1, nil),
		t.camelAdding("Camel, tuned", 1, tunedProducer()),
		t.redisAdding("Redis", l))
	if err != nil {
		return err
	}
	t.compare(all[0], all[1], atLeast(0.7))
	t.compare(all[0], all[2], target{})
	t.compare(all[0], all[3], target{})
	return nil
}

func addTogether(ctx context.Context, t *trial) error {
	all, err := t.alternate(ctx, idsPerSecond,
		t.seenlogAdding("seenlog", t.seenlogConfig(false), 1, load{manyCallers, 1}),
		t.camelAdding("Camel", manyCallers, nil),
		t.camelAdding("Camel, tuned", manyCallers, tunedProducer()))
	if err != nil {
		return err
	}
	t.compare(all[0], all[1], atLeast(5))
	t.compare(all[0], all[2], target{})
	return nil
}

func addTogetherPacked(ctx context.Context, t *trial) error {
	return t.packedBesideRedis(ctx, load{manyCallers, 1}, atLeast(1))
}

func addBatchesPacked(ctx context.Context, t *trial) error {
	return t.packedBesideRedis(ctx, load{1, batchSize}, atLeast(3))
}

func (t *trial) packedBesideRedis(ctx context.Context, l load, goal target) error {
	all, err := t.alternate(ctx, idsPerSecond, t.seenlogAdding("seenlog", t.seenlogConfig(true), 1, l), t.redisAdding("Redis", l))
	if err != nil {
		return err
	}
	t.compare(all[0], all[1], goal)
	return nil
}

// addBatches gives Camel, which has no batch call, the thread count that suits it best.
func addBatches(ctx context.Context, t *trial) error {
	contenders := []contender{t.seenlogAdding("seenlog", t.seenlogConfig(false), 1, load{1, batchSize})}
	for _, threads := range []int{4, 16, 64, 256} {
		contenders = append(contenders, t.camelAdding(fmt.Sprintf("Camel, %d threads", threads), threads, nil))
	}
	tuned := len(contenders)
	for _, threads := range []int{64, 256} {
		contenders = append(contenders, t.camelAdding(fmt.Sprintf("Camel, tuned, %d threads", threads), threads, tunedProducer()))
	}
	all, err := t.alternate(ctx, idsPerSecond, contenders...)
	if err != nil {
		return err
	}
	t.compare(all[0], highest(all[1:tuned]), atLeast(10))
	t.compare(all[0], highest(all[tuned:]), target{})
	return nil
}

func addOnReplicas(ctx context.Context, t *trial) error {
	var contenders []contender
	for _, packed := range []bool{false, true} {
		for _, replicas := range []int{1, 3, 10} {
			name := fmt.Sprintf("%d × seenlog", replicas)
			if packed {
				name += ", packed"
			}
			contenders = append(contenders, t.seenlogAdding(name, t.seenlogConfig(packed), replicas, load{manyCallers, 1}))
		}
	}
	_, err := t.alternate(ctx, idsPerSecond, contenders...)
	return err
}

// addAtCapacity first adds ten times the usual capacity, which also fills a cache of ten times the size.
func addAtCapacity(ctx context.Context, t *trial) error {
	full := func(capacity int) contender {
		return contender{"seenlog, capacity " + grouped(capacity), ours, func(ctx context.Context) (turn, error) {
			cfg := t.seenlogConfig(true)
			cfg.Capacity = capacity
			replicas, err := t.openSeenlog(ctx, cfg, 1)
			if err != nil {
				return nil, err
			}
			add := inBatches(replicas[0].AddBatch)
			return load{1, batchSize}.drive(t.length, add), add.preload(ctx, 10*t.capacity)
		}}
	}
	all, err := t.alternate(ctx, idsPerSecond, full(t.capacity), full(10*t.capacity))
	if err != nil {
		return err
	}
	t.compare(all[1], all[0], target{})
	return nil
}

func (t *trial) seenlogAdding(name string, cfg repository.Config, count int, l load) contender {
	return contender{name, ours, func(ctx context.Context) (turn, error) {
		replicas, err := t.openSeenlog(ctx, cfg, count)
		if err != nil {
			return nil, err
		}
		adders := make([]adder, count)
		for i, repo := range replicas {
			adders[i] = oneByOne(repo.Add)
			if l.idsPerCall > 1 {
				adders[i] = inBatches(repo.AddBatch)
			}
		}
		return l.drive(t.length, adders...), nil
	}}
}

func (t *trial) camelAdding(name string, threads int, producer map[string]string) contender {
	return t.camelContender(name, func(ctx context.Context, jvm *camel.JVM) (turn, error) {
		replicas, err := t.openCamel(ctx, jvm, producer, 1)
		if err != nil {
			return nil, err
		}
		return driveCamel(replicas[0], camel.Load{Threads: threads, Duration: t.length}), nil
	})
}

func driveCamel(repo *camel.Repository, l camel.Load) turn {
	return func(ctx context.Context, round int) (sample, error) {
		l.First = firstID(round)
		timing, err := repo.TimeAdds(ctx, l)
		if err != nil {
			return sample{}, err
		}
		// This also shows that the JVM made the same IDs as we do.
		err = oneByOne(repo.Add).expectDuplicates(ctx, l.First, len(timing.Latencies))
		return rateOf(timing.Latencies, 1, timing.Elapsed), err
	}
}
