package main

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"math/rand/v2"
	"runtime"
	"strings"
	"sync"
	"time"

	"github.com/elastic/go-freelru"
)

// noAllocation leaves room for what the clients allocate in the background
// meanwhile, which cannot be told from what a call allocates.
const noAllocation = 0.001

// A lookup asks about one cached ID.
type lookup func(context.Context, string) (bool, error)

func lookUp(ctx context.Context, t *trial) error {
	replicas, err := t.openSeenlog(ctx, t.seenlogConfig(true), 1)
	if err != nil {
		return err
	}
	repo := replicas[0]
	if err := inBatches(repo.AddBatch).preload(ctx, t.capacity); err != nil {
		return err
	}
	bare, err := newBareLRU(makeIDs(0, t.capacity))
	if err != nil {
		return err
	}

	// A duplicate arrives in bytes of its own, in no useful order.
	asked := makeIDs(0, t.capacity)
	rand.New(rand.NewPCG(1, 1)).Shuffle(len(asked), func(i, j int) { asked[i], asked[j] = asked[j], asked[i] })
	for i, id := range asked {
		asked[i] = strings.Clone(id)
	}

	mostAllocations := map[string]float64{}
	asking := func(name string, side side, ask lookup, want bool) contender {
		return contender{name, side, ready(func(ctx context.Context, _ int) (sample, error) {
			perCall, allocations, err := ask.repeat(ctx, asked, want, t.length)
			mostAllocations[name] = max(mostAllocations[name], allocations)
			return sample{value: perCall}, err
		})}
	}
	all, err := t.alternate(ctx, seconds,
		asking("seenlog Add", ours, repo.Add, false), asking("freelru Get", baseline, bare.get, true),
		asking("seenlog Contains", ours, repo.Contains, true), asking("freelru Contains", baseline, bare.contains, true))
	if err != nil {
		return err
	}
	for i := 0; i < len(all); i += 2 {
		t.compare(all[i], all[i+1], atMost(1.5))
		t.checks = append(t.checks, check{all[i].name + ", allocations", mostAllocations[all[i].name], perCall, atMost(noAllocation)})
	}
	return nil
}

// repeat asks about the IDs, over and over, and returns the seconds and the allocations of one call.
func (ask lookup) repeat(ctx context.Context, ids []string, want bool, length time.Duration) (took, allocations float64, err error) {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	began, calls := time.Now(), 0
	for ; calls == 0 || time.Since(began) < length; calls += len(ids) {
		for _, id := range ids {
			if got, err := ask(ctx, id); err != nil || got != want {
				return 0, 0, errors.Join(err, fmt.Errorf("wrong answer: %v for the cached ID %s", got, id))
			}
		}
	}
	elapsed := time.Since(began)
	runtime.ReadMemStats(&after)
	return elapsed.Seconds() / float64(calls), float64(after.Mallocs-before.Mallocs) / float64(calls), nil
}

// bareLRU is the least that a service could write for itself, with nothing shared between replicas.
type bareLRU struct {
	mu  sync.Mutex
	lru *freelru.LRU[string, struct{}]
}

func newBareLRU(ids []string) (*bareLRU, error) {
	seed := maphash.MakeSeed()
	lru, err := freelru.New[string, struct{}](uint32(len(ids)), func(id string) uint32 { return uint32(maphash.String(seed, id)) })
	if err != nil {
		return nil, err
	}
	for _, id := range ids {
		lru.Add(id, struct{}{})
	}
	return &bareLRU{lru: lru}, nil
}

func (b *bareLRU) get(_ context.Context, id string) (bool, error) {
	b.mu.Lock()
	_, found := b.lru.Get(id)
	b.mu.Unlock()
	return found, nil
}

func (b *bareLRU) contains(_ context.Context, id string) (bool, error) {
	b.mu.Lock()
	found := b.lru.Contains(id)
	b.mu.Unlock()
	return found, nil
}
