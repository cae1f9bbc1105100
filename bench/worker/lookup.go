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

	"github.com/seenlog/seenlog/bench/load"
)

// A lookup asks about one cached ID.
type lookup func(context.Context, string) (bool, error)

// lookUp asks a full cache, seenlog's or a bare one, about all of its IDs.
func (w *worker) lookUp(ctx context.Context) (load.Turn, error) {
	ask, err := w.fullCache(ctx)
	if err != nil {
		return nil, err
	}
	// A duplicate arrives in bytes of its own, in no useful order.
	asked := load.IDs(0, w.Capacity)
	rand.New(rand.NewPCG(1, 1)).Shuffle(len(asked), func(i, j int) { asked[i], asked[j] = asked[j], asked[i] })
	for i, id := range asked {
		asked[i] = strings.Clone(id)
	}
	return func(ctx context.Context, _ int) (load.Sample, error) {
		return ask.repeat(ctx, asked, w.Work != load.Duplicate, w.Length)
	}, nil
}

func (w *worker) fullCache(ctx context.Context) (lookup, error) {
	if w.Work == load.BareGet || w.Work == load.BareContains {
		bare, err := newBareLRU(load.IDs(0, w.Capacity))
		if w.Work == load.BareGet {
			return bare.get, err
		}
		return bare.contains, err
	}
	repo, err := w.open(ctx)
	if err != nil {
		return nil, err
	}
	if err = load.InBatches(repo.AddBatch).Preload(ctx, w.Capacity); w.Work == load.Duplicate {
		return repo.Add, err
	}
	return repo.Contains, err
}

// repeat asks about the IDs, over and over, and returns the seconds of one call.
func (ask lookup) repeat(ctx context.Context, ids []string, want bool, length time.Duration) (load.Sample, error) {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	began, calls := time.Now(), 0
	for ; calls == 0 || time.Since(began) < length; calls += len(ids) {
		for _, id := range ids {
			if got, err := ask(ctx, id); err != nil || got != want {
				return load.Sample{}, errors.Join(err, fmt.Errorf("wrong answer: %v for the cached ID %s", got, id))
			}
		}
	}
	elapsed := time.Since(began)
	runtime.ReadMemStats(&after)
	if allocations := after.Mallocs - before.Mallocs; allocations > uint64(calls/100) { // the clients allocate a little meanwhile
		return load.Sample{}, fmt.Errorf("%d calls made %d allocations, and should make none", calls, allocations)
	}
	return load.Sample{Value: elapsed.Seconds() / float64(calls)}, nil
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
