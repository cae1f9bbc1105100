package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"

	"github.com/shirou/gopsutil/v4/process"

	"github.com/seenlog/seenlog/bench/load"
	"github.com/seenlog/seenlog/repository"
)

// weigh fills repositories to their capacity, and reads the resident size after every batch.
func (w *worker) weigh(ctx context.Context, _ int) (load.Sample, error) {
	self := &process.Process{Pid: int32(os.Getpid())}
	empty := liveHeap()
	start, err := self.MemoryInfo()
	if err != nil {
		return load.Sample{}, err
	}
	repos, handlers, err := w.openHandlers(ctx)
	if err != nil {
		return load.Sample{}, err
	}

	peak, padding := start.RSS, strings.Repeat("x", w.Padding)
	for _, handler := range handlers {
		add := load.Adder(func(ctx context.Context, ids []string) (int, error) {
			for i := range ids {
				ids[i] += padding
			}
			now, err := self.MemoryInfo()
			if err != nil {
				return 0, err
			}
			peak = max(peak, now.RSS)
			return handler(ctx, ids)
		})
		if err := errors.Join(add.Preload(ctx, w.Count), add.ExpectDuplicates(ctx, 0, w.Count)); err != nil {
			return load.Sample{}, err
		}
	}

	heap := liveHeap() - empty
	for _, repo := range repos {
		if size := repo.Stats().CacheSize; size != w.Capacity {
			return load.Sample{}, fmt.Errorf("wrong answer: the cache holds %d IDs of %d", size, w.Capacity)
		}
	}
	threads, err := self.NumThreads()
	return load.Sample{Footprint: load.Footprint{Heap: heap, Peak: float64(peak), Start: float64(start.RSS), Threads: int(threads)}}, err
}

// openHandlers opens a repository on each topic, and returns an adder for it or for each of its scopes.
func (w *worker) openHandlers(ctx context.Context) (repos []*repository.Repository, handlers []load.Adder, err error) {
	cfg := w.config()
	for _, cfg.Topic = range w.Topics {
		repo, err := repository.Open(ctx, cfg)
		if err != nil {
			return nil, nil, err
		}
		if repos = append(repos, repo); w.Scopes == 0 {
			handlers = append(handlers, load.InBatches(repo.AddBatch))
		}
		for n := range w.Scopes {
			scope, err := scopeOf(repo, fmt.Sprint("handler-", n))
			if err != nil {
				return nil, nil, err
			}
			handlers = append(handlers, scope)
		}
	}
	return repos, handlers, nil
}

func liveHeap() float64 {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}
