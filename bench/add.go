package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/seenlog/seenlog/bench/load"
	"github.com/seenlog/seenlog/integration/camel"
)

const (
	tunedCamel   = "Camel, tuned"
	defaultCamel = "Camel, its defaults"
)

var (
	alone   = load.Callers{Count: 1, IDsPerCall: 1}
	many    = load.Callers{Count: 64, IDsPerCall: 1}
	batches = load.Callers{Count: 1, IDsPerCall: load.BatchSize}
)

// tunedProducer is what a user of Camel who wanted speed would set. By default Camel
// turns batching off, and its client still lingers 5 ms for a batch to fill.
func tunedProducer() map[string]string {
	return map[string]string{"batch.size": "16384", "linger.ms": "0"}
}

func addAlone(ctx context.Context, t *trial) error {
	return t.race(ctx, idsPerSecond, load.Job{Work: load.Add, Callers: alone},
		t.camelAdding(tunedCamel, tunedProducer(), 1, 1), t.camelAdding(defaultCamel, nil, 1, 1), t.redisAdding("Redis", alone))
}

func addTogether(replicas int) func(context.Context, *trial) error {
	return func(ctx context.Context, t *trial) error {
		rivals := []contender{t.camelAdding(tunedCamel, tunedProducer(), replicas, many.Count)}
		if replicas == 1 {
			rivals = append(rivals, t.camelAdding(defaultCamel, nil, replicas, many.Count))
		}
		return t.race(ctx, idsPerSecond, load.Job{Work: load.Add, Callers: many, Replicas: replicas}, rivals...)
	}
}

func doTogether(ctx context.Context, t *trial) error {
	return t.race(ctx, idsPerSecond, load.Job{Work: load.Do, Callers: many})
}

func packedBesideRedis(callers load.Callers) func(context.Context, *trial) error {
	return func(ctx context.Context, t *trial) error {
		return t.race(ctx, idsPerSecond, load.Job{Work: load.Add, Callers: callers, Packed: true}, t.redisAdding("Redis", callers))
	}
}

// addBatches gives Camel, which has no batch call, the thread count that suits it best.
func addBatches(ctx context.Context, t *trial) error {
	var rivals []contender
	for _, threads := range []int{64, 256, 1000} {
		rivals = append(rivals, t.camelAdding(fmt.Sprintf("%s, %s threads", tunedCamel, grouped(threads)), tunedProducer(), 1, threads))
	}
	all, err := t.alternate(ctx, idsPerSecond, t.seenlogs(load.Job{Work: load.Add, Callers: batches}, rivals...)...)
	if err == nil {
		t.compare(all, highest(all[asReleased+1:]), all[asReleased])
	}
	return err
}

// addAtCapacity first fills the cache, so that every add evicts.
func addAtCapacity(ctx context.Context, t *trial) error {
	t.title += " from " + grouped(10*t.capacity)
	return t.race(ctx, idsPerSecond, load.Job{Work: load.Add, Callers: batches, Packed: true, Capacity: 10 * t.capacity, Count: 10 * t.capacity})
}

func reachPeer(ctx context.Context, t *trial) error {
	return t.race(ctx, idsPerSecond, load.Job{Work: load.Peer, Callers: alone},
		t.camelContender(tunedCamel, func(ctx context.Context, jvm *camel.JVM) (load.Turn, error) {
			replicas, err := t.openCamel(ctx, jvm, tunedProducer(), 2)
			if err != nil {
				return nil, err
			}
			return driveCamel(replicas[0], camel.Load{Threads: 1, Duration: t.length, Peer: replicas[1]}), nil
		}))
}

// lookUp has short turns, since it needs no broker and hardly varies.
func lookUp(work, bare load.Work) func(context.Context, *trial) error {
	return func(ctx context.Context, t *trial) error {
		return t.race(ctx, seconds, load.Job{Work: work, Packed: true, Length: t.length / 4},
			t.working("A bare LRU behind a lock", rival, t.today, load.Job{Work: bare, Length: t.length / 4}))
	}
}

func (t *trial) camelAdding(name string, producer map[string]string, count, threads int) contender {
	return t.camelContender(name, func(ctx context.Context, jvm *camel.JVM) (load.Turn, error) {
		replicas, err := t.openCamel(ctx, jvm, producer, count)
		if err != nil {
			return nil, err
		}
		return driveCamel(replicas[0], camel.Load{Threads: threads, Duration: t.length, Others: replicas[1:]}), nil
	})
}

func driveCamel(repo *camel.Repository, l camel.Load) load.Turn {
	return func(ctx context.Context, round int) (load.Sample, error) {
		l.First = load.FirstID(round)
		timing, err := repo.TimeAdds(ctx, l)
		if err != nil {
			return load.Sample{}, err
		}
		// This also shows that the JVM made the same IDs as we do.
		for _, replica := range append([]*camel.Repository{repo}, l.Others...) {
			err = errors.Join(err, load.OneByOne(replica.Add).ExpectDuplicates(ctx, l.First, len(timing.Latencies)))
		}
		return load.Rate(timing.Latencies, 1, timing.Elapsed), err
	}
}
