package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"runtime/debug"
	"strings"

	"github.com/shirou/gopsutil/v4/process"

	"github.com/seenlog/seenlog/integration/camel"
	"github.com/seenlog/seenlog/repository"
)

// memoryJobVariable turns this program into the child that is weighed.
const memoryJobVariable = "SEENLOG_BENCH_MEMORY_JOB"

const longID = 256

type memoryJob struct {
	Brokers         []string
	Topic           string
	Count, IDLength int
}

// weight is in bytes. Heap is what stays reachable, less what was there before Open.
type weight struct{ Heap, ResidentBusy, ResidentAtRest float64 }

// weighCache runs each length once, since the figures do not depend on timing.
func weighCache(ctx context.Context, t *trial) error {
	t.title = fmt.Sprintf("Memory at %s IDs", grouped(t.records))
	for _, length := range []int{camel.IDLength, longID} {
		w, err := weighInChild(ctx, memoryJob{t.kafka, t.topicName(), t.records, length})
		if err != nil {
			return err
		}
		name := fmt.Sprintf("%d-byte IDs, ", length)
		t.note(name+"heap", mebibytes, w.Heap)
		t.note(name+"resident after the adds", mebibytes, w.ResidentBusy)
		t.note(name+"resident once garbage is returned", mebibytes, w.ResidentAtRest)
		t.checks = append(t.checks, check{name + "heap", w.Heap / float64(t.records), bytesPerID, atMost(64)})
	}
	return nil
}

func weighInChild(ctx context.Context, job memoryJob) (w weight, err error) {
	self, err := os.Executable()
	if err != nil {
		return w, err
	}
	encoded, err := json.Marshal(job)
	if err != nil {
		return w, err
	}
	child := exec.CommandContext(ctx, self)
	child.Env, child.Stderr = append(os.Environ(), memoryJobVariable+"="+string(encoded)), os.Stderr
	output, err := child.Output()
	if err != nil {
		return w, fmt.Errorf("weigh %d-byte IDs: %w", job.IDLength, err)
	}
	err = json.Unmarshal(output, &w)
	return w, err
}

// runMemoryJob fills a replica, and prints its weight.
func runMemoryJob(ctx context.Context, encoded string) error {
	var job memoryJob
	if err := json.Unmarshal([]byte(encoded), &job); err != nil {
		return fmt.Errorf("%s: %w", memoryJobVariable, err)
	}
	empty := liveHeap()
	repo, err := repository.Open(ctx, repository.Config{Brokers: job.Brokers, Topic: job.Topic, Capacity: job.Count, Packed: true})
	if err != nil {
		return err
	}
	defer repo.Close()

	padding := strings.Repeat("x", job.IDLength-camel.IDLength)
	add := inBatches(func(ctx context.Context, ids []string) ([]bool, error) {
		for i := range ids {
			ids[i] += padding
		}
		return repo.AddBatch(ctx, ids)
	})
	if err := add.preload(ctx, job.Count); err != nil {
		return err
	}
	if err := add.expectDuplicates(ctx, 0, recheck); err != nil {
		return err
	}
	if size := repo.Stats().CacheSize; size != job.Count {
		return fmt.Errorf("wrong answer: the cache holds %d IDs of %d", size, job.Count)
	}

	busy, errBusy := resident()
	heap := liveHeap() - empty
	debug.FreeOSMemory()
	atRest, errAtRest := resident()
	return errors.Join(errBusy, errAtRest, json.NewEncoder(os.Stdout).Encode(weight{heap, busy, atRest}))
}

func liveHeap() float64 {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

func resident() (float64, error) {
	info, err := (&process.Process{Pid: int32(os.Getpid())}).MemoryInfo()
	if err != nil {
		return 0, err
	}
	return float64(info.RSS), nil
}
