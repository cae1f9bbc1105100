package protocol

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/seenlog/seenlog/internal/record"
	"github.com/seenlog/seenlog/internal/window"
)

// history is a log in the order of its timestamps.
type history struct {
	records []record.Record
	ends    []int64
}

func (h *history) write(action record.Action, partition int32, ids ...string) {
	h.records = append(h.records, record.Record{
		Action: action, IDs: ids, Partition: partition, Offset: h.ends[partition], Time: time.UnixMilli(int64(len(h.records))),
	})
	h.ends[partition]++
}

// replay returns the cache's keys after a suffix replay, and how many records it read.
func (h *history) replay(c *Replica) (keys []window.Key, read int) {
	starts := make([]int64, len(h.ends))
	plan := c.PlanReplay(starts, h.ends, starts, h.ends)
	for again := true; again; again = plan.Widen(c) {
		c.Reset(plan.From, logStart, 0)
		for _, r := range h.records {
			if r.Offset >= plan.From[r.Partition] {
				plan.Note(&r)
				script{c}.read(r)
				read++
			}
		}
	}
	return slices.Collect(c.window.Keys), read
}

// A replica that replays a suffix must end with the cache of one that read
// everything. It may also keep older IDs, which the other evicted for those of a
// partition that was cleared since.
func TestReplayKeepsWhatTheWholeLogWould(t *testing.T) {
	t.Parallel()
	for seed := range uint64(150) {
		rng := rand.New(rand.NewPCG(seed, 0))
		partitions, capacity := int32(1+rng.IntN(4)), 1+rng.IntN(300)
		h := history{ends: make([]int64, partitions)}
		distinct, removeOneIn, clearOneIn := 1+rng.IntN(3000), 2+rng.IntN(10), 200+rng.IntN(3000)
		for range rng.IntN(2500) {
			id := fmt.Sprint(rng.IntN(distinct))
			home := record.HomePartition(id, partitions)
			switch {
			case rng.IntN(clearOneIn) == 0:
				h.write(record.Clear, home)
			case rng.IntN(4*clearOneIn) == 0:
				h.write(record.ClearAll, home)
			case rng.IntN(removeOneIn) == 0:
				h.write(record.Remove, home, id)
			default:
				h.write(record.Add, home, id)
			}
		}
		live, unbounded := newTestCore(Config{Capacity: capacity}, 1, partitions), newTestCore(Config{Capacity: distinct}, 1, partitions)
		unbounded.cfg.Hasher = live.cfg.Hasher
		script{live}.read(h.records...)
		script{unbounded}.read(h.records...)
		want := slices.Collect(live.window.Keys)

		got, _ := h.replay(live)
		extra := len(got) - len(want)
		if extra < 0 || !slices.Equal(got[extra:], want) || partitions == 1 && extra > 0 {
			t.Fatalf("seed %d: the suffix gives %d IDs, the whole log %d, or their order differs", seed, len(got), len(want))
		}
		if slices.ContainsFunc(got, func(key window.Key) bool { return !unbounded.Contains(key, 0) }) {
			t.Fatalf("seed %d: the suffix brings back an ID that was removed", seed)
		}
	}
}

func TestReplayCostsTheWindow(t *testing.T) {
	t.Parallel()
	const capacity, total = 2000, 100_000
	for _, idsPerRecord := range []int{1, 10, 100} {
		h := history{ends: make([]int64, 2)}
		for n := range total / idsPerRecord {
			ids := make([]string, idsPerRecord)
			for i := range ids {
				ids[i] = fmt.Sprint(n, "/", i)
			}
			h.write(record.Add, int32(n%2), ids...)
		}
		keys, read := h.replay(newTestCore(Config{Capacity: capacity}, 1, 2))
		if limit := 2*capacity/idsPerRecord + 2*sampleRecords; len(keys) != capacity || read > limit {
			t.Errorf("%d IDs a record: %d IDs from %d records, want %d from at most %d", idsPerRecord, len(keys), read, capacity, limit)
		}
	}
}
